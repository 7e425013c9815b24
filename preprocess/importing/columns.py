"""How one column of a cohort is made from a sheet, as users' mappings and the packaged studies both describe it."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field, field_validator, model_validator

from cogfuse.core.errors import InputError
from cogfuse.core.features import SPELLINGS, STANDARD_FEATURES
from cogfuse.core.settings import Settings
from cogfuse.core.sheets import Sheet, column_key
from cogfuse.core.sheets.cells import cell_text, each_distinct
from cogfuse.core.sheets.numbers import parse_number
from cogfuse.core.visits import WORDS, YES_NO
from cogfuse.preprocess.importing.codes import e4_alleles
from cogfuse.preprocess.importing.download import Download
from cogfuse.preprocess.importing.timing import DAYS_A_MONTH

TEXT_COLUMNS = ("subject", "site", "scan")
CENSORS = ("<", ">", "\N{LESS-THAN OR EQUAL TO}", "\N{GREATER-THAN OR EQUAL TO}")
# For each unit of a cohort, what one of another unit is worth.
UNITS = {
    "mm3": {"mm3": 1, "ul": 1, "cm3": 1e3, "cc": 1e3, "ml": 1e3, "l": 1e6},
    "pg/mL": {"pg/ml": 1, "ng/l": 1, "ng/ml": 1e3, "ug/l": 1e3},
    "years": {"years": 1, "months": 1 / 12, "weeks": 7 / 365.25, "days": 1 / 365.25},
    "months": {"months": 1, "years": 12, "weeks": 7 / DAYS_A_MONTH, "days": 1 / DAYS_A_MONTH},
}


def code_key(code: object) -> str:
    """1, '1.0' and '01' are one code, as are 'Male' and 'male'. YAML reads an unquoted yes as True."""
    text = " ".join(cell_text(code).lower().split())
    number = parse_number(text)
    return {"yes": "true", "no": "false"}.get(text, text) if math.isnan(number) else cell_text(number)


class Column(Settings):
    """In YAML it is a name, a list of names, or these keys."""

    model_config = ConfigDict(populate_by_name=True, coerce_numbers_to_str=True)

    sources: tuple[str, ...] = Field((), alias="from")  # in each row, the first that has a value
    sum: tuple[str, ...] = ()  # where no source has one; a missing part makes it missing
    unit: str | None = None
    codes: dict[str, float | str | None] = {}
    missing: tuple[str, ...] = ()
    genotype: bool = False  # count e4 alleles, from one column of genotypes or two of alleles
    scale: float = 1
    offset: float = 0

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        return {"from": value} if isinstance(value, str | int | list | tuple) else value

    @field_validator("sources", "sum", "missing", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [cell_text(item) for item in (value if isinstance(value, list | tuple) else [value])]

    @field_validator("codes", mode="before")
    @classmethod
    def _by_key(cls, codes: Any) -> Any:
        return {code_key(code): value for code, value in codes.items()} if isinstance(codes, dict) else codes

    @property
    def names(self) -> tuple[str, ...]:
        """Every column of the sheet that it may read."""
        return self.sources + self.sum

    def is_in(self, sheet: Sheet) -> bool:
        has_parts = bool(self.sum) and all(column_key(part) in sheet for part in self.sum)
        return has_parts or sheet.first_of(self.sources) is not None


def read_columns(sheet: Sheet, columns: Mapping[str, Column], download: Download) -> pd.DataFrame:
    """Those of `columns` that the sheet has, on the sheet's index."""
    subjects = read_column(sheet, "subject", columns["subject"], download) if "subject" in columns else None
    present = {name: column for name, column in columns.items() if column.is_in(sheet)}
    made = {name: read_column(sheet, name, column, download, subjects) for name, column in present.items()}
    return pd.DataFrame(made, index=sheet.cells.index)


def read_column(
    sheet: Sheet, name: str, column: Column, download: Download, subjects: pd.Series | None = None
) -> pd.Series:
    """The cohort's column `name`. What cannot be read is left empty and audited, with `subjects` if given."""
    reading = _Reading(sheet, name, column, download, subjects)
    keys = [key for key in dict.fromkeys(map(column_key, column.sources)) if key in sheet]
    found = reading.genotypes(keys) if column.genotype else [reading.values(key) for key in keys]
    if column.sum and all(column_key(part) in sheet for part in column.sum):
        found.append(reduce(pd.Series.add, (reading.values(column_key(part)) for part in column.sum)))
    is_text = name in TEXT_COLUMNS or name in SPELLINGS
    if not found:
        return pd.Series(np.nan, sheet.cells.index, object if is_text else float, name)
    values = reduce(lambda first, second: first.where(first.notna(), second), found).rename(name)
    return values if is_text else values * (unit_factor(name, column.unit) * column.scale) + column.offset


