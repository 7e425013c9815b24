"""A whole-head label map, made ready so that any disease can be planted in it by one look-up."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from safetensors.numpy import load_file, save
from scipy import ndimage

from cogfuse.core.errors import InputError
from cogfuse.core.outputs import digest_of, file_digest, whole_file
from cogfuse.core.progress import track
from cogfuse.core.settings import load_settings
from cogfuse.imaging.synthesis.atlas import ATLAS_FILES, parcels
from cogfuse.imaging.synthesis.tissues import CORTEX, NAMES, OUTSIDE, PARCELS, TISSUES, numbers, within
from cogfuse.preprocess.scans.cache import cache_folder
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.preparation import fit_head, one_thread_each
from cogfuse.preprocess.scans.reading.images import Volume, is_image, read_scan
from cogfuse.preprocess.scans.registration import from_matrix
from cogfuse.preprocess.scans.separable import block_sums, smoothed
from cogfuse.preprocess.scans.settings import PreparationSettings
from cogfuse.preprocess.scans.template import itk_image
from cogfuse.preprocess.simulation.fields import noise_of_grain

VERSION = 1  # raise it with any change to what this module gives, since that is cached
# A voxel's 16 bits hold its tissue, whether it is on the right, whether it is near a ventricle, and its rank.
TISSUE_BIT, RIGHT_BIT, INNER_BIT, RANKS = 10, 9, 8, 256
LEFT_CODES = (2, 3, 4, 5, 7, 8, 10, 11, 12, 13, 17, 18, 25, 26, 28, 30, 31, 136, 137)
RIGHT_CODES = (41, 42, 43, 44, 46, 47, 49, 50, 51, 52, 53, 54, 57, 58, 60, 62, 63, 163, 164)
NEEDED_CODES = (2, 3, 4, 17, 24, 41, 42, 43, 53, 515)
SPARSE = 4  # voxels; the step of smooth fields
NECK_MM = 28  # kept round the brain
GROWTH_REACH_MM = 7


@dataclass(frozen=True)
class Anatomy:
    """In a tissue that disease takes, a voxel's rank says how early it goes. Outside the brain, how far out it lies."""

    voxels: np.ndarray
    to_voxels: np.ndarray  # the matrix from the template's millimetres
    growth: np.ndarray  # (3, x, y, z), at every SPARSE voxels: where a voxel is read from as the ventricles grow 1 mm

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Places spread evenly through the skull, in the template's millimetres, and the tissue at each."""
        tissues = self.voxels[::3, ::3, ::3] >> TISSUE_BIT
        inside = ~within(OUTSIDE)[tissues]
        places = (3 * np.argwhere(inside) - self.to_voxels[:3, 3]) @ np.linalg.inv(self.to_voxels[:3, :3]).T
        return places, tissues[inside]


def label_map_files(folder: Path) -> list[Path]:
    files = sorted(filter(is_image, folder.glob("[!.]*")))
    if not files:
        raise InputError(f"{folder} holds no label maps. Give a folder of NIfTI or MGZ files in FreeSurfer's codes.")
    return files


def load_anatomies(files: list[Path], atlas: Path) -> list[Anatomy]:
    """Each takes some ten seconds, once: the result is cached."""
    for name in ATLAS_FILES:
        if not (atlas / name).is_file():
            raise InputError(f"{atlas} has no {name}. Give the folder of the CerebrA atlas.")
    anatomies = []
    for file in track(files, "Reading label maps", len(files)):
        key = digest_of(VERSION, *map(file_digest, [file, *(atlas / name for name in ATLAS_FILES)]))
        entry = cache_folder().with_name("anatomy") / f"{key}.safetensors"
        if not entry.exists():
            with one_thread_each():
                arrays = vars(_anatomy(file, atlas, np.random.default_rng(int(file_digest(file)[:8], 16))))
            with whole_file(entry) as temporary:
                temporary.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))
        anatomies.append(Anatomy(**load_file(entry)))
    return anatomies


def _anatomy(file: Path, atlas: Path, rng: np.random.Generator) -> Anatomy:
    codes, affine = _cropped_codes(file)
    tissue_of = np.full(codes.max() + 1, NAMES.index("flesh"), np.uint8)
    for number, tissue in enumerate(TISSUES.values()):
        tissue_of[[code for code in tissue.codes if code < len(tissue_of)]] = number
    tissues = tissue_of[codes]
    to_voxels = _place_and_parcellate(tissues, affine, atlas)
    sides = np.isin(codes, RIGHT_CODES).astype(np.float32) - np.isin(codes, LEFT_CODES)
    right = np.where(sides, sides, _near(sides, 6)) > 0
    near_ventricle, near_fluid = (_near(within(kind)[tissues], 3) for kind in ("ventricles", "fluid"))
    ranks = _ranks(tissues, right, near_ventricle, near_fluid, rng)
    _split_by_surroundings(tissues)
    parts = {TISSUE_BIT: tissues, RIGHT_BIT: right, INNER_BIT: 3 * near_ventricle > near_fluid, 0: ranks}
    voxels = np.bitwise_or.reduce([part.astype(np.uint16) << bit for bit, part in parts.items()])
    return Anatomy(voxels, to_voxels, _growth(tissues))


