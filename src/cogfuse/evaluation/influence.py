"""How far each feature moves a person's forecast."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import SCAN
from cogfuse.core.models.protocol import Forecasts
from cogfuse.core.models.schema import Schema

INFLUENCE_MONTHS = 36
MOST_FEATURES = 60  # each takes a forecast, so a wider model is explained by modality
PEOPLE_AT_ONCE = 50


def feature_influence(model: Forecasts, history: Cohort, months: int) -> pd.DataFrame:
    """By subject and `feature`: the forecast `months` ahead, minus that made without the feature."""
    starts = range(0, len(history.people), PEOPLE_AT_ONCE)
    portions = (history.select(history.people[start : start + PEOPLE_AT_ONCE]) for start in starts)
    return pd.concat([_influence(model, portion, months) for portion in portions], ignore_index=True)


def _influence(model: Forecasts, history: Cohort, months: int) -> pd.DataFrame:
    """Each person's histories are forecast together as if they were different people's, since each call is slow."""
    parts = {part: people for part, people in _holders(model.schema, history).items() if people}
    histories = {"": history} | {part: history.select(people).without(part) for part, people in parts.items()}
    visits = pd.concat([own.visits for own in histories.values()], ignore_index=True)
    features = pd.Series(np.repeat(list(histories), [len(own.visits) for own in histories.values()]), name="feature")
    numbers, keys = pd.MultiIndex.from_arrays([visits["subject"], features]).factorize()
    stacked = replace(history, visits=visits.assign(subject=[f"{number:06}" for number in numbers]))
    table = model.forecast(stacked, (stacked.last_months + months).reset_index())
    shown = table.columns.intersection(["risk_dem", "p_dem"] * ("DEM" in model.schema.classes))[-1:]
    table = table[[*shown, *model.schema.measures]].set_axis(keys.set_names(["subject", "feature"]))
    whole, without = table.xs("", level="feature"), table.drop("", level="feature")
    return (whole.reindex(without.index, level="subject") - without).dropna(how="all").reset_index()


def _holders(schema: Schema, history: Cohort) -> dict[str, set[str]]:
    """The people who have each feature or modality."""
    table, holders = schema.table(history), defaultdict(set)
    for name, variable in schema.variables.items():
        if name != "icv":  # without it, every volume would go too
            part = variable.column if len(schema.variables) <= MOST_FEATURES else variable.modality
            holders[part].update(table["subject"][table[name].notna()])
    return holders | {SCAN: set(history.scans["subject"]) if schema.uses_scans else set()}
