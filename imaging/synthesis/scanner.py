"""What a T1 scan of a synthetic head looks like: contrast, bias, resolution, noise, and with or without its skull."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage

from cogfuse.imaging.synthesis.anatomy import RANKS
from cogfuse.imaging.synthesis.heads import Head
from cogfuse.imaging.synthesis.tissues import NAMES, OUTSIDE, TISSUES, within
from cogfuse.preprocess.scans.separable import along_axes, ghosted
from cogfuse.preprocess.simulation.fields import noise_of_grain

BIAS_GRAIN_MM = 60
TEXTURE_GRAINS_MM = (2.2, 8)


@dataclass(frozen=True)
class Scanner:
    """Intensities are over white matter's. The default is a good 1 mm scan of a whole head."""

    fluid: float = 0.2
    grey: float = 0.65
    gain: float = 1
    bias: float = 0.03  # the standard deviation of its logarithm
    noise: float = 0.03
    voxel_mm: tuple[float, ...] = (1, 1, 1)
    blur_mm: float = 0.3  # a standard deviation
    ghosting: float = 0
    kept: float | None = None  # skull stripping leaves the bare brain at 0, and some bone at 1
    seed: int = 0  # of each tissue's own brightness and texture, the bias field and the noise

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        fluid = rng.uniform(0.03, 0.44)
        kind = rng.choice(["fine", "uneven", "coarse", "thick"], p=[0.6, 0.17, 0.18, 0.05])
        sides: dict[str, Iterable[float]] = {
            "fine": [rng.uniform(0.9, 1.2)] * 3,
            "uneven": rng.permutation([1, 1.1, rng.uniform(1.2, 2)]),
            "coarse": [rng.uniform(1.3, 2.4)] * 3,
            "thick": rng.permutation([*[rng.uniform(1, 3)] * 2, rng.uniform(2, 5)]),
        }
        grey = fluid + (1 - fluid) * rng.uniform(0.35, 0.76)
        return cls(
            fluid=fluid,
            grey=grey,
            gain=rng.uniform(0.88, 1.15),
            bias=rng.uniform(0, 0.08),
            noise=(1 - grey) * rng.uniform(0.02, 0.25),
            voxel_mm=tuple(map(float, sides[kind])),
            blur_mm=rng.uniform(0, 0.6),
            ghosting=0.25 * max(0, rng.uniform(-9, 1)),
            kept=max(0, rng.uniform(-0.2, 0.8)) ** 0.5 if rng.random() < 0.4 else None,
            seed=int(rng.integers(2**31)),
        )

    def scan(self, head: Head) -> np.ndarray:
        """The image on the head's grid, as it is after resampling from this scanner's voxels."""
        rng, shape, mm = np.random.default_rng(self.seed), head.grid.shape, head.grid.voxel_mm
        image = self._painted(head, rng) * np.exp(self.bias * noise_of_grain(rng, shape, BIAS_GRAIN_MM / mm))
        axes = [self._resampling(side, mm, step, rng) for side, step in zip(shape, self.voxel_mm, strict=True)]
        acquired = along_axes(torch.from_numpy(image), [down for down, _ in axes])
        if self.ghosting:
            acquired = ghosted(acquired, int(rng.integers(3)), int(rng.integers(2, 5)), self.ghosting)
        # A grid coarser than the scanner's averages some noise away. A magnitude image has noise in two channels.
        noise = self.noise * float(np.prod(np.minimum(np.divide(self.voxel_mm, mm), 1))) ** 0.5
        real, imaginary = torch.from_numpy(noise * rng.standard_normal((2, *acquired.shape), np.float32))
        image = along_axes(torch.hypot(acquired + real, imaginary), [up for _, up in axes]).numpy()
        return self.gain * image * self._mask(head, rng)

    def _painted(self, head: Head, rng: np.random.Generator) -> np.ndarray:
        brightness = rng.uniform(*np.transpose([tissue.brightness for tissue in TISSUES.values()]))
        in_brain = np.interp(brightness, (-2, -1, 0, 2), (0, self.fluid, self.grey, 2 - self.grey))
        means = np.where(within(OUTSIDE), brightness, in_brain)
        # Texture fades with contrast, or a flat scan would be nothing else.
        textures = np.array([tissue.texture for tissue in TISSUES.values()]) * rng.uniform(-1, 1, len(TISSUES))
        textures *= np.where(within(OUTSIDE), 1, (1 - self.grey) / 0.35)
        mean, texture = (values.astype(np.float32).take(head.tissues).mean(0) for values in (means, textures))
        grains = [max(1, grain / head.grid.voxel_mm) for grain in TEXTURE_GRAINS_MM]
        pattern = sum(noise_of_grain(rng, head.grid.shape, grain) for grain in grains) / len(grains) ** 0.5
        return (mean + texture * pattern).clip(min=0)

    def _resampling(self, side: int, mm: float, step_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The matrices from one axis of the grid to the scanner's voxels, and back by linear interpolation."""
        blur = ndimage.gaussian_filter1d(np.eye(side), max(self.blur_mm / mm, 0.01), axis=0, mode="nearest")
        if (step := step_mm / mm) <= 1:
            return blur, np.eye(side)
        centres = np.arange(-rng.random() * step, side - 1 + step, step)
        apart = np.abs(centres.clip(0, side - 1)[:, None] - np.arange(side))
        overlaps = ((step + 1) / 2 - apart).clip(0, 1)
        back = (1 - np.abs(np.arange(side)[:, None] - centres) / step).clip(min=0)
        return overlaps / overlaps.sum(1, keepdims=True) @ blur, back

    def _mask(self, head: Head, rng: np.random.Generator) -> np.ndarray | float:
        if self.kept is None:
            return 1.0
        removable = within(OUTSIDE, "fluid")
        removable[NAMES.index("midline_ventricle")] = False
        reach = self.kept + 0.05 * noise_of_grain(rng, head.grid.shape, 20 / head.grid.voxel_mm)
        removed = removable.take(head.tissues) & (head.ranks >= (RANKS * reach).clip(0, RANKS - 3).astype(np.uint8))
        return 1 - removed.view(np.uint8).sum(0, np.uint8).astype(np.float32) / len(removed)
