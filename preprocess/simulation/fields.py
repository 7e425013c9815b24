"""Smooth random fields, which give made-up heads their shapes, textures and bias."""

from collections.abc import Sequence
from functools import cache

import numpy as np


def smooth_noise(rng: np.random.Generator, shape: Sequence[int], knots: Sequence[int]) -> np.ndarray:
    """A field with a standard deviation of 1, which changes about `knots` times along each axis."""
    field = rng.standard_normal(tuple(knots), np.float32)
    for side, count in zip(shape, knots, strict=True):
        field = np.tensordot(field, knot_weights(count, side), (0, 0))
    return field


def noise_of_grain(rng: np.random.Generator, shape: Sequence[int], grain: float) -> np.ndarray:
    """`smooth_noise` with knots about `grain` voxels apart."""
    return smooth_noise(rng, shape, [max(2, round(side / grain) + 1) for side in shape])


@cache
def knot_weights(knots: int, side: int) -> np.ndarray:
    """(knots, side): how each voxel of an axis mixes the knots."""
    weights = np.exp(-((np.linspace(0, knots - 1, side)[None] - np.arange(knots)[:, None]) ** 2))
    weights[weights < 1e-12] = 0  # subnormal numbers make a product many times slower
    return (weights / np.linalg.norm(weights, axis=0)).astype(np.float32)
