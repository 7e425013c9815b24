"""What a T1 scan of a synthetic head looks like: contrast, bias, resolution, noise, and with or without its skull."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from cogfuse.imaging.synthesis.anatomy import RANKED_MM, RANKS
from cogfuse.imaging.synthesis.fields import Fields
from cogfuse.imaging.synthesis.heads import Head, looked_up
from cogfuse.imaging.synthesis.tissues import NAMES, OUTSIDE, TISSUES, within
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.separable import along_axes, ghosted

BIAS_GRAIN_MM = 60
TEXTURE_GRAINS_MM = (1.8, 6, 22)
STRIPPING_GRAIN_MM = 20
USUAL_CONTRAST = 0.35  # white matter's intensity less grey matter's
BRIGHTNESS = np.transpose([tissue.brightness for tissue in TISSUES.values()])
TEXTURES = np.array([tissue.texture for tissue in TISSUES.values()])
NOT_BRAIN = within(OUTSIDE, "fluid") & (np.array(NAMES) != "midline_ventricle")


@dataclass(frozen=True)
class Scanner:
    """Intensities are over white matter's. The default is a good 1 mm scan of a whole head."""

    fluid: float = 0.2
    grey: float = 0.65
    gamma: float = 1  # a power that some scanners and programs apply to the intensities
    bias: float = 0.03  # the standard deviation of its logarithm
    noise: float = 0.03
    voxel_mm: tuple[float, ...] = (1, 1, 1)
    blur_mm: float = 0.3  # a standard deviation
    interpolation: float = 0  # the weight of each neighbour, where the scan is resampled to voxels of its own size
    ghosting: float = 0
    kept: float | None = None  # skull stripping cuts into the sulci at 0, leaves the bare brain at 0.3, and bone at 1
    seed: int = 0  # of each tissue's own brightness and texture, the bias field and the noise

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        fluid = rng.uniform(0.02, 0.44)
        kind = rng.choice(["fine", "uneven", "coarse", "thick"], p=[0.54, 0.16, 0.26, 0.04])
        sides: dict[str, Iterable[float]] = {
            "fine": [rng.uniform(0.9, 1.2)] * 3,
            "uneven": rng.permutation([1, 1.1, rng.uniform(1.2, 2)]),
            "coarse": [rng.uniform(1.4, 2.4)] * 3,
            "thick": rng.permutation([*[rng.uniform(1, 3)] * 2, rng.uniform(2, 5)]),
        }
        grey = fluid + (1 - fluid) * rng.uniform(0.33, 0.76)
        gamma = float(np.exp(np.clip(rng.normal(0, 0.3), -0.5, 0.5) * (rng.random() < 0.3)))
        contrast = 1 - grey**gamma
        return cls(
            fluid=fluid,
            grey=grey,
            gamma=gamma,
            bias=contrast * rng.uniform(0, 0.17),
            noise=contrast * (0.02 + 0.34 * rng.random() ** 1.6),
            voxel_mm=tuple(map(float, sides[kind])),
            blur_mm=rng.uniform(0, 1.5 if rng.random() < 0.25 else 0.55),
            interpolation=rng.uniform(0, 0.17),
            ghosting=0.25 * max(0, rng.uniform(-9, 1)),
            kept=rng.uniform(0.05, 0.9) if rng.random() < 0.5 else None,
            seed=int(rng.integers(2**31)),
        )

    def scan(self, head: Head) -> torch.Tensor:
        """The image on the head's grid, as it is after resampling from this scanner's voxels."""
        rng, fields = np.random.default_rng(self.seed), Fields(head.grid, self.seed, head.tissues.device)
        return self._acquired(self._painted(head, fields, rng), fields, rng) * self._mask(head, fields)

    def rescan(self, image: torch.Tensor, grid: Grid) -> torch.Tensor:
        """A real head, whose white matter is near 1, with this scanner's faults added to its own."""
        return self._acquired(image, Fields(grid, self.seed, image.device), np.random.default_rng(self.seed))

    def _acquired(self, image: torch.Tensor, fields: Fields, rng: np.random.Generator) -> torch.Tensor:
        mm = fields.grid.voxel_mm
        image = image**self.gamma * (self.bias * fields.smooth(BIAS_GRAIN_MM)).exp_()
        axes = [self._resampling(side, mm, step, rng) for side, step in zip(image.shape, self.voxel_mm, strict=True)]
        acquired = along_axes(image, [down for down, _ in axes])
        if self.ghosting:
            acquired = ghosted(acquired, int(rng.integers(3)), int(rng.integers(2, 5)), self.ghosting)
        # A grid coarser than the scanner's averages some noise away. A magnitude image has noise in two channels.
        noise = self.noise * float(np.prod(np.minimum(np.divide(self.voxel_mm, mm), 1))) ** 0.5
        real, imaginary = noise * fields.white((2, *acquired.shape))
        return along_axes(torch.hypot(acquired + real, imaginary), [up for _, up in axes])

    def _painted(self, head: Head, fields: Fields, rng: np.random.Generator) -> torch.Tensor:
        brightness, outside = rng.uniform(*BRIGHTNESS), within(OUTSIDE)
        in_brain = np.interp(brightness, (-2, -1, 0, 2), (0, self.fluid, self.grey, 2 - self.grey))
        means = np.where(outside, brightness, in_brain)
        # Texture fades with contrast, or a flat scan would be nothing else.
        textures = TEXTURES * rng.uniform(-1, 1, len(TISSUES)) * np.where(outside, 1, (1 - self.grey) / USUAL_CONTRAST)
        mean, texture = (looked_up(values.astype(np.float32), head.tissues).mean(0) for values in (means, textures))
        fine, *coarser = (fields.smooth(grain) for grain in TEXTURE_GRAINS_MM)
        spotted = fine.lerp(fine**3 / 3, rng.random())  # as vessels and small cysts are
        pattern = torch.stack([spotted, *coarser]).sum(0) / len(TEXTURE_GRAINS_MM) ** 0.5
        return mean.addcmul_(texture, pattern).clamp_(min=0)

    def _resampling(self, side: int, mm: float, step_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The matrices from one axis of the grid to the scanner's voxels, and back by linear interpolation."""
        blur, step = _spreading(side, (self.blur_mm / mm) ** 2), step_mm / mm
        if step <= 1:
            return blur, _spreading(side, 2 * self.interpolation * step**2)
        centres = np.arange(-rng.random() * step, side - 1 + step, step)
        apart = np.abs(centres.clip(0, side - 1)[:, None] - np.arange(side))
        overlaps = ((step + 1) / 2 - apart).clip(0, 1)
        back = (1 - np.abs(np.arange(side)[:, None] - centres) / step).clip(min=0)
        return overlaps / overlaps.sum(1, keepdims=True) @ blur, back

    def _mask(self, head: Head, fields: Fields) -> torch.Tensor | float:
        if self.kept is None:
            return 1.0
        unevenness = (0.5 + 2 * self.kept) / np.ptp(RANKED_MM)  # a loose mask follows the brain less closely
        reach = (RANKS * (self.kept + unevenness * fields.smooth(STRIPPING_GRAIN_MM))).clamp_(max=RANKS - 2)
        return 1 - (looked_up(NOT_BRAIN, head.tissues) & (head.ranks >= reach)).mean(0, dtype=torch.float32)


def _spreading(side: int, variance: float) -> np.ndarray:
    """A blur along one axis with this variance in voxels, which a sampled Gaussian misses when it is narrow."""
    apart = np.abs(np.arange(side)[:, None] - np.arange(side))
    narrow = variance < 1 / 3
    kernel = np.array([1 - variance, variance / 2]) if narrow else np.exp(-(np.arange(7.0) ** 2) / (2 * variance))
    weights = np.append(kernel, 0).take(apart, mode="clip")
    return weights / weights.sum(1, keepdims=True)
