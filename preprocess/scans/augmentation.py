"""Random changes to a prepared brain, for pretraining. Unlike the rest of this package it imports torch."""

import math
from collections.abc import Iterator

import numpy as np
import torch
import torchio
from monai import transforms
from monai.utils import convert_to_tensor

from cogfuse.preprocess.scans.contrast import WHITE_MATTER
from cogfuse.preprocess.scans.effects import ANATOMY, AugmentationSettings

ELASTIC_KNOTS = 7
GHOSTS = (2, 4)  # every second to fourth line of k-space is weakened
KEPT_CENTRE = 0.02  # of k-space, which ghosting spares


class Augmentation:
    """Changes of anatomy are to be reconstructed, and a scanner's artifacts are to be undone.

    Each effect is a method named as in `Chances`, from a brain with one channel to another.
    """

    def __init__(self, settings: AugmentationSettings, voxel_mm: float) -> None:
        self.settings, self.voxel_mm = settings, voxel_mm

    def __call__(self, brain: torch.Tensor, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """What the network is shown, and its target."""
        target = brain
        for name, chance in self.settings.chances:
            if rng.random() < chance:
                brain = self.apply(name, brain, rng)
                target = brain if name in ANATOMY else target
        return brain, target

    def examples(self, voxels: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
        """One draw of each effect by itself, whatever its chance."""
        rng = np.random.default_rng(seed)
        for name, _ in self.settings.chances:
            yield name, self.apply(name, torch.from_numpy(voxels)[None], rng)[0].numpy()

    def apply(self, name: str, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        changed: torch.Tensor = convert_to_tensor(getattr(self, name)(brain, rng), torch.float32)
        return changed if name in ANATOMY else changed.clamp(0, 1) * (brain > 0)

    def mirror(self, brain: torch.Tensor, _: np.random.Generator) -> torch.Tensor:
        return brain.flip(1)

    def pose(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        turn = np.radians(self.settings.rotation_degrees) * rng.uniform(-1, 1, 3)
        shift = self.settings.shift_mm / self.voxel_mm * rng.uniform(-1, 1, 3)
        return transforms.Affine(turn.tolist(), translate_params=shift.tolist(), padding_mode="zeros")(brain)[0]

    def elastic(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        reach = self.settings.elastic_mm / self.voxel_mm
        knots = rng.uniform(-reach, reach, (*[ELASTIC_KNOTS] * 3, 3))
        return torchio.ElasticDeformation(knots, (reach,) * 3)(brain)

    def contrast(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return WHITE_MATTER * (brain / WHITE_MATTER).clamp(min=0) ** math.exp(
            self.settings.contrast * rng.uniform(-1, 1)
        )

    def bias_field(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        field = transforms.RandBiasField(2, (-self.settings.bias_field, self.settings.bias_field), prob=1)
        biased = field.set_random_state(int(rng.integers(2**31)))(brain)
        return biased * brain.sum() / biased.sum()

    def blur(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Softer or sharper, as another voxel size or reconstruction would make it."""
        smooth = torchio.Blur((self.settings.blur_mm / self.voxel_mm,) * 3)(brain)
        return brain.lerp(smooth, rng.uniform(-1, 1))

    def ringing(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        lines = rng.uniform(min(self.settings.ringing_lines), max(self.settings.ringing_lines))
        return transforms.GibbsNoise(max(0.0, 1 - lines / (max(brain.shape) * math.sqrt(2))))(brain)

    def ghosting(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        ghosts, axis = int(rng.integers(*GHOSTS, endpoint=True)), int(rng.integers(3))
        loss = rng.uniform(min(self.settings.ghosting), max(self.settings.ghosting))
        return torchio.Ghosting(ghosts, axis, loss, KEPT_CENTRE)(brain)

    def speckle(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return brain * (1 + self._grain(brain, rng))

    def noise(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return brain + self._grain(brain, rng)

    def _grain(self, brain: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        return (
            torch.from_numpy(rng.standard_normal(brain.shape, np.float32)) * self.settings.noise * rng.random() ** 0.5
        )
