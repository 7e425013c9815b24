"""Smooth random fields on the device that holds a head."""

from collections.abc import Sequence
from functools import cache

import torch

from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.simulation.fields import knot_weights


class Fields:
    """Each has a standard deviation of 1. A seed gives the same ones on one kind of device."""

    def __init__(self, grid: Grid, seed: int, device: torch.device) -> None:
        self.grid, self.device, self.generator = grid, device, torch.Generator(device).manual_seed(seed)

    def white(self, shape: Sequence[int]) -> torch.Tensor:
        return torch.randn(tuple(shape), generator=self.generator, device=self.device)

    def smooth(self, grain_mm: float, *count: int) -> torch.Tensor:
        grain = max(1, grain_mm / self.grid.voxel_mm)
        x, y, z = (_weights(max(2, round(side / grain) + 1), side, self.device) for side in self.grid.shape)
        knots = self.white((*count, len(x), len(y), len(z)))
        return (x.T @ (y.T @ (knots @ z)).flatten(-2)).unflatten(-1, self.grid.shape[1:])


@cache
def _weights(knots: int, side: int, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(knot_weights(knots, side)).to(device)
