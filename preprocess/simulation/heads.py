"""Simulated T1 heads: the template with a scalp, a person's shape, disease, and a scanner's pose, bias and noise."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from cogfuse.core.outputs import whole_file
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.reading.images import SIMULATED_MARK
from cogfuse.preprocess.scans.template import distance_from_brain, distance_from_ventricles, tissue
from cogfuse.preprocess.simulation.fields import smooth_noise

GRID = Grid(3, (62, 74, 66))
# Intensities on the template's scale, where white matter is about 0.87.
FLUID, BONE, SCALP, MUSCLE, LESION = 0.2, 0.08, 0.9, 0.5, 0.42
HIPPOCAMPUS_CENTRE, HIPPOCAMPUS_RADII, HIPPOCAMPUS_SLOPE = (27, -21, -15), (10, 21, 9), -0.45
WARP_MM = 1.8
NOISE = 0.015


@dataclass(frozen=True)
class Anatomy:
    """`person_seed` fixes the shape of a head. The rest run from about 0 (healthy) to 1 (severe)."""

    person_seed: int
    hippocampal_atrophy: float
    ventricle_growth: float
    cortical_atrophy: float
    hidden_burden: float  # white-matter lesions, which no column of a table carries


def write_head(path: Path, anatomy: Anatomy, seed: int) -> None:
    """Write a .nii.gz with 3 mm voxels. `seed` draws what differs between two scans of an unchanged head."""
    person, scanner = np.random.default_rng([anatomy.person_seed, 0]), np.random.default_rng([seed, 1])
    head = ndimage.map_coordinates(_diseased(anatomy, person), _positions(person, scanner), order=1, prefilter=False)
    head *= np.exp(0.08 * smooth_noise(scanner, GRID.shape, (3,) * 3))
    head = np.abs(head + NOISE * scanner.standard_normal(GRID.shape, np.float32))
    image = nib.Nifti1Image((head * scanner.uniform(140, 180)).clip(0, 255).astype(np.uint8), GRID.affine)
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = SIMULATED_MARK
    with whole_file(path) as temporary:
        nib.save(image, temporary)


@cache
def _healthy() -> np.ndarray:
    depth = distance_from_brain(GRID)
    x, y, z = GRID.coordinates()
    layers = np.interp(depth, [0, 2, 4, 7, 10, 14, 17], [FLUID, FLUID, BONE, BONE, SCALP, SCALP, 0])
    neck = _step(55 - np.hypot(x, y + 15)) * _step(-30 - z) * _step(depth - 8)
    return np.maximum(tissue("t1", GRID), layers * (1 - neck) + MUSCLE * neck).astype(np.float32)


def _diseased(anatomy: Anatomy, person: np.random.Generator) -> np.ndarray:
    hippocampal, ventricular, cortical, burden = np.clip(
        [anatomy.hippocampal_atrophy, anatomy.ventricle_growth, anatomy.cortical_atrophy, anatomy.hidden_burden], 0, 1.5
    )
    from_ventricles, depth, white = distance_from_ventricles(GRID), distance_from_brain(GRID), tissue("white", GRID)
    # Lesions spread outward from the ventricles, in patches that are the person's own.
    reach = 16 * burden - from_ventricles + 3 * smooth_noise(person, GRID.shape, (16,) * 3)
    head = _blend(_healthy(), LESION, white * _step(reach) * min(1, 4 * burden))
    ventricles = _step(6 * ventricular - from_ventricles) * min(1, 6 * ventricular)
    sulci = np.clip(1 - 2 * white, 0, 1) * np.clip((0.72 - _healthy()) * 5, 0, 1) * _step(depth + 20) * _step(-depth)
    x, y, z = GRID.coordinates()
    forward = y - HIPPOCAMPUS_CENTRE[1]
    offsets = (abs(x) - HIPPOCAMPUS_CENTRE[0], forward, z - HIPPOCAMPUS_CENTRE[2] - HIPPOCAMPUS_SLOPE * forward)
    radius = np.sqrt(sum((offset / size) ** 2 for offset, size in zip(offsets, HIPPOCAMPUS_RADII, strict=True)))
    lost_rim = _step(9 * (1 - radius)) - _step(9 * (1 - 0.45 * hippocampal - radius))
    return _blend(head, FLUID, np.maximum.reduce([ventricles, 0.6 * cortical * sulci, lost_rim])).astype(np.float32)


def _positions(person: np.random.Generator, scanner: np.random.Generator) -> np.ndarray:
    """For each voxel of the scan, where it lies in the template's head, in voxels."""
    size = person.normal(0.91, 0.025) * person.normal(1, 0.02, 3)
    pose = Rotation.from_rotvec(scanner.normal(0, [5, 2, 2]), degrees=True).as_matrix()
    middle = (np.array(GRID.shape) - 1) / 2
    matrix = pose / size[:, None]
    start = middle - matrix @ (middle + scanner.normal(0, 2.5, 3) / GRID.voxel_mm)
    positions = np.tensordot(matrix, np.indices(GRID.shape), 1) + start[:, None, None, None]
    # The warp is looked up in the template's space, so that it turns with the head.
    nearest = tuple(
        np.clip(axis.round().astype(int), 0, side - 1) for axis, side in zip(positions, GRID.shape, strict=True)
    )
    warp = np.stack([smooth_noise(person, GRID.shape, (7,) * 3)[nearest] for _ in range(3)])
    return positions + warp * WARP_MM / GRID.voxel_mm


def _step(mm: np.ndarray) -> np.ndarray:
    """From 0 to 1 across one voxel."""
    return np.clip(mm / GRID.voxel_mm + 0.5, 0, 1)


def _blend(image: np.ndarray, intensity: float, share: np.ndarray) -> np.ndarray:
    return image + (intensity - image) * share
