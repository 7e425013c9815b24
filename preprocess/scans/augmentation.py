"""Random changes to a prepared brain, for pretraining. Unlike the rest of this package it imports torch."""

import numpy as np
import torch
from monai import transforms
from pydantic import Field, NonNegativeFloat

from cogfuse.core.settings import Settings


class AugmentationSettings(Settings):
    mirror: float = Field(ge=0, le=1)
    share: float = Field(ge=0, le=1)
    rotation_degrees: float = Field(ge=0, le=45)
    shift_mm: float = Field(ge=0, le=20)
    bias_field: float = Field(ge=0, le=1)
    noise: NonNegativeFloat


class Augmentation:
    """Changes of anatomy are to be reconstructed, and a scanner's artifacts are to be undone."""

    def __init__(self, settings: AugmentationSettings, voxel_mm: float) -> None:
        turn, shift = np.radians(settings.rotation_degrees), settings.shift_mm / voxel_mm
        pose = transforms.RandAffine(settings.share, [turn] * 3, translate_range=[shift] * 3, padding_mode="zeros")
        bias = transforms.RandBiasField(2, (-settings.bias_field, settings.bias_field), prob=settings.share)
        noise = transforms.RandGaussianNoise(settings.share, std=settings.noise)
        self.anatomy = transforms.Compose([transforms.RandFlip(settings.mirror, spatial_axis=0), pose])
        self.artifacts = transforms.Compose([bias, noise])

    def __call__(self, brain: torch.Tensor, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """The network's input and its target, from a brain with one channel."""
        target = self.anatomy.set_random_state(int(rng.integers(2**31)))(brain)
        shown = self.artifacts.set_random_state(int(rng.integers(2**31)))(target)
        return shown.as_tensor() * (target.as_tensor() > 0), target.as_tensor()
