"""How a new cohort differs from what a model was trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import Feature
from cogfuse.core.errors import InputError, some
from cogfuse.core.models.schema import Schema

SHIFTED_FROM = 0.5  # training standard deviations
STRAY_FROM = 20  # of them from the cohort's median, where one value would move the mean of a hundred people
# Several people this many times too large or small, or anyone a hundred times, can only be in another unit.
UNIT_FACTOR, UNIT_PEOPLE, CERTAIN_FACTOR = 8, 5, 100


@dataclass(frozen=True)
class Shift:
    features: pd.DataFrame  # feature, training_mean, mean, shift, state
    remarks: list[str]


def compare_with_training(schema: Schema, cohort: Cohort) -> Shift:
    """Report what is absent, shifted or differently measured, and refuse values in another unit."""
    table, rows = schema.table(cohort), []
    for name, variable in schema.variables.items():
        values = table[name].dropna()
        people = table["subject"][values.index].nunique()
        refuse_another_unit(cohort.name, variable, values, people)
        values = values[(values - values.quantile(0.5, "lower")).abs() <= STRAY_FROM * variable.std]
        shift = (values.mean() - variable.mean) / variable.std
        # The second bound keeps a few people from passing for a shifted site.
        shifted = abs(shift) > SHIFTED_FROM and abs(shift) * np.sqrt(people) > 3
        state = "absent" if values.empty else "shifted" if shifted else "similar"
        rows.append(
            {"feature": name, "training_mean": variable.mean, "mean": values.mean(), "shift": shift, "state": state}
        )
    features = pd.DataFrame(rows)
    return Shift(features, _remarks(schema, cohort, features))


def refuse_another_unit(source: str, variable: Feature, values: pd.Series, people: int) -> None:
    """`variable` has the training people's mean and standard deviation."""
    if len(values) and _in_another_unit(variable, values, people):
        raise InputError(
            f"{source}: '{variable.name}' has a median of {values.median():.4g}, but the model learned from values "
            f"around {variable.mean:.4g}. That can only be another unit: convert the column, or leave it out."
        )


def _in_another_unit(variable: Feature, values: pd.Series, people: int) -> bool:
    if variable.modality == "cognition" and variable.kind != "nominal" and np.isfinite(variable.high):
        # Within its scale any score is possible, however ill the cohort. Fractions of the top score are not.
        fractions = values.between(0, 1).all() and (values * 6 % 1).between(0.05, 0.95).any()
        return bool(fractions and variable.mean > 3 and people >= UNIT_PEOPLE)
    if variable.name in ("dx", "age") or variable.kind == "nominal":
        return False
    factor = UNIT_FACTOR if people >= UNIT_PEOPLE else CERTAIN_FACTOR
    too_large = values.abs().median() > factor * np.hypot(variable.mean, variable.std)
    too_small = variable.mean > 2 * variable.std and 0 < values.abs().quantile(0.9) < variable.mean / factor
    return bool(too_large or too_small)


def tool_name(recorded: str) -> str:
    """What measured a cohort's volumes. A bare version is FreeSurfer's."""
    return f"FreeSurfer {recorded}" if recorded[:1].isdigit() else recorded


def _remarks(schema: Schema, cohort: Cohort, features: pd.DataFrame) -> list[str]:
    absent, shifted = (features[features["state"] == state] for state in ("absent", "shifted"))
    remarks = []
    if len(absent):
        remarks.append(f"Absent here, though the model was trained with them: {some(absent['feature'], 30)}.")
    if len(shifted):
        shifts = [f"{row.feature} ({row.shift:+.1f})" for row in shifted.itertuples()]
        remarks.append(f"Shifted, in training standard deviations: {some(shifts, 30)}.")
    if schema.freesurfer and set(cohort.freesurfer) - set(schema.freesurfer):
        remarks.append(
            f"Volumes here come from {some(map(tool_name, cohort.freesurfer))} and those in training from "
            f"{some(map(tool_name, schema.freesurfer))}. Tools and versions differ by a few percent, as much as a year "
            "of atrophy."
        )
    return remarks
