"""What was known of each person before their course began to show."""

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort

ALL_FEATURES = "All tabular"
# By modality, in the paper's order. Any other is a set under its own name, but diagnosis counts only among all.
SET_NAMES = {
    "cognition": "Cognitive scores",
    "csf": "CSF markers",
    "pet": "PET measures",
    "age": "Risk factors",
    "static": "Risk factors",
    "mri": "Brain volumetrics",
}


def at_baseline(cohort: Cohort, measure: str, months: float) -> Cohort:
    """The first `months` of each person, stopping short of the measure's second value."""
    table = cohort.numeric()
    known = table[table[measure].notna()]
    second = known[known["subject"].duplicated()].groupby("subject")["month"].min()
    limits = table.groupby("subject")["month"].min() + months
    return cohort.until(np.fmin(limits, np.nextafter(second, -np.inf).reindex(limits.index)))


def first_values(baseline: Cohort, measure: str) -> pd.DataFrame:
    """By subject, each feature but the grouped measure."""
    table = baseline.numeric().drop(columns=["month", measure], errors="ignore")
    return table.groupby("subject").first().dropna(axis=1, how="all")


def feature_sets(baseline: Cohort, table: pd.DataFrame) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {name: [] for name in SET_NAMES.values()}
    for feature in baseline.features.values():
        if feature.model_name in table and feature.name != "dx":
            name = SET_NAMES.get(feature.modality, f"Other: {feature.modality}")
            sets.setdefault(name, []).append(feature.model_name)
    sets[ALL_FEATURES] = list(table.columns)
    return {name: columns for name, columns in sets.items() if columns}
