"""The quality-control page of prepared scans. It shows only what lies inside the brain mask."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cogfuse.preprocess.scans import quality
from cogfuse.preprocess.scans.cache import PreparedScan
from cogfuse.preprocess.scans.preparation import PreparationSettings
from cogfuse.preprocess.scans.template import Grid, distance_from_brain
from cogfuse.report.page import COLOURS, Page

MAX_PICTURES = 200
# The axis that is cut, where in millimetres, and the marks of the picture's two sides.
PLANES = ((0, -26, "PA"), (1, -20, "LR"), (2, 14, "LR"))


def draw_planes(axes: Sequence[Axes], brain: np.ndarray, grid: Grid, outline: bool = False) -> None:
    """A sagittal and a coronal plane through the left hippocampus, and an axial one through the ventricles."""
    for axis, (cut, mm, sides) in zip(axes, PLANES, strict=True):
        index = int(np.abs(grid.coordinates()[cut].ravel() - mm).argmin())
        axis.imshow(brain.take(index, cut).T, cmap="gray", vmin=0, vmax=1, origin="lower")
        if outline:
            axis.contour(distance_from_brain(grid).take(index, cut).T, [0], colors=COLOURS[4], linewidths=0.6)
        for mark, across, alignment in zip(sides, (0.02, 0.98), ("left", "right"), strict=True):
            axis.text(across, 0.98, mark, color="white", ha=alignment, va="top", transform=axis.transAxes)
        axis.set_xticks([])
        axis.set_yticks([])


def write_quality_page(
    table: pd.DataFrame, prepared: Sequence[PreparedScan], settings: PreparationSettings, path: Path
) -> None:
    """`table` has one row for each of `prepared`, numbered from 0."""
    worst_first = table.sort_values(["qc_pass", "match"], kind="stable")
    page = Page("Quality control of prepared scans", settings.model_dump())
    failed = int((~table["qc_pass"]).sum())
    if failed:
        page.notice(f"{failed} of {len(table)} scans fail. Training and forecasting leave them out.")
    else:
        page.text(f"All {len(table)} scans pass.")
    page.text(
        f"A scan passes if it correlates with the template by at least {quality.MIN_MATCH} away from the ventricles "
        f"(match) and by {quality.MIN_DETAIL} in its fine structure (detail), "
        f"shows at least {quality.MIN_COVERAGE:.0%} of the brain (coverage), has {quality.SIZES[0]} to "
        f"{quality.SIZES[1]} times the template's volume (size), is scaled at most {quality.MAX_STRETCH} times as much "
        "along one axis as along another (stretch), and has white matter brighter than grey (contrast). "
        "The line is the edge of the template's brain. The worst scans come first."
    )
    for position, row in worst_first.head(MAX_PICTURES).iterrows():
        verdict = "passes" if row["qc_pass"] else f"FAILS: {row['problems']}"
        caption = f"{row['subject']}, {Path(row['scan']).name}: match {row['match']:.2f}, {verdict}"
        with page.figure(caption, width=4.6, height=1.7) as figure:
            draw_planes(list(figure.subplots(1, 3)), prepared[position].voxels(), settings.grid, outline=True)
    if len(table) > MAX_PICTURES:
        page.text(f"The {len(table) - MAX_PICTURES} better scans are in the table only.")
    page.heading("All scans")
    page.table(worst_first[["subject", "month", "qc_pass", *quality.Quality.model_fields, "problems"]])
    page.write(path)
