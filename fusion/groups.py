"""Trajectory groups by DTW k-means. They are made from the future, so they are a target and never an input."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from cogfuse.core.cohort import Cohort
from cogfuse.core.errors import InputError, some
from cogfuse.core.schema import Schema, Variable
from cogfuse.core.settings import Settings
from cogfuse.fusion.slopes import SHRINKAGE

PREFERRED_MEASURES = ("cdrsb", "mmse")
GRID_POINTS = 7


class GroupSettings(Settings):
    measure: str | None
    count: int = Field(ge=2)
    on_common_grid: bool
    warping_steps: NonNegativeInt | None
    starts: PositiveInt
    iterations: PositiveInt
    most_people: PositiveInt | None


@dataclass(frozen=True)
class TrajectoryGroups:
    """Centres in order from the most stable to the most severe."""

    settings: GroupSettings
    variable: Variable
    grid: np.ndarray | None  # months since a person's first value
    centres: np.ndarray

    @classmethod
    def fit(cls, cohort: Cohort, schema: Schema, settings: GroupSettings, seed: int) -> "TrajectoryGroups":
        variable = _measure(schema, settings.measure)
        records = _records(cohort, variable)
        if not records:
            raise InputError(f"Nobody in {cohort.name} has two values of {variable.name}. Set another groups.measure.")
        window = np.median([months[-1] for months, _ in records.values()])
        grid = np.linspace(0, window, GRID_POINTS) if settings.on_common_grid else None
        series = _series(records, variable, grid)
        series = series[np.random.default_rng(seed).permutation(len(series))[: settings.most_people]]
        kmeans = _tslearn("clustering").TimeSeriesKMeans(
            min(settings.count, len(np.unique(np.nan_to_num(series), axis=0))),
            metric="dtw",
            metric_params=_warping(settings),
            n_init=settings.starts,
            max_iter=settings.iterations,
            max_iter_barycenter=settings.iterations,
            random_state=seed,
        )
        centres = kmeans.fit(series).cluster_centers_
        return cls(settings, variable, grid, centres[np.argsort(centres.mean(axis=(1, 2)), kind="stable")])

    def assign(self, cohort: Cohort) -> dict[str, int]:
        """The nearest centre for each person who has two values of the measure."""
        records = _records(cohort, self.variable)
        distances = _tslearn("metrics").cdist_dtw(
            _series(records, self.variable, self.grid), self.centres, **_warping(self.settings)
        )
        return dict(zip(records, distances.argmin(axis=1).tolist(), strict=True))


Records = dict[str, tuple[np.ndarray, np.ndarray]]


def _tslearn(module: str) -> Any:
    """Loaded late, as it takes seconds and only training needs it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="h5py not installed")
        return import_module(f"tslearn.{module}")


def _measure(schema: Schema, asked: str | None) -> Variable:
    if asked and asked not in schema.series:
        raise InputError(f"groups.measure is '{asked}', but the cohort has only {some(schema.series, 30)}.")
    choices = [asked, *PREFERRED_MEASURES, *schema.measures, *schema.targets]
    return next(schema.variables[name] for name in choices if name in schema.variables)


def _records(cohort: Cohort, variable: Variable) -> Records:
    """Months since the first value, and the values, of everyone who has two."""
    known: pd.DataFrame = cohort.numeric().dropna(subset=variable.name)
    return {
        subject: ((rows["month"] - rows["month"].iloc[0]).to_numpy(), rows[variable.name].to_numpy())
        for subject, rows in known.groupby("subject")
        if len(rows) > 1
    }


def _series(records: Records, variable: Variable, grid: np.ndarray | None) -> np.ndarray:
    """In standard deviations, higher being worse. Without a grid they are the bare visits, whose times DTW ignores."""
    series = [values if grid is None else _change_on(grid, months, values) for months, values in records.values()]
    return _tslearn("utils").to_time_series_dataset(series) / variable.std * variable.direction


def _change_on(grid: np.ndarray, months: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The change since the start at each grid month; past the last visit it goes on at the person's own slope."""
    centred = months - months.mean()
    slope = centred @ values / (centred @ centred + SHRINKAGE)
    start = values.mean() - slope * months.mean()
    return np.interp(grid, months, values) + slope * (grid - months[-1]).clip(min=0) - start


def _warping(settings: GroupSettings) -> dict[str, object]:
    if settings.warping_steps is None:
        return {}
    return {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": settings.warping_steps}
