"""Pictures of a brain in template space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.template import distance_from_brain
from cogfuse.report.style import ORANGE

# For each axis: where it is cut, in millimetres, and the marks of the picture's two sides.
PLANES = ((-26, "PA"), (-20, "LR"), (14, "LR"))


def plane(volume: np.ndarray, grid: Grid, cut: int, mm: float | None = None) -> np.ndarray:
    """One of PLANES, or the same cut at `mm`, to be drawn with its first row at the bottom."""
    apart = grid.coordinates()[cut].ravel() - (PLANES[cut][0] if mm is None else mm)
    return volume.take(int(np.abs(apart).argmin()), cut).T


def show_plane(axis: Axes, picture: np.ndarray, sides: str) -> None:
    axis.imshow(picture, cmap="gray", vmin=0, vmax=1, origin="lower")
    for mark, across, alignment in zip(sides, (0.02, 0.98), ("left", "right"), strict=True):
        axis.text(across, 0.98, mark, color="white", ha=alignment, va="top", transform=axis.transAxes)
    axis.set_xticks([])
    axis.set_yticks([])


def draw_planes(axes: Sequence[Axes], brain: np.ndarray, grid: Grid, outline: bool = False) -> None:
    """A sagittal and a coronal plane through the left hippocampus, and an axial one through the ventricles."""
    for cut, (axis, (_, sides)) in enumerate(zip(axes, PLANES, strict=True)):
        show_plane(axis, plane(brain, grid, cut), sides)
        if outline:
            axis.contour(plane(distance_from_brain(grid), grid, cut), [0], colors=ORANGE, linewidths=0.6)
