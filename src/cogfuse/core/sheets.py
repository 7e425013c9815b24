"""The one reader of tables: finds a sheet's separator, header row and decimal mark."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cogfuse.core.errors import InputError, some

BLANKS = frozenset({"", "na", "n/a", "nan", "null", "none", ".", "-", "#n/a"})
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50


def column_key(name: object) -> str:
    """A column's name without the differences of case, spaces and dots that people introduce."""
    return re.sub(r"[\s._]+", "_", str(name).strip().lower()).strip("_")


@dataclass(frozen=True)
class Sheet:
    """A table as text. Columns are `column_key`s, the index holds line numbers, and an empty cell is ''."""

    name: str
    cells: pd.DataFrame

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str) -> "Sheet":
        cells = frame.astype(object).where(frame.notna(), "").astype(str).apply(lambda column: column.str.strip())
        cells.columns = pd.Index([column_key(column) for column in frame.columns])
        cells.index = pd.RangeIndex(2, len(cells) + 2)
        return cls(name, cells)

    def with_column(self, column: str, cells: pd.Series) -> "Sheet":
        return replace(self, cells=self.cells.assign(**{column: cells}))

    def error(self, line: object, column: str, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}, column '{column}': {problem}")

    def text(self, column: str) -> pd.Series:
        """The column with NaN wherever it is empty or spells 'missing'."""
        cells = self.cells[column]
        return cells.mask(cells.str.lower().isin(BLANKS))

    def numbers(self, column: str) -> pd.Series:
        """The column as floats. A cell that is not a number is an error."""
        text = self.text(column).dropna()
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
        bad = text[~np.isfinite(values)]
        if len(bad):
            raise self.error(bad.index[0], column, f"'{bad.iloc[0]}' is not a number. Correct it or leave it empty.")
        return values.reindex(self.cells.index)


def read_sheet(path: Path, expected: Collection[str] = ()) -> Sheet:
    """Read a table whose header is the first row that holds one of the `expected` column names."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    lines = text.splitlines()
    if not text.strip():
        raise InputError(f"{path} is empty. It needs a header row and one row for each visit.")
    for number, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for separator in SEPARATORS:
            if {column_key(cell) for cell in next(csv.reader([line], delimiter=separator), [])} & set(expected):
                frame = pd.read_csv(io.StringIO(text), sep=separator, skiprows=number, dtype=str, keep_default_na=False)
                return Sheet.from_frame(frame, str(path))
    raise InputError(f"{path} has no header row with the columns {some(expected)}.")
