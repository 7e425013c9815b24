"""One offline HTML page, built from sections of text, tables and pictures."""

import base64
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from cycler import cycler
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from cogfuse.core.models.manifest import library_versions
from cogfuse.core.outputs import whole_file

# Okabe and Ito's colours and two greys, which the colour-blind can tell apart; markers tell them apart in print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999", "#F0E442", "#555555")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*")
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a name with dollar signs is text
}
NO_VALUE = "\N{EN DASH}"


@dataclass
class Page:
    """Everything given to a page is escaped. `provenance` (seeds, digests) joins the versions in the footer."""

    title: str
    provenance: Mapping[str, object] = field(default_factory=dict)
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def heading(self, text: str, level: int = 2) -> None:
        self.blocks.append({"kind": "heading", "text": text, "level": level})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def notice(self, text: str) -> None:
        """A statement that the reader must not miss."""
        self.blocks.append({"kind": "notice", "text": text})

    def links(self, targets: Mapping[str, str]) -> None:
        """A list of texts, each leading to a file beside this page."""
        self.blocks.append({"kind": "links", "targets": targets})

    def table(self, table: pd.DataFrame, caption: str = "") -> None:
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        numeric = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
        self.blocks.append({"kind": "table", "text": caption, "header": list(table), "rows": rows, "numeric": numeric})

    @contextmanager
    def figure(self, caption: str, width: float = 8, height: float = 3) -> Iterator[Figure]:
        """A figure to draw on, in inches. It joins the page when the block ends."""
        picture = io.BytesIO()
        with mpl.rc_context(STYLE):
            figure = Figure(figsize=(width, height), layout="constrained")
            yield figure
            figure.savefig(picture, format="png", dpi=130, metadata={"Software": None})
        self.blocks.append({"kind": "figure", "text": caption, "png": base64.b64encode(picture.getvalue()).decode()})

    def write(self, path: Path) -> None:
        templates = Environment(loader=PackageLoader("cogfuse.report"), autoescape=True, undefined=StrictUndefined)
        html = templates.get_template("page.html").render(page=self, versions=library_versions())
        with whole_file(path) as temporary:
            temporary.write_text(html, "utf-8")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return NO_VALUE
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
    return f"{value:,}" if type(value) is int else str(value)
