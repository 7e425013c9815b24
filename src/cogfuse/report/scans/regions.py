"""Where in the brain a model looks: on the template, and on one person's scan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.template import distance_from_brain, distance_from_ventricles
from cogfuse.report.page import Page
from cogfuse.report.scans.planes import draw_planes, plane
from cogfuse.report.style import GREY, ORANGE, PAGE_INCHES
from cogfuse.report.wording import Number, feature_name, percent

AXES = ("Left to right (mm)", "Back to front (mm)", "Bottom to top (mm)")
VIEWS = ("From the side", "From behind", "From above")
PEAKS, PEAK_MM = 5, 20
OUTLINED = 0.5  # of the weight
LEVELS = 10


@dataclass(frozen=True)
class RegionMap:
    """Each voxel's share of a model's weight on scans, in template space."""

    grid: Grid
    shares: np.ndarray

    @classmethod
    def mean(cls, maps: Iterable[Self | None]) -> Self | None:
        found = [own for own in maps if own]
        return cls(found[0].grid, np.mean([own.shares for own in found], 0)) if found else None

    def peaks(self) -> pd.DataFrame:
        """The heaviest places in turn, each with the weight near it that no earlier one took."""
        places, left, rows = np.stack(np.broadcast_arrays(*self.grid.coordinates()), -1), self.shares.copy(), []
        for _ in range(PEAKS):
            place = places.reshape(-1, 3)[left.argmax()]
            near = np.linalg.norm(places - place, axis=-1) <= PEAK_MM
            rows.append((*place.round().astype(int), float(left[near].sum())))
            left[near] = 0
        return pd.DataFrame(rows, columns=["x", "y", "z", "share"]).sort_values("share", ascending=False)

    @property
    def threshold(self) -> float:
        """The voxels above it hold `OUTLINED` of the weight."""
        ordered = np.sort(self.shares, None)[::-1]
        return float(ordered[np.searchsorted(ordered.cumsum(), OUTLINED)])


def add_region_map(page: Page, found: RegionMap, whose: str) -> None:
    """It shows the template and no scan. `whose` is what was mapped, such as 'the model'."""
    grid, peaks = found.grid, found.peaks()
    along = [axis.ravel() for axis in grid.coordinates()]
    page.heading("Where in the scan it looks")
    caption = (
        f"How strongly {whose} follows the tissue at each place, added up through the template's brain. Darker is "
        "stronger. The lines are the template's surface and ventricles. A place can weigh because it helps to discount "
        "something elsewhere, so this is no map of disease, and it means little unless scans improve the scores."
    )
    kept = found.shares >= found.threshold
    numbers = pd.DataFrame(
        {name: along[axis][index] for axis, (name, index) in enumerate(zip("xyz", kept.nonzero(), strict=True))}
    ).assign(share=found.shares[kept])
    with page.figure(caption, PAGE_INCHES, 3.1, name="regions", numbers=numbers) as figure:
        for cut, panel in enumerate(figure.subplots(1, 3)):
            across, up = (axis for axis in range(3) if axis != cut)
            sums = found.shares.sum(cut).T
            panel.contourf(along[across], along[up], sums, np.linspace(0, sums.max(), LEVELS + 1)[1:], cmap="Oranges")
            for distance in (distance_from_brain(grid), distance_from_ventricles(grid)):
                panel.contour(along[across], along[up], distance.min(cut).T, [2], colors=GREY, linewidths=0.7)
            panel.set(title=VIEWS[cut], xlabel=AXES[across], ylabel=AXES[up], aspect="equal")
    table = peaks.assign(share=peaks["share"].map(percent))
    page.table(
        table.set_axis([*AXES, f"Weight within {PEAK_MM} mm"], axis=1), "The heaviest places, in MNI coordinates."
    )


@dataclass(frozen=True)
class PersonsScan:
    """Their latest scan that passes quality control, and the volumes of its visit in cubic millimetres."""

    month: float
    grid: Grid
    brain: np.ndarray
    volumes: Mapping[str, float]
    regions: RegionMap | None


def add_persons_scan(page: Page, scan: PersonsScan) -> None:
    page.heading("The scan")
    caption = f"The latest usable scan, from month {round(scan.month, 1):g}, in template space and without the face."
    if found := scan.regions:
        caption += " The outlines hold half of the model's weight on any scan. They do not mark a finding in this one."
    with page.figure(caption, width=7.5, height=2.8) as figure:
        panels = figure.subplots(1, 3)
        draw_planes(panels, scan.brain, scan.grid)
        if found:
            shares = scan.grid.sample(found.grid.image(found.shares))
            for cut, panel in enumerate(panels):
                if (drawn := plane(shares, scan.grid, cut)).max() > found.threshold:
                    panel.contour(drawn, [found.threshold], colors=ORANGE, linewidths=0.8)
    if scan.volumes:
        rows = [(feature_name(name), Number(f"{volume / 1000:,.2f}")) for name, volume in scan.volumes.items()]
        page.table(pd.DataFrame(rows, columns=["Structure", "Volume (mL)"]), "At that visit, both sides summed.")
    else:
        page.text("That visit has no volumes. cogfuse segment measures them.")
