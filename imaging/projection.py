"""From a scan's tokens to its embedding: a PCA of all tokens side by side, which keeps where each one lies."""

from typing import Self

import torch
from torch import nn

NEGLIGIBLE_VARIANCE = 1e-6  # of the first axis


class Projection(nn.Module):
    mean: torch.Tensor
    axes: torch.Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("axes", torch.zeros(width, size))

    @property
    def width(self) -> int:
        return len(self.axes)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) @ self.axes.T

    @classmethod
    def fit(cls, flat: torch.Tensor, max_width: int) -> Self:
        """From (scan, feature). The most variable axes come first, and their mean variance is 1."""
        mean = flat.mean(0)
        _, spreads, axes = torch.linalg.svd(flat - mean, full_matrices=False)
        variances = spreads.square() / len(flat)
        width = int((variances > NEGLIGIBLE_VARIANCE * variances[0]).sum().clamp(1, max_width))
        axes = axes[:width] * axes[:width].gather(1, axes[:width].abs().argmax(1, keepdim=True)).sign()
        projection = cls(len(mean), width)
        projection.mean.copy_(mean)
        projection.axes.copy_(axes / variances[:width].mean().clamp(min=1e-12).sqrt())
        return projection
