"""The paper's protocol: the first half of a person's visits is the history, and the rest is forecast."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.models.schema import Schema

HORIZON_MONTHS = 120


class Forecasts(Protocol):
    """A forecaster, with or without its calibration."""

    @property
    def schema(self) -> Schema: ...

    def forecast(self, history: Cohort, at: pd.DataFrame) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Split:
    """A model is given `history` alone. `truth` is the later visits as numbers, with `months_ahead`."""

    history: Cohort
    truth: pd.DataFrame

    def scorable(self, targets: list[str]) -> list[str]:
        return [name for name in targets if name in self.truth and self.truth[name].notna().any()]

    def select(self, people: list[str]) -> "Split":
        return Split(self.history.select(people), self.truth[self.truth["subject"].isin(people)])

    def with_history(self, history: Cohort) -> "Split":
        """The same later visits, to be forecast from another history."""
        truth = self.truth[self.truth["subject"].isin(history.people)]
        return Split(history, truth.assign(months_ahead=truth["month"] - truth["subject"].map(history.last_months)))


def halve(cohort: Cohort) -> Split:
    """Of m visits the first floor(m / 2) are the history; those of the rest within the horizon are the truth."""
    by_person = cohort.visits.groupby("subject")["month"]
    is_history = by_person.cumcount() < by_person.transform("size") // 2
    history = cohort.rows(is_history)
    history = replace(history, visits=history.visits.drop(columns="death_month", errors="ignore"))
    split = Split(history, cohort.numeric()[~is_history]).with_history(history)
    return Split(history, split.truth[split.truth["months_ahead"] <= HORIZON_MONTHS])


def forecast_beside_truth(forecaster: Forecasts, split: Split) -> pd.DataFrame:
    """One row a later visit: each target's truth, and the nearest monthly forecast (`p_*`, `<measure>_forecast`)."""
    schema = forecaster.schema
    rows = split.truth.reindex(columns=["subject", "month", "months_ahead", *schema.targets])
    rows = rows.dropna(subset=schema.targets, how="all").reset_index(drop=True)
    nearest = np.ceil(rows["months_ahead"] - 0.5).clip(lower=1)
    at = rows[["subject"]].assign(month=rows["subject"].map(split.history.last_months) + nearest)
    forecast = forecaster.forecast(split.history, at).drop(columns=["subject", "month", "months_ahead"])
    return rows.join(forecast.rename(columns={name: f"{name}_forecast" for name in schema.measures}))
