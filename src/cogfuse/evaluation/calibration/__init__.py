"""What is done to a model's raw forecast: its level at a site, its probabilities and its intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import DIAGNOSES, PROBABILITIES
from cogfuse.core.group_sizes import FEWEST_HELD_OUT
from cogfuse.core.models.backtest import AS_RECORDED, covariates, person_weights
from cogfuse.core.models.manifest import as_saved, read_record
from cogfuse.core.models.schema import Schema
from cogfuse.core.outputs import write_json
from cogfuse.evaluation.calibration.inputs import MeasureRows
from cogfuse.evaluation.calibration.intervals import Intervals
from cogfuse.evaluation.calibration.level import Level
from cogfuse.evaluation.calibration.probabilities import TemperatureScaling

CALIBRATION_FILE = "calibration.json"


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """A few numbers a target, learned from the rows of `backtest.backtest`. The empty one changes nothing."""

    levels: dict[str, Level] = {}
    intervals: dict[str, Intervals] = {}
    scaling: TemperatureScaling | None = None

    @classmethod
    def fit(cls, rows: pd.DataFrame, schema: Schema, probabilities: bool) -> "Calibration":
        start = cls()
        intervals = {name: Intervals.fit(known) for name, known in start._known_measures(rows, schema).items()}
        # Copies with inputs hidden tend to be covered more often than need be, at the cost of people as recorded.
        recorded = rows[rows["variant"].isin(AS_RECORDED)] if "variant" in rows else rows
        for name, known in start._known_measures(recorded, schema).items():
            intervals[name] = intervals[name].conformal(known, trust=1)
        return cls(intervals=intervals, scaling=start._scaling(rows, schema) if probabilities else None)

    def at_site(self, rows: pd.DataFrame, schema: Schema, probabilities: bool = True) -> "Calibration":
        """This calibration moved towards a local sample, the further the more people it has."""
        levels, intervals = dict(self.levels), dict(self.intervals)
        for name, known in self._known_measures(rows, schema).items():
            levels[name] = self.levels.get(name, Level()).moved_to(known)
            known = levels[name].applied(known)
            intervals[name] = self.intervals[name].rescaled_to(known) if name in intervals else Intervals.fit(known)
        return self.model_copy(
            update={
                "levels": levels,
                "intervals": intervals,
                "scaling": self._scaling(rows, schema) if probabilities else None,
            }
        )

    def apply(self, forecast: pd.DataFrame, schema: Schema, history: Cohort) -> pd.DataFrame:
        rows = forecast.rename(columns={name: f"{name}_forecast" for name in schema.measures})
        rows = rows.join(covariates(schema, history, forecast["subject"]))
        result = forecast.drop(columns=schema.measures)
        if self.scaling:
            result[_class_columns(schema)] = self.scaling.applied(forecast[_class_columns(schema)].to_numpy())
        for name in schema.measures:
            variable = schema.variables[name]
            measure = self.levels.get(name, Level()).applied(MeasureRows.of(rows, variable))
            limits = self.intervals[name].limits(measure) if name in self.intervals else {}
            result[name] = forecast[name] if name not in self.levels else measure.in_units(measure.forecast)
            for suffix, values in limits.items():
                result[f"{name}_{suffix}"] = measure.in_units(values)
        return result

    def write(self, folder: Path) -> None:
        write_json(self.model_dump(mode="json"), folder / CALIBRATION_FILE)

    @classmethod
    def read(cls, folder: Path) -> "Calibration":
        saved = read_record(dict, folder / CALIBRATION_FILE)
        saved.pop("uses_scans", None)  # older files repeat what the schema says
        return as_saved(cls, saved, folder / CALIBRATION_FILE)

    def _known_measures(self, rows: pd.DataFrame, schema: Schema) -> dict[str, MeasureRows]:
        known = {name: rows.dropna(subset=name) for name in schema.measures}
        return {
            name: MeasureRows.of(part, schema.variables[name])
            for name, part in known.items()
            if part["subject"].nunique() >= FEWEST_HELD_OUT
        }

    def _scaling(self, rows: pd.DataFrame, schema: Schema) -> TemperatureScaling | None:
        labels = schema.class_labels(rows)
        known = rows[labels >= 0]
        if len(schema.classes) < 2 or known["subject"].nunique() < FEWEST_HELD_OUT:
            return self.scaling
        start = self.scaling or TemperatureScaling(sharpness=1, shifts=np.zeros(len(schema.classes)).tolist())
        return start.moved_to(known[_class_columns(schema)].to_numpy(), labels[labels >= 0], person_weights(known))


def _class_columns(schema: Schema) -> list[str]:
    return [PROBABILITIES[DIAGNOSES.index(name)] for name in schema.classes]
