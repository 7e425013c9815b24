"""Names and numbers as people read them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cogfuse.core.cohorts.features import STANDARD_FEATURES, modality_of

NO_VALUE = "\N{EN DASH}"
DIAGNOSIS_NAMES = {"CN": "Normal", "MCI": "MCI", "DEM": "Dementia"}
FEATURES = {name: feature for feature in STANDARD_FEATURES.values() for name in (feature.name, feature.model_name)}
SCORE_NAMES = {
    "mauc": "Diagnosis mAUC",
    "auc_one_against_rest": "Diagnosis AUC, one against rest",
    "bca": "Diagnosis BCA",
    "brier": "Diagnosis Brier score",
    "c_index": "Harrell's C",
    "uno_c": "Uno's C",
}


@dataclass(frozen=True)
class Number:
    """A number in words. A table aligns it to the right, with its interval or its rival beneath."""

    value: str
    beneath: str = ""
    exact: float = field(default=math.nan, compare=False)  # to sort by

    def __str__(self) -> str:
        return f"{self.value} ({self.beneath})" if self.beneath else self.value


def feature_name(name: str) -> str:
    """A standard column's name in words. A user's own keeps the name that they gave it."""
    return FEATURES[name].label if name in FEATURES else name


def features_in_words(names: Iterable[str]) -> str:
    """A list for the middle of a sentence, where Age is age and MoCA stays MoCA."""
    labels = {name: feature_name(name) for name in names}
    plain = [name for name, label in labels.items() if name in FEATURES and label.split()[0][1:].islower()]
    return joined([label[0].lower() + label[1:] if name in plain else label for name, label in labels.items()])


def measure_label(name: str, of: str = "") -> str:
    """A feature's name in words, with its unit."""
    feature = FEATURES.get(name)
    unit = feature and (feature.unit if feature.name == name else "share of ICV")
    return f"{feature_name(name)}{of}" + (f" ({unit})" if unit else "")


def score_label(score: str) -> str:
    return SCORE_NAMES.get(score) or measure_label(score.removesuffix("_mae"), " MAE")


def modality_name(name: str) -> str:
    return modality_of(name).label


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def people(count: int) -> str:
    return counted(count, "person", "people")


def decimals_for(value: float) -> int:
    """As many as show three significant digits."""
    return min(8, max(0, 2 - math.floor(math.log10(abs(value))))) if value and math.isfinite(value) else 2


def in_words(value: Any) -> str:
    """Text as it is, and a number with no exponent and no decimals past its third digit."""
    if pd.isna(value):
        return NO_VALUE
    if isinstance(value, float):
        exact = 0 if value.is_integer() else 1 if round(value, 1) == value else math.inf
        return f"{value:z,.{min(exact, decimals_for(value))}f}"
    return f"{value:,}" if type(value) is int else str(value)


def percent(share: float) -> Number:
    """Only none is 0%, and only all is 100%."""
    if pd.isna(share):
        return Number(NO_VALUE)
    return Number("<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}", exact=share)


def estimate(value: float | None, limits: Sequence[float] | None = None, decimals: int = 3) -> Number:
    if value is None or math.isnan(value):
        return Number(NO_VALUE)
    return Number(f"{value:z,.{decimals}f}", " to ".join(f"{limit:z,.{decimals}f}" for limit in limits or ()), value)


def limits_in(row: Mapping[str, float], name: str = "") -> list[float] | None:
    """The interval that a table's row holds under `<name>_lo95` and `<name>_hi95`, if it has one."""
    limits = [row.get(f"{name}_{end}".lstrip("_"), math.nan) for end in ("lo95", "hi95")]
    return None if any(map(math.isnan, limits)) else limits


def percent_estimate(share: float | None, limits: Sequence[float] | None = None, decimals: int = 1) -> Number:
    if share is None or math.isnan(share):
        return Number(NO_VALUE)
    return Number(f"{share:z.{decimals}%}", " to ".join(f"{limit:z.{decimals}%}" for limit in limits or ()), share)


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
