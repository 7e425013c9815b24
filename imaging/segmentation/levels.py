"""Gives every head the contrast in the middle of those that the networks learned from."""

from functools import reduce

import numpy as np

from cogfuse.imaging.segmentation.settings import GREY
from cogfuse.preprocess.scans.contrast import level_white
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.settings import GREY_OVER_WHITE


def levelled(head: np.ndarray, grid: Grid) -> np.ndarray:
    """`head` fills `grid`, perhaps with finer voxels. Without this, a flat scan reads as a tenth more brain."""
    head, step = head.clip(min=0), len(head) // grid.shape[0]
    coarse = averaged(head, step)
    relative, power = level_white(coarse, grid)
    gain = np.divide(relative, coarse, out=np.zeros_like(coarse), where=coarse > 0)
    return (head * repeated(gain, step)) ** float(power * np.log(GREY) / np.log(GREY_OVER_WHITE))


def averaged(voxels: np.ndarray, step: int) -> np.ndarray:
    """The mean of each block of `step` voxels a side."""
    blocks = (voxels[x::step, y::step, z::step] for x, y, z in np.ndindex(step, step, step))
    return reduce(np.add, blocks) / step**3


def repeated(voxels: np.ndarray, step: int) -> np.ndarray:
    return voxels.repeat(step, 2).repeat(step, 1).repeat(step, 0)
