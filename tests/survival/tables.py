"""Simulated inputs for the survival tests."""

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.features import Feature
from cogfuse.core.cohorts.files import cohort_from_table
from cogfuse.core.settings import load_settings
from cogfuse.tabular.survival.settings import SurvivalSettings
from cogfuse.workflows.survival import survival


def settings(**changes):
    return load_settings(SurvivalSettings, "survival", "tiny", changes)


def table(people=200, width=4, effect=lambda x: x[:, 0], seed=0):
    """Columns x0, x1... with `months` on a six-month grid, so that times tie, and `event`."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(people, width)).round(2)
    onset = 6 * np.ceil(random.exponential(60, people) / np.exp(effect(x)) / 6)
    last_seen = 6.0 * random.integers(2, 16, people)
    features = pd.DataFrame(x).add_prefix("x")
    return features.assign(months=np.minimum(onset, last_seen), event=(onset <= last_seen).astype(int))


def fitted(source, out=None, overrides=(), config="tiny", **options):
    return survival(source, out, time="months", event="event", config=config, overrides=overrides, **options)


def cohort(people=150, seed=0, prefix="person-", **facts):
    """Two visits each. `memory` (cognition) and `atrophy` (mri) carry the risk."""
    rows = table(people, 3, lambda x: x[:, 0] + 0.7 * x[:, 1], seed)
    subjects = [f"{prefix}{number:03}" for number in range(people)]
    start = np.where(rows["x2"] > 0, "MCI", "CN")
    first = {"month": 0, "dx": start, "memory": rows["x0"], "atrophy": rows["x1"], "age": (70 + 5 * rows["x2"])}
    last = {"month": rows["months"], "dx": np.where(rows["event"], "DEM", start), "memory": 9.0 * rows["event"]}
    visits = pd.concat([pd.DataFrame({"subject": subjects, **visit}) for visit in (first, last)])
    declared = {"memory": Feature("memory", "cognition", "memory"), "atrophy": Feature("atrophy", "mri", "atrophy")}
    return cohort_from_table(visits, f"cohort-{seed}", declared=declared, **facts)
