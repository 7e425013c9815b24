"""Cohorts and models for the baselines' tests."""

from pathlib import Path

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.files import cohort_from_table
from cogfuse.core.settings import resolve_settings
from cogfuse.registry import new_forecaster

REFERENCE = Path(__file__).parents[1] / "reference"
LEARNERS = ["mixed", "l2c-xgb", "l2c-fnn", "l2c-mice", "minimal-rnn", "ad-map"]


def declining_table(people=60, seed=0):
    """Five yearly visits. MMSE falls at a personal rate that FAQ shows from the first visit on."""
    rng = np.random.default_rng(seed)
    person, year = np.divmod(np.arange(people * 5), 5)
    rate = rng.uniform(0, 3, people)[person]
    mmse = (28 - rate * year + rng.normal(0, 0.4, len(person))).clip(0, 30)
    return pd.DataFrame(
        {
            "subject": [f"s{seed}-{number:03}" for number in person],
            "month": 12.0 * year,
            "age": rng.uniform(68, 72, people)[person] + year,
            "sex": rng.choice(["female", "male"], people)[person],
            "dx": np.select([mmse > 26, mmse > 22], ["CN", "MCI"], "DEM"),
            "mmse": mmse,
            "faq": (1 + rate * (3 + year) + rng.normal(0, 0.3, len(person))).clip(0, 30),
        }
    )


def as_cohort(table, **facts):
    return cohort_from_table(table, "made-up", **facts)


def unfitted(name, cohort, config="tiny", overrides=()):
    return new_forecaster(name, resolve_settings(f"models/{name}", config, overrides), cohort)


def fitted(name, cohort, config="tiny", overrides=()):
    model = unfitted(name, cohort, config, overrides)
    model.fit(cohort)
    return model


def reloaded(model, folder):
    folder.mkdir(exist_ok=True)
    model.write(folder)
    copy = type(model)(model.settings, model.schema)
    copy.read(folder)
    return copy


def later_visits(model, cohort, origin=12):
    """The forecast of every visit after month `origin`, and those visits."""
    later = cohort.visits[cohort.visits["month"] > origin].reset_index(drop=True)
    return model.forecast(cohort.until(origin), later), later
