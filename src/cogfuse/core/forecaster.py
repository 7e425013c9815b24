"""The contract that every forecasting model keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt

from cogfuse.core.cohort import Cohort
from cogfuse.core.errors import InputError, some
from cogfuse.core.features import DIAGNOSES, PROBABILITIES
from cogfuse.core.roster import Roster
from cogfuse.core.schema import Schema
from cogfuse.core.settings import Settings


class ForecasterSettings(Settings):
    seed: NonNegativeInt
    targets: list[str] | None


@dataclass(frozen=True)
class Prediction:
    """One row a query: `measures` in their own units and `probabilities`, in the order of the schema."""

    measures: np.ndarray
    probabilities: np.ndarray


AnySettings = TypeVar("AnySettings", bound=ForecasterSettings)


class Forecaster(ABC, Generic[AnySettings]):
    """A model writes `fit`, `predict`, `write` and `read`. Callers use `forecast`."""

    settings_type: ClassVar[type[ForecasterSettings]]
    holds_training_rows: ClassVar[bool] = False  # so it cannot be exported

    def __init__(self, settings: AnySettings, schema: Schema) -> None:
        self.settings = settings
        self.schema = schema
        # Filled by a model that has seen more than its cohort's visits, through an encoder or scans.
        self.also_seen = Roster()
        self.also_simulated = False

    def use_encoder(self, folder: Path) -> None:
        """Before `fit`, give a model that uses scans a pretrained encoder."""
        raise InputError("This model does not use scans, so it takes no encoder.")

    @abstractmethod
    def fit(self, cohort: Cohort, checkpoints: Path | None = None) -> None:
        """Learn from `cohort`, keeping under `checkpoints` whatever lets a killed run go on."""

    @abstractmethod
    def predict(self, history: Cohort, at: pd.DataFrame) -> Prediction:
        """Answer each `subject, month` of `at`. Every month lies after that person's history."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Save what was learned, without pickle. The manifest holds the settings and the schema."""

    @abstractmethod
    def read(self, folder: Path) -> None:
        """Load what `write` saved."""

    def forecast(self, history: Cohort, at: pd.DataFrame) -> pd.DataFrame:
        """The forecast table for the `subject, month` rows of `at`. Nothing else in `at` reaches the model."""
        at = at[["subject", "month"]].reset_index(drop=True)
        last_months = history.last_months
        months_ahead = at["month"] - at["subject"].map(last_months)
        if not (months_ahead > 0).all():
            people = at["subject"][~(months_ahead > 0)].unique()
            raise InputError(
                f"A forecast needs a history that ends before the month asked for, which {some(people)} lack."
            )
        # A scan filed under a visit may have been taken after it, and cannot inform an earlier month.
        early = at["month"] < at["subject"].map(history.scan_months.groupby(history.visits["subject"]).max())
        parts = [(history, at[~early])] + ([(history.until(last_months), at[early])] if early.any() else [])
        answers = [self._answers(known.select(asked["subject"]), asked) for known, asked in parts if len(asked)]
        return at.assign(months_ahead=months_ahead.round(6)).join(pd.concat(answers))

    def _answers(self, history: Cohort, at: pd.DataFrame) -> pd.DataFrame:
        prediction = self.predict(history, at.reset_index(drop=True))
        answers = pd.DataFrame(index=at.index)
        if self.schema.classes:
            seen = dict(zip(self.schema.classes, prediction.probabilities.T.astype(float), strict=True))
            for column, name in zip(PROBABILITIES, DIAGNOSES, strict=True):
                answers[column] = seen.get(name, 0.0)
        for name, values in zip(self.schema.measures, prediction.measures.T.astype(float), strict=True):
            variable = self.schema.variables[name]
            answers[name] = pd.Series(values, at.index).clip(variable.low, variable.high)
        return answers
