"""One synthetic head: an anatomy with a disease and a shape of its own, laid on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from cogfuse.imaging.synthesis.anatomy import RANKS, RIGHT_BIT, SPARSE, Anatomy
from cogfuse.imaging.synthesis.disease import Disease
from cogfuse.imaging.synthesis.tissues import STRUCTURES, classes_of
from cogfuse.preprocess.scans.grid import BRAIN_CENTRE, Grid
from cogfuse.preprocess.simulation.fields import noise_of_grain

# Where a voxel is probed, in its own widths. No two probes share a coordinate, so an edge can fall in eight places.
PROBES = (np.array([[0, 1, 2, 3, 4, 5, 6, 7], [2, 5, 0, 7, 3, 6, 1, 4], [1, 6, 4, 2, 7, 0, 5, 3]]).T - 3.5) / 8
# The grain and the largest standard deviation of each random warp, in millimetres.
WARPS = ((32, 2.2), (11, 0.8))


@dataclass(frozen=True)
class Shape:
    """How a head departs from its label map. The default is the map as registration lays it on the template."""

    mirrored: bool = False
    degrees: tuple[float, ...] = (0, 0, 0)
    scales: tuple[float, ...] = (1, 1, 1)
    shift_mm: tuple[float, ...] = (0, 0, 0)
    warp: float = 0  # from 0 to 1
    seed: int = 0  # of the warp

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        """Another person, registered as well or as badly as people are."""
        return cls(
            mirrored=bool(rng.integers(2)),
            degrees=tuple(rng.normal(0, (2.5, 1.5, 1.5))),
            scales=tuple(np.exp(rng.normal(0, 0.015) + rng.normal(0, 0.02, 3))),
            shift_mm=tuple(rng.normal(0, (0.8, 1.5, 1.5))),
            warp=rng.uniform(0.2, 1),
            seed=int(rng.integers(2**31)),
        )

    @property
    def matrix(self) -> np.ndarray:
        """From a place in this head to the same place in the registered label map."""
        matrix = np.eye(4)
        turn = Rotation.from_rotvec(self.degrees, degrees=True).as_matrix()
        matrix[:3, :3] = turn * self.scales * (-1 if self.mirrored else 1, 1, 1)
        matrix[:3, 3] = BRAIN_CENTRE - matrix[:3, :3] @ BRAIN_CENTRE + self.shift_mm
        return matrix


@dataclass(frozen=True)
class Head:
    """The arrays are (probes, x, y, z), so that a voxel can hold several tissues."""

    grid: Grid
    tissues: np.ndarray
    ranks: np.ndarray
    left: np.ndarray
    size: float  # the label map's own cubic millimetres in one of the grid's

    @classmethod
    def of(cls, anatomy: Anatomy, grid: Grid, disease: Disease, shape: Shape, probes: int = len(PROBES)) -> Self:
        """`grid` is in template space. One probe a voxel is quickest, and gives no partial volumes."""
        matrix = anatomy.to_voxels @ shape.matrix @ grid.affine
        indices = np.indices(grid.shape, np.float32, sparse=True)
        places = np.stack([sum(map(np.multiply, row[:3], indices), row[3]) for row in matrix[:3].astype(np.float32)])
        rng = np.random.default_rng(shape.seed)
        for grain, reach in WARPS if shape.warp else ():
            for axis in places:
                axis += shape.warp * reach * noise_of_grain(rng, grid.shape, grain / grid.voxel_mm)
        if disease.ventricle_mm:
            places += disease.ventricle_mm * _growth_at(anatomy, places)
        offsets = PROBES[:probes] @ matrix[:3, :3].T * (probes > 1) + 0.5
        voxels = np.stack([_read(anatomy.voxels, places, offset) for offset in offsets.tolist()])
        left = (voxels & (1 << RIGHT_BIT) > 0) == shape.mirrored
        size = abs(np.linalg.det(matrix)) / grid.voxel_mm**3
        return cls(grid, disease.tissues().take(voxels), (voxels & (RANKS - 1)).astype(np.uint8), left, size)

    def shares(self, structures: Sequence[str]) -> np.ndarray:
        """(structures, x, y, z): the share of each voxel that each fills. The first takes all that is not listed."""
        classes = classes_of(structures).astype(np.uint8).take(self.tissues)
        counts = [(classes == number).view(np.uint8).sum(0, np.uint8) for number in range(len(structures))]
        return np.stack(counts).astype(np.float32) / len(classes)

    def volumes(self) -> dict[str, float]:
        """Of each structure, in the label map's own cubic millimetres."""
        counts = sum(np.bincount(probe.ravel(), minlength=len(classes_of(STRUCTURES))) for probe in self.tissues)
        voxel = self.size * self.grid.voxel_mm**3 / len(self.tissues)
        return dict(zip(STRUCTURES, (voxel * np.bincount(classes_of(STRUCTURES), counts)).tolist(), strict=True))


def _growth_at(anatomy: Anatomy, places: np.ndarray) -> np.ndarray:
    sides = SPARSE * torch.tensor(anatomy.growth.shape[1:])
    # grid_sample takes places from -1 to 1, with the last axis first.
    grid = ((torch.from_numpy(places).movedim(0, -1) + 0.5) * (2 / sides) - 1).flip(-1)
    return F.grid_sample(torch.from_numpy(anatomy.growth)[None], grid[None], align_corners=False)[0].numpy()


def _read(voxels: np.ndarray, places: np.ndarray, offset: list[float]) -> np.ndarray:
    flat = np.zeros(places.shape[1:], np.int32)
    for axis, shift, side in zip(places, offset, voxels.shape, strict=True):
        flat *= side
        flat += (axis + shift).clip(0, side - 1).astype(np.int32)
    return voxels.take(flat)
