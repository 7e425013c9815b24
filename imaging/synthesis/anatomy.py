"""A whole-head label map, made ready so that any disease can be planted in it by one look-up."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy import ndimage, special

from cogfuse.imaging.synthesis.tissues import CORTEX, NAMES, OUTSIDE, WHITE, numbers, within
from cogfuse.preprocess.scans.separable import block_sums, smoothed
from cogfuse.preprocess.simulation.fields import noise_of_grain

# From its lowest bit up, a voxel holds its rank, whether it is near a ventricle, whether it is on the right, its
# tissue, the nearest kind of cortex and its border. That is 24 bits, which a float32 holds exactly.
RANKS, INNER_BIT, RIGHT_BIT, TISSUE_BIT, CORTEX_BIT, BORDER_BIT, BORDERS = 256, 8, 9, 10, 16, 18, 64
SPARSE = 4  # voxels; the step of smooth fields
GROWTH_REACH_MM = 7
SURFACE_BLUR_MM = 3
RANKED_MM = (-4, 9)  # from the brain's surface, at the first and last rank. Sulci lie below it.


@dataclass(frozen=True)
class LabelMap:
    """Small enough to take to another machine."""

    tissues: np.ndarray
    right: np.ndarray
    to_voxels: np.ndarray  # the matrix from the template's millimetres


@dataclass(frozen=True)
class Anatomy:
    """In a tissue that disease takes, a voxel's rank says how early it goes. Outside the brain, how far out it lies.

    In the cortex and the white matter, its border is how much of its surroundings is the other of the two.
    """

    voxels: np.ndarray
    to_voxels: np.ndarray
    growth: np.ndarray  # (3, x, y, z), at every SPARSE voxels: where a voxel is read from as the ventricles grow 1 mm
    _moved: dict[torch.device, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, labels: LabelMap, rng: np.random.Generator) -> Self:
        tissues = labels.tissues.copy()
        near_ventricle, near_fluid = (near(within(kind)[tissues], 3) for kind in ("ventricles", "fluid"))
        parts = {
            0: _ranks(tissues, labels.right, near_ventricle, near_fluid, rng),
            INNER_BIT: 3 * near_ventricle > near_fluid,
            RIGHT_BIT: labels.right,
            CORTEX_BIT: np.argmax([near(tissues == number, 1) for number in numbers(*CORTEX)], 0),
            BORDER_BIT: _borders(tissues),
        }
        _split_by_surroundings(tissues)
        voxels = sum(part.astype(np.int32) << bit for bit, part in (parts | {TISSUE_BIT: tissues}).items())
        return cls(np.asarray(voxels, np.float32), labels.to_voxels, _growth(tissues))

    def on(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """`voxels` and `growth`, which move only once."""
        if device not in self._moved:
            self._moved[device] = (
                torch.from_numpy(self.voxels)[None].to(device),
                torch.from_numpy(self.growth).to(device),
            )
        return self._moved[device]

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Places spread evenly through the skull, in the template's millimetres, and the tissue at each."""
        tissues = self.voxels[::3, ::3, ::3].astype(np.int32) % (1 << CORTEX_BIT) >> TISSUE_BIT
        inside = ~within(OUTSIDE)[tissues]
        places = (3 * np.argwhere(inside) - self.to_voxels[:3, 3]) @ np.linalg.inv(self.to_voxels[:3, :3]).T
        return places, tissues[inside]


def _ranks(
    tissues: np.ndarray, right: np.ndarray, near_ventricle: np.ndarray, near_fluid: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Grey matter is lost from its surface, first where it faces fluid. Lesions spread out from the ventricles."""
    brain = ~within(OUTSIDE, "fluid")[tissues] | (tissues == NAMES.index("midline_ventricle"))
    outward_mm = -SURFACE_BLUR_MM * special.ndtri(near(brain, SURFACE_BLUR_MM).clip(1e-4, 1 - 1e-4))
    ranks = np.interp(outward_mm, RANKED_MM, (0, RANKS - 1)).astype(np.uint8)
    patches, white = noise_of_grain(rng, tissues.shape, 7), within(*WHITE, "cerebellar_white")[tissues]
    # Depth from the white matter counts too, so that a sulcus whose banks touch can open.
    outermost = near(~brain, 0.9) - 1.5 * np.sqrt(near(white, 1.4).clip(min=0)) + 0.04 * patches
    exposure = dict.fromkeys((*CORTEX, "cerebellar_cortex"), outermost)
    medial = near(within("hippocampus", "amygdala")[tissues], 1.2)
    towards_fluid = rng.uniform(0.3, 3) * (2 * near_ventricle + near_fluid)
    exposure |= dict.fromkeys(("hippocampus", "amygdala"), towards_fluid - medial + 0.03 * patches)
    exposure["white"] = np.sqrt(near(tissues == NAMES.index("ventricle"), 6).clip(min=0)) + 0.1 * patches
    exposure["white"] += near(within(*WHITE, "ventricles")[tissues], 2)
    for name, values in exposure.items():
        for side in (right, ~right):
            where = np.flatnonzero((tissues == NAMES.index(name)) & side)
            ranks.flat[where[np.argsort(-values.flat[where])]] = np.arange(len(where)) * RANKS // max(len(where), 1)
    return ranks


def _borders(tissues: np.ndarray) -> np.ndarray:
    white, cortex = tissues == NAMES.index("white"), within(*CORTEX)[tissues]
    return (BORDERS - 1) * (white * near(cortex, 0.9) + cortex * near(white, 0.9)).clip(0, 1)


def _split_by_surroundings(tissues: np.ndarray) -> None:
    """In a real scan, thin white matter is darker than deep, and membranes and vessels brighten the fluid."""
    white, fluid = (tissues == number for number in numbers("white", "fluid"))
    cerebrum, cerebellum = (near(within(*kinds)[tissues], 1.5) for kinds in (CORTEX, ["cerebellar_cortex"]))
    parts = {
        "thin_white": white & (near(within(*WHITE)[tissues], 1.5) < 0.65),
        "narrow_fluid": fluid & (near(within("fluid", OUTSIDE)[tissues], 1.2) < 0.5),
        "tentorium": fluid & (np.minimum(cerebrum, cerebellum) > 0.03),
        "dura": fluid & (near(within(OUTSIDE)[tissues], 1) > 0.12),
    }
    for name, where in parts.items():
        tissues[where] = NAMES.index(name)


def _growth(tissues: np.ndarray) -> np.ndarray:
    """Towards the ventricles, and nothing near the skull, so that the intracranial volume stays as it is."""
    ventricles, outside = (
        block_sums(torch.from_numpy(within(kind)[tissues]).float(), SPARSE).numpy() / SPARSE**3
        for kind in ("ventricles", OUTSIDE)
    )
    field = np.stack(np.gradient(near(ventricles, GROWTH_REACH_MM / SPARSE)))
    field *= (ndimage.distance_transform_edt(outside < 0.01) / 3 - 0.5).clip(0, 1).astype(np.float32)
    return field / np.linalg.norm(field, axis=0).max()


def near(mask: np.ndarray, sigma: float) -> np.ndarray:
    """How much of each voxel's surroundings the mask fills."""
    return smoothed(torch.from_numpy(mask.astype(np.float32)), sigma, 4).numpy()
