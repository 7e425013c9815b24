"""One row of baseline features and one outcome a person, and the stratified splits of such rows."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cogfuse.core.cohorts.features import STANDARD_FEATURES, Feature
from cogfuse.metrics.survival import EVENT, Outcomes
from cogfuse.tabular.survival.inputs.columns import indicator_names

FOLLOW_UP_OF_ZERO = "no follow-up"
STANDARD_NAMES = frozenset(feature.model_name for feature in STANDARD_FEATURES.values())


class Layout(BaseModel, frozen=True):
    """How the training data was read, so that new people are read in the same way."""

    source: Literal["cohort", "table"]
    unit: str | None  # of the source's times; unless None, they were turned into months
    id_column: str | None = None
    levels: dict[str, list[str]] = {}  # of a table's text columns
    modalities: dict[str, str] = {}  # of a cohort's features
    embeddings: list[str] = []  # the features that come from the encoder
    features: list[str] = []  # those that a fitted model reads

    def narrowed(self, features: list[str]) -> "Layout":
        """For a model that reads only `features`."""
        used = set(features)
        levels = {column: own for column, own in self.levels.items() if used & set(indicator_names(column, own))}
        modalities = {name: self.modalities[name] for name in features if name in self.modalities}
        embeddings = [name for name in self.embeddings if name in used]
        changes = {"levels": levels, "modalities": modalities, "embeddings": embeddings, "features": features}
        return self.model_copy(update=changes)

    @property
    def columns(self) -> list[str]:
        """The columns of a plain table that give `features`."""
        sources = {name: column for column, own in self.levels.items() for name in indicator_names(column, own)}
        return list(dict.fromkeys(sources.get(name, name) for name in self.features))

    @property
    def declared(self) -> dict[str, Feature]:
        """The features that a cohort has to declare."""
        given = {*STANDARD_NAMES, *self.embeddings}
        return {name: Feature(name, modality, name) for name, modality in self.modalities.items() if name not in given}


@dataclass(frozen=True, eq=False)
class SurvivalData:
    """Rows are sorted by `keys` and columns by name, so the order of a file changes nothing."""

    name: str
    features: pd.DataFrame  # float32, indexed by subject
    outcomes: Outcomes
    keys: np.ndarray  # rows with one key are never parted by a split
    layout: Layout
    groups: np.ndarray | None = None  # baseline diagnoses
    left_out: dict[str, int] = field(default_factory=dict)  # people, by reason
    rules: list[str] = field(default_factory=list)  # how the outcome and the features were read

    @cached_property
    def values(self) -> np.ndarray:
        return np.asfortranarray(self.features.to_numpy(np.float32))

    @property
    def names(self) -> pd.Index:
        return self.features.columns

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr([*self.names, self.layout]).encode())
        for part in (self.values.T, self.outcomes.time, self.outcomes.cause, pd.factorize(self.keys)[0]):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()

    def folds(self, rows: np.ndarray, count: int, seed: int | list[int]) -> np.ndarray:
        """A fold for each of `rows`, with events, deaths and baseline diagnoses spread evenly."""
        return self._places(rows, seed) % count

    def held_out(self, share: float, seed: int) -> np.ndarray:
        """Whether each person is in a stratified test set."""
        places = self._places(np.arange(len(self.keys)), seed)
        return np.floor((places + 1) * share + 0.5) > np.floor(places * share + 0.5)

    def _places(self, rows: np.ndarray, seed: int | list[int]) -> np.ndarray:
        """Each row's place in a queue that is sorted by stratum and shuffled within each."""
        _, first, person = np.unique(self.keys[rows], return_index=True, return_inverse=True)
        cause = self.outcomes.cause[rows[first]]
        groups = [] if self.groups is None else [self.groups[rows[first]].astype(str)]
        shuffle = np.random.default_rng(seed).permutation(len(first))
        return np.lexsort([shuffle, *groups, cause, cause != EVENT]).argsort()[person]


def informative(features: pd.DataFrame) -> pd.DataFrame:
    """The columns that differ between people, if only in being missing, sorted by name."""
    values = features.to_numpy(np.float32)
    same = ((values == values[:1]) | (np.isnan(values) & np.isnan(values[:1]))).all(0)
    return features[sorted(features.columns[~same])]