def _cropped_codes(file: Path) -> tuple[np.ndarray, np.ndarray]:
    labels = read_scan(file)
    codes = labels.voxels.round().clip(0, 2**15 - 1).astype(np.int16)
    if not np.allclose(labels.spacing, 1, atol=0.01) or not np.isin(NEEDED_CODES, codes[::2, ::2, ::2]).all():
        raise InputError(
            f"{file} is not a whole-head label map with 1 mm voxels. It needs FreeSurfer's codes, "
            "with 24 for the fluid round the brain and 515 for bone."
        )
    (box,) = ndimage.find_objects(((codes > 0) & (codes < 500)).astype(np.uint8))
    # The outermost voxels are air, so that a place beyond the map can be read from its edge.
    codes = np.pad(codes[tuple(slice(max(side.start - NECK_MM, 0), side.stop + NECK_MM) for side in box)], 1)
    return np.pad(codes, [(0, -side % SPARSE) for side in codes.shape]), labels.affine


def _place_and_parcellate(tissues: np.ndarray, affine: np.ndarray, atlas: Path) -> np.ndarray:
    """Registers a plain painting as a scan would be, and divides the cortex in place. Returns the fit."""
    middles = np.array([np.mean(tissue.brightness) for tissue in TISSUES.values()])
    brain = np.interp(middles, (-1, 0, 1), (0.2, 0.65, 1)) * ~within(OUTSIDE)
    head, brain = (values.astype(np.float32)[tissues] for values in (brain + middles * within(OUTSIDE), brain))
    fit = fit_head(Volume(_near(head, 0.7), affine), load_settings(PreparationSettings, "preparation"))
    grid = Grid.round_brain(1)
    warped = parcels(Volume(grid.sample(itk_image(Volume(brain, fit.head.affine)), fit.transform), grid.affine), atlas)
    to_template = from_matrix(np.linalg.inv(fit.head.affine @ fit.to_voxels))
    own = sitk.Resample(warped, itk_image(Volume(tissues, fit.head.affine)), to_template, sitk.sitkNearestNeighbor)
    found = sitk.GetArrayFromImage(own).T
    np.copyto(tissues, found, where=(tissues == NAMES.index("cortex")) & within(*PARCELS)[found])
    return fit.to_voxels


def _ranks(
    tissues: np.ndarray, right: np.ndarray, near_ventricle: np.ndarray, near_fluid: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Grey matter is lost from its surface, first where it faces fluid. Lesions spread out from the ventricles."""
    brain = ~within(OUTSIDE, "fluid")[tissues] | (tissues == NAMES.index("midline_ventricle"))
    ranks = ((1 - _near(brain, 3)) * (RANKS - 1)).clip(0, RANKS - 1).astype(np.uint8)
    patches = noise_of_grain(rng, tissues.shape, 7)
    exposure = dict.fromkeys(CORTEX, _near(~brain, 0.9) + 0.04 * patches)
    medial = _near(within("hippocampus", "amygdala")[tissues], 1.2)
    towards_fluid = rng.uniform(0.3, 3) * (2 * near_ventricle + near_fluid)
    exposure |= dict.fromkeys(("hippocampus", "amygdala"), towards_fluid - medial + 0.03 * patches)
    exposure["white"] = np.sqrt(_near(tissues == NAMES.index("ventricle"), 6).clip(min=0)) + 0.1 * patches
    exposure["white"] += _near(within("white", "ventricles")[tissues], 2)
    for name, values in exposure.items():
        for side in (right, ~right):
            where = np.flatnonzero((tissues == NAMES.index(name)) & side)
            ranks.flat[where[np.argsort(-values.flat[where])]] = np.arange(len(where)) * RANKS // max(len(where), 1)
    return ranks


def _split_by_surroundings(tissues: np.ndarray) -> None:
    """In a real scan, thin white matter is darker than deep, and membranes and vessels brighten the fluid."""
    white, fluid = (tissues == number for number in numbers("white", "fluid"))
    cerebrum, cerebellum = (_near(within(*kinds)[tissues], 1.5) for kinds in (CORTEX, ["cerebellar_cortex"]))
    parts = {
        "thin_white": white & (_near(within("white")[tissues], 1.5) < 0.65),
        "narrow_fluid": fluid & (_near(within("fluid", OUTSIDE)[tissues], 1.2) < 0.5),
        "tentorium": fluid & (np.minimum(cerebrum, cerebellum) > 0.03),
        "dura": fluid & (_near(within(OUTSIDE)[tissues], 1) > 0.12),
    }
    for name, where in parts.items():
        tissues[where] = NAMES.index(name)


def _growth(tissues: np.ndarray) -> np.ndarray:
    """Towards the ventricles, and nothing near the skull, so that the intracranial volume stays as it is."""
    ventricles, outside = (
        block_sums(torch.from_numpy(within(kind)[tissues]).float(), SPARSE).numpy() / SPARSE**3
        for kind in ("ventricles", OUTSIDE)
    )
    field = np.stack(np.gradient(_near(ventricles, GROWTH_REACH_MM / SPARSE)))
    field *= (ndimage.distance_transform_edt(outside < 0.01) / 3 - 0.5).clip(0, 1).astype(np.float32)
    return field / np.linalg.norm(field, axis=0).max()


def _near(mask: np.ndarray, sigma: float) -> np.ndarray:
    return smoothed(torch.from_numpy(mask.astype(np.float32)), sigma, 4).numpy()
