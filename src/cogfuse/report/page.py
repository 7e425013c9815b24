"""One offline HTML page, built from sections of text, tables and figures."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

from cogfuse.core.models.manifest import library_versions
from cogfuse.core.outputs import whole_file, write_table
from cogfuse.report.charts import Charts
from cogfuse.report.style import as_svg, described, styled_figure
from cogfuse.report.tables import Link, fitted
from cogfuse.report.templates import templates

FIGURES_FOLDER = "figures"


@dataclass
class Page:
    """Everything given to a page is escaped. `seeds` and `digests` join the versions in the footer.

    `participant_data` says what the page shows of single people, and is None only if it shows nothing of them.
    """

    title: str
    _: KW_ONLY
    seeds: Mapping[str, int]
    digests: Mapping[str, str]
    simulated: bool
    participant_data: str | None
    blocks: list[dict[str, Any]] = field(default_factory=list)
    saved_figures: dict[str, tuple[bytes, pd.DataFrame]] = field(default_factory=dict)

    def add(self, kind: str, **content: Any) -> None:
        """A block of a kind that the template knows."""
        self.blocks.append({"kind": kind, **content})

    def heading(self, text: str, level: int = 2) -> None:
        self.add("heading", text=text, level=level, anchor=f"section-{len(self.blocks)}")

    def text(self, text: str) -> None:
        self.add("text", text=text)

    def notice(self, text: str) -> None:
        """A statement that the reader must not miss."""
        self.add("notice", text=text)

    def commands(self, *lines: str) -> None:
        self.add("commands", text="\n".join(lines))

    def links(self, links: Iterable[Link]) -> None:
        self.add("links", links=list(links))

    def table(self, table: pd.DataFrame, caption: str = "", keys: int = 1, sortable: bool = False) -> None:
        """A table too wide to print is continued in further ones, which repeat its first `keys` columns.

        The reader can sort a `sortable` one by any column: numbers by their exact values, and empty cells last.
        """
        for number, columns in enumerate(fitted(table, keys)):
            text = "Continued." if number else caption
            self.add("table", text=text, columns=columns, rows=len(table), sortable=sortable)

    @contextmanager
    def figure(
        self,
        caption: str,
        width: float,
        height: float = 3,
        tile: bool = False,
        *,
        name: str = "",
        numbers: pd.DataFrame | None = None,
    ) -> Iterator[Figure]:
        """A figure to draw on, in inches. It joins the page when the block ends. Tiles stand side by side.

        Given the `numbers` that it plots, both are also saved beside the page, under `name`, which is no user's text.
        """
        with styled_figure(width, height) as figure:
            yield figure
            alt, svg = described(figure) or caption, as_svg(figure)
        files = []
        if numbers is not None:
            stem = f"{FIGURES_FOLDER}/{len(self.saved_figures) + 1:02}-{name}"
            self.saved_figures[stem] = svg, numbers
            files = [Link("SVG", f"{stem}.svg"), Link("CSV", f"{stem}.csv")]
        self.add("figure", text=caption, alt=alt, svg=base64.b64encode(svg).decode(), tile=tile, files=files)

    def charts(self, caption: str, charts: Charts) -> None:
        svg = base64.b64encode(charts.svg).decode()
        self.add("figure", text=caption, alt=charts.description, svg=svg, tile=False, files=[])

    def write(self, path: Path) -> None:
        html = _template().render(page=self)
        for stem, (svg, numbers) in self.saved_figures.items():
            write_table(numbers, path.parent / f"{stem}.csv")
            with whole_file(path.parent / f"{stem}.svg") as temporary:
                temporary.write_bytes(svg)
        with whole_file(path) as temporary:
            temporary.write_text(html, "utf-8")


@cache
def _template() -> Template:
    versions = library_versions() | {"matplotlib": version("matplotlib"), "Python": python_version()}
    # The browser is told the digest of the one script that it may run.
    sorter = templates().get_template("sorter.html").render()
    digest = base64.b64encode(hashlib.sha256(sorter.encode()).digest()).decode()
    return templates().get_template("page.html", globals={"versions": versions, "sorter_digest": digest})
