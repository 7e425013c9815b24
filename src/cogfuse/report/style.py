"""How every figure looks: one palette that never tells series apart alone, and text that stays text."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which the colour-blind can tell apart. Their yellow is too pale for a line.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY = "#1B1B1B", "#777777"
COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY, INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p", "h")
LINES = ("-", "--", "-.", ":")
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 1}
STYLE = {
    "axes.formatter.limits": (-7, 8),  # a factor in the corner is easily missed
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titleweight": "bold",
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.06,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 9,
    "legend.columnspacing": 1,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # the browser sets the text, in whatever alphabet
    "svg.hashsalt": "cogfuse",  # the same figure gives the same bytes
    "text.parse_math": False,  # a name with dollar signs is text
}
PAGE_INCHES = 9  # any wider, and the text is too small on paper
LETTERS_AN_INCH = 14
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def series(number: int) -> dict[str, Any]:
    """The look of one of several lines. Its dashes and marker tell it apart without its colour."""
    looks = {"color": COLOURS, "linestyle": LINES, "marker": MARKERS}
    return {name: choices[number % len(choices)] for name, choices in looks.items()}


def band(number: int) -> dict[str, Any]:
    """The look of the interval around one of several lines."""
    return {"color": COLOURS[number % len(COLOURS)], "alpha": 0.15, "linewidth": 0}


@contextmanager
def styled_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches, to be drawn and saved within the block."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield Figure(figsize=(width, height), layout="constrained")


def panels(figure: Figure, count: int, columns: int, **options: Any) -> list[Axes]:
    """`count` axes in rows of at most `columns`, each with its own numbers along the bottom."""
    axes = list(figure.subplots(-(-count // columns), min(count, columns), squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    for shown in axes[:count]:
        shown.tick_params(labelbottom=True)
    return axes[:count]


def add_legend(figure: Figure, entry_inches: float) -> None:
    """One legend beneath all the panels, which names each thing once, in as many rows as the width needs."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        handles.update({label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)})
    columns = int(figure.get_figwidth() / entry_inches)
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns)


def described(figure: Figure) -> str:
    """What each panel plots, for someone who cannot see it."""
    plots = [
        f"{axes.get_title()}: " * bool(axes.get_title()) + f"{y} against {x}."
        for axes in figure.axes
        if (x := axes.get_xlabel()) and (y := axes.get_ylabel() or figure.axes[0].get_ylabel())
    ]
    return " ".join(dict.fromkeys(plots))


def as_svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        _fit_labels(axes)
    picture = io.StringIO()
    figure.savefig(picture, format="svg", dpi=110, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return NOT_IN_XML.sub("", picture.getvalue()).encode()


def _fit_labels(axes: Axes) -> None:
    """The layout makes room beside a label but not along it, so a long one would be cut off."""
    width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
    for label, inches in ((axes.xaxis.label, width), (axes.title, 0.9 * width), (axes.yaxis.label, height)):
        label.set_text(wrapped(label.get_text(), inches))


def wrapped(label: str, inches: float) -> str:
    """In lines that fit, with a unit in brackets on a line of its own."""
    letters = max(18, int(inches * LETTERS_AN_INCH))
    if len(label) <= letters:
        return label
    return "\n".join(textwrap.fill(part, letters, max_lines=3) for part in re.split(r" (?=\([^(]*$)", label))
