"""What a scan says of each target's speed of change, as columns of the visits that any model can learn from."""

from dataclasses import replace

import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import SCAN, Feature
from cogfuse.core.models.schema import Schema


def reading_of(target: str) -> str:
    return f"the scan's reading of {target}"


def schema_with_readings(schema: Schema) -> Schema:
    return schema.model_copy(update={"variables": schema.variables | _features(schema.targets)})


def with_readings(cohort: Cohort, readings: pd.DataFrame) -> Cohort:
    """`readings` are in standard deviations, by row of the visits and by target."""
    visits = cohort.visits.join(readings.rename(columns=reading_of))
    return replace(cohort, visits=visits, declared=cohort.declared | _features(list(readings)))


def _features(targets: list[str]) -> dict[str, Feature]:
    return {name: Feature(name, SCAN, rises=False, group=SCAN) for name in map(reading_of, targets)}