def unit_factor(name: str, unit: str | None) -> float:
    if unit is None:
        return 1
    own = "months" if name.endswith("month") else STANDARD_FEATURES[name].unit if name in STANDARD_FEATURES else ""
    known = UNITS.get(own, {own.lower(): 1} if own else {})
    spelt = unit.lower().replace("^", "").replace("³", "3").replace("\N{MICRO SIGN}", "u")
    if (factor := known.get(spelt, known.get(f"{spelt}s"))) is None:
        mend = f"Use one of: {', '.join(known)}." if known else "Use 'scale' to convert it."
        raise InputError(f"The mapping gives '{name}' the unit '{unit}', which is not known for it. {mend}")
    return factor


class _Reading:
    def __init__(self, sheet: Sheet, name: str, column: Column, download: Download, subjects: pd.Series | None) -> None:
        self.sheet, self.name, self.column, self.subjects = sheet, name, column, subjects
        self.audit, self.censored = download.audit, download.settings.censored

    def values(self, key: str) -> pd.Series:
        if self.name == "subject":
            return self.sheet.ids(key)
        text = self._text(key)
        if self.name in TEXT_COLUMNS:
            return self._decoded(text, {}).fillna(text) if self.column.codes else text
        if self.name in SPELLINGS:
            return self._audited(self._decoded(text, SPELLINGS[self.name]), text, key, "not a known code")
        if self.column.codes:
            return self._audited(self._decoded(text, {}).astype(float), text, key, "not a known code")
        return self._numbers(text, key)

    def genotypes(self, keys: list[str]) -> list[pd.Series]:
        texts = {key: self._text(key) for key in keys}
        single = [key for key, text in texts.items() if text.dropna().str.fullmatch(r"[eE]?[234](\.0)?").mean() > 0.5]
        if len(single) == 2:
            first, second = (texts.pop(key).str.removesuffix(".0") for key in single)
            texts[single[0]] = first + "/" + second
        return [self._audited(e4_alleles(text), text, key, "not an APOE genotype") for key, text in texts.items()]

    def _text(self, key: str) -> pd.Series:
        """Without the column's missing codes. A word such as 'none' counts as a value if it is given a code."""
        codes = self.column.codes
        text = self.sheet.text(key)
        if not codes and not self.column.missing:
            return text
        written = self.sheet.ids(key)
        keys = pd.Series(each_distinct(written, code_key), text.index)
        absent = {*map(code_key, self.column.missing), *(code for code, value in codes.items() if value is None)}
        coded_missing = keys.isin(absent)
        self._blanked(text[coded_missing].dropna(), key, "a missing code")
        return text.mask(keys.isin(list(codes)), written).mask(coded_missing)

    def _decoded(self, text: pd.Series, spellings: Mapping[str, str]) -> pd.Series:
        codes = {code: spellings.get(str(value).lower(), value) for code, value in self.column.codes.items()}
        known = {**spellings, **codes}
        return pd.Series(each_distinct(text, lambda cell: known.get(code_key(cell), np.nan)), text.index, object)

    def _numbers(self, text: pd.Series, key: str) -> pd.Series:
        words = WORDS.get(self.name, {} if self.name in STANDARD_FEATURES else YES_NO)
        bare = each_distinct(text, lambda cell: words.get(cell.lower()) or _without_censor(cell))
        values = self.sheet.numbers_in(pd.Series(bare, text.index, object), key, strict=False)
        values = self._audited(values, text, key, "not a number")
        beyond = each_distinct(text, lambda cell: cell.startswith(CENSORS), bool, False) & values.notna().to_numpy()
        if not beyond.any():
            return values
        if self.censored == "missing":
            self.audit.rule("censored values", "A value written as beyond a limit, such as >1700, is missing.")
            self._blanked(text[beyond], key, "beyond the measured range")
            return values.mask(beyond)
        self.audit.rule("censored values", "A value written as beyond a limit, such as >1700, is set to that limit.")
        self.audit.clipped(text[beyond], "beyond the measured range", *self._place(key))
        return values

    def _audited(self, values: pd.Series, text: pd.Series, key: str, reason: str) -> pd.Series:
        self._blanked(text[pd.isna(values.to_numpy()) & pd.notna(text.to_numpy())], key, reason)
        return values

    def _blanked(self, text: pd.Series, key: str, reason: str) -> None:
        self.audit.blanked(text, reason, *self._place(key))

    def _place(self, key: str) -> tuple[str, str, pd.Series | None]:
        return self.sheet.name, self.sheet.headers.get(key, key), self.subjects


def _without_censor(cell: str) -> str:
    return cell[1:].lstrip("= ") if cell.startswith(CENSORS) else cell
