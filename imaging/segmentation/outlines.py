"""What the networks find, as soft maps in template space, and the volumes that follow from them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from cogfuse.imaging.synthesis.tissues import OUTSIDE
from cogfuse.preprocess.scans.grid import Grid

# As the readers of FreeSurfer's tables define it.
NOT_WHOLE_BRAIN = (OUTSIDE, "fluid", "ventricles", "brainstem")
FORAMEN_MAGNUM_MM = -75  # below it, fluid is the spine's
LEVELS = 255
ICV_READ = 1.03  # over the truth, in nine synthetic scans of the label maps that were held out
# The networks find the entorhinal and fusiform cortex too, but their volumes follow drawn ones too loosely to report.
TRUSTED_PARCELS = ("middle_temporal",)


@dataclass(frozen=True)
class Maps:
    """The share of each voxel that each structure fills, and the chance that the voxel is left of the midline."""

    grid: Grid
    structures: tuple[str, ...]
    shares: np.ndarray  # (structures, x, y, z)
    left: np.ndarray

    def of(self, *structures: str) -> np.ndarray:
        return self.shares[[self.structures.index(name) for name in structures]].sum(0)

    def volume(self, share: np.ndarray) -> float:
        """In the template's cubic millimetres."""
        return float(share.sum(dtype=np.float64)) * self.grid.voxel_mm**3

    def part(self, grid: Grid) -> tuple[slice, ...]:
        """Where another grid, whose edges are edges of this one's voxels, lies in it."""
        return part_of(self.grid, grid)

    def packed(self) -> np.ndarray:
        return packed(np.concatenate([self.shares, self.left[None]]))

    @classmethod
    def unpacked(cls, grid: Grid, structures: tuple[str, ...], stored: np.ndarray) -> Self:
        values = unpacked(stored, grid)
        return cls(grid, structures, values[:-1], values[-1])


def packed(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1 as compressed bytes."""
    return np.frombuffer(zlib.compress((values.clip(0, 1) * LEVELS + 0.5).astype(np.uint8).tobytes(), 1), np.uint8)


def unpacked(stored: np.ndarray, grid: Grid) -> np.ndarray:
    return np.frombuffer(zlib.decompress(stored.data), np.uint8).reshape(-1, *grid.shape) / np.float32(LEVELS)


def part_of(whole: Grid, part: Grid) -> tuple[slice, ...]:
    sides = np.multiply(part.shape, part.voxel_mm / whole.voxel_mm)
    starts = np.subtract(part.centre, whole.centre) / whole.voxel_mm + (np.array(whole.shape) - sides) / 2
    return tuple(slice(round(start), round(start + side)) for start, side in zip(starts, sides, strict=True))


def intracranial(brain: Maps) -> np.ndarray:
    return (1 - brain.of(OUTSIDE)) * (brain.grid.coordinates()[2] > FORAMEN_MAGNUM_MM)


def without_islands(brain: Maps) -> Maps:
    """All that is not joined to the brain, such as a patch of the neck that looks like it, is outside."""
    pieces, _ = ndimage.label(brain.of(OUTSIDE) < 0.5)
    largest = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    kept = ndimage.maximum_filter(largest, 5)
    shares = brain.shares * kept
    shares[0][~kept] = 1
    return Maps(brain.grid, brain.structures, shares, brain.left)


def volumes_of(found: Mapping[str, Maps], size: float) -> dict[str, float]:
    """In the scan's own cubic millimetres, of which `size` make one of the template's."""
    brain, medial, ventricles = found["brain"], found["hippocampus"], found["ventricles"]
    hippocampus = medial.of("hippocampus")
    beyond = brain.of("ventricles")
    beyond[brain.part(ventricles.grid)] = 0
    volumes = {
        "hippocampus": medial.volume(hippocampus),
        **{name: brain.volume(brain.of(name)) for name in TRUSTED_PARCELS},
        "ventricles": ventricles.volume(ventricles.of("ventricles")) + brain.volume(beyond),
        "whole_brain": brain.volume(1 - brain.of(*NOT_WHOLE_BRAIN)),
        "icv": brain.volume(intracranial(brain)) / ICV_READ,
        "amygdala": medial.volume(medial.of("amygdala")),
        "hippocampus_left": medial.volume(hippocampus[: len(hippocampus) // 2]),
        "hippocampus_right": medial.volume(hippocampus[len(hippocampus) // 2 :]),
    }
    return {name: size * volume for name, volume in volumes.items()}
