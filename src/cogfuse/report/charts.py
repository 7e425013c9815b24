"""Small line charts in rows, written straight to SVG.

They are for a figure that is drawn for every person, where laying it out with matplotlib takes about a second each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from matplotlib.ticker import MaxNLocator

from cogfuse.report.style import GREY, INK, NOT_IN_XML, PAGE_INCHES, wrapped
from cogfuse.report.templates import templates

CHARTS_A_ROW = 3
# In points. Each chart has a cell of the grid, whose margins hold its ticks and labels.
POINTS_AN_INCH, CELL_HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 72, 190, 74, 8, 8, 36
LETTER, LEGEND_ROW, LEGEND_KEY = 5.6, 15, 34
MARGIN = 0.05  # of an axis's range, beyond the outermost values


@dataclass(frozen=True)
class Line:
    """Points without a value are left out. `linestyle` and `marker` are matplotlib's codes, and may be empty."""

    label: str
    x: np.ndarray
    y: np.ndarray
    color: str = INK
    linestyle: str = "-"
    marker: str = ""
    marker_every: int = 1
    hollow: bool = False


@dataclass(frozen=True)
class Band:
    label: str
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    color: str
    opacity: float


@dataclass(frozen=True)
class Chart:
    """`limits` and `ticks` follow from the values unless they are given. `rows` are named lines across it."""

    label: str
    lines: Sequence[Line]
    bands: Sequence[Band] = ()
    limits: tuple[float, float] | None = None
    ticks: Sequence[float] = ()
    rows: dict[str, float] = field(default_factory=dict)

    @property
    def values(self) -> list[np.ndarray]:
        return [*(line.y for line in self.lines), *(end for band in self.bands for end in (band.low, band.high))]


@dataclass(frozen=True)
class Axis:
    """Takes values to places in a chart's cell."""

    limits: tuple[float, float]
    start: float
    end: float

    def __call__(self, values: np.ndarray | float) -> np.ndarray:
        low, high = self.limits
        return self.start + (np.asarray(values, float) - low) * ((self.end - self.start) / (high - low))

    def ticks(self, chosen: Sequence[float] = (), whole: bool = False) -> dict[str, float]:
        low, high = self.limits
        values = np.array(chosen or MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high), float)
        decimals = max(0, -int(np.floor(np.log10(values[1] - values[0]) + 1e-9)))
        values = values[(values >= low) & (values <= high)]
        texts = (f"{value:z.{decimals}f}".replace("-", "\N{MINUS SIGN}") for value in values)
        return dict(zip(texts, self(values).tolist(), strict=True))


@dataclass(frozen=True)
class Charts:
    """They share the horizontal axis, a dotted line at `guide`, and one legend."""

    charts: Sequence[Chart]
    x_label: str
    guide: float

    @property
    def description(self) -> str:
        return " ".join(f"{chart.label} against {self.x_label}." for chart in self.charts)

    @cached_property
    def svg(self) -> bytes:
        width = min(2.6 + 2.4 * len(self.charts), PAGE_INCHES) * POINTS_AN_INCH
        cell, rows = width / min(len(self.charts), CHARTS_A_ROW), -(-len(self.charts) // CHARTS_A_ROW)
        parts: list[Line | Band] = []
        for chart in self.charts:
            parts += [*chart.lines, *chart.bands]
        x = Axis(_limits([np.array([self.guide]), *(part.x for part in parts)]), LEFT, cell - RIGHT)
        cells = [
            {
                "left": number % CHARTS_A_ROW * cell,
                "top": number // CHARTS_A_ROW * CELL_HEIGHT,
                "chart": chart,
                "y": (y := Axis(chart.limits or _limits(chart.values), CELL_HEIGHT - BOTTOM, TOP)),
                "ticks": (ticks := y.ticks(chart.ticks)),
                "label": wrapped(chart.label, (CELL_HEIGHT - BOTTOM - TOP) / POINTS_AN_INCH).splitlines(),
                "label_right": LEFT - 12 - LETTER * max(map(len, ticks), default=0),
            }
            for number, chart in enumerate(self.charts)
        ]
        legend = _legend({part.label: part for part in parts}, width, rows * CELL_HEIGHT)
        size = {"width": width, "height": legend[-1][1] + LEGEND_ROW if legend else rows * CELL_HEIGHT}
        markup = templates().get_template("charts.svg")
        shared = {"x": x, "x_ticks": x.ticks(whole=True), "x_label": self.x_label, "guide": x(self.guide)}
        return NOT_IN_XML.sub(
            "", markup.render(size | shared, cells=cells, legend=legend, points=_points, ink=INK, grey=GREY)
        ).encode()


def _limits(values: list[np.ndarray]) -> tuple[float, float]:
    known = np.concatenate([[], *values])
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    margin = MARGIN * (high - low) if not np.isclose(low, high, 1e-9, 0) else MARGIN * abs(low) or 1
    return low - margin, high + margin


def _points(x: np.ndarray, y: np.ndarray) -> list[str]:
    known = np.isfinite(y)
    return [f"{across:.1f},{down:.1f}" for across, down in zip(x[known].tolist(), y[known].tolist(), strict=True)]


def _legend(parts: dict[str, Line | Band], width: float, top: float) -> list[tuple[float, float, Line | Band]]:
    """Where each entry starts, in as many centred rows as the width needs."""
    rows: list[dict[str, float]] = []
    for label in parts:
        entry = LEGEND_KEY + LETTER * len(label)
        if not rows or sum(rows[-1].values()) + entry > width:
            rows.append({})
        rows[-1][label] = entry
    return [
        ((width - sum(row.values())) / 2 + end - row[label], top + LEGEND_ROW * (number + 0.5), parts[label])
        for number, row in enumerate(rows)
        for label, end in zip(row, np.cumsum(list(row.values())).tolist(), strict=True)
    ]
