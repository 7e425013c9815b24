"""How long each person is known to have lived, with the living and the dead followed alike.

A registry reports deaths long after people's last visits, and says nothing of the others. Were those taken as unknown
after their last visit, only the dead would be followed further, and the risk of death would be far too high.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.clock import DAYS_A_MONTH
from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.errors import InputError, some

# Months by which a death may precede a visit, since many studies record it to the year.
DEATH_DATE_SLACK = 12
LATE_SHARE = 0.1  # of the deaths. When more come over two gaps between visits after the last one, they were traced


class Lifetimes(NamedTuple):
    """By subject. `assumption` says what stands in for `alive_month`, where something has to."""

    alive_until: pd.Series
    died: pd.Series  # at `alive_until`
    assumption: str | None = None


def death_months(cohort: Cohort, last_seen: pd.Series) -> pd.Series:
    recorded = cohort.visits.reindex(columns=["subject", "death_month"]).groupby("subject")["death_month"]
    death = recorded.max()
    if (wrong := (recorded.min() < death) | (death < last_seen - DEATH_DATE_SLACK)).any():
        raise InputError(
            f"{cohort.name}: 'death_month' of {some(death.index[wrong])} has two values or lies before a later visit. "
            "Give it once, in months since the person's first visit."
        )
    return death


def lifetimes(cohort: Cohort) -> Lifetimes:
    """Where deaths were traced and most of the living have no `alive_month`, there are two ways to follow both alike.

    Taking the living as alive until the latest death errs low if some deaths are unknown. Stopping soon after each last
    visit errs low if the frail drop out. So the one that gives the higher rate of death is taken.
    """
    visits, last = cohort.visits, cohort.last_months
    death = death_months(cohort, last)
    alive = visits.reindex(columns=["subject", "alive_month"]).groupby("subject")["alive_month"].max()
    recorded = Lifetimes(np.fmax(death.fillna(alive), last), death.notna())
    gap = visits.groupby("subject")["month"].diff().quantile(0.9)
    if not (((death - last).dropna() > 2 * gap).mean() > LATE_SHARE and alive[death.isna()].isna().mean() > 0.5):
        return recorded
    first = visits.groupby("subject")["month"].min()
    entry = _calendar_of_month_0(cohort).fillna(-first)
    closing = (entry + death).max() - entry
    traced = Lifetimes(
        recorded.alive_until.mask(death.isna() & alive.isna(), np.maximum(closing, last)),
        recorded.died,
        "they count as alive until the latest recorded death",
    )
    end = last + gap
    curtailed = Lifetimes(
        np.minimum(traced.alive_until, end),
        death <= end,
        f"the living and the dead alike are followed for only {gap:.0f} months after their last visit",
    )
    return max(traced, curtailed, key=lambda own: own.died.sum() / (own.alive_until - first).sum())


def unmatched_deaths(cohort: Cohort) -> list[str]:
    """A caution, where `lifetimes` had to assume how long the living were followed."""
    if not (assumption := lifetimes(cohort).assumption):
        return []
    return [
        f"{cohort.name} records many deaths long after the last visit, but not how long the others lived, so "
        f"{assumption}. For exact risks of death give 'alive_month', when each was last known to be alive."
    ]


def _calendar_of_month_0(cohort: Cohort) -> pd.Series:
    """In months, by subject. Unless every person has a date, it is empty for all."""
    table = cohort.visits.reindex(columns=["subject", "month", "visit_date"])
    days = (pd.to_datetime(table["visit_date"], format="ISO8601") - pd.Timestamp(0)).dt.days
    entry = (days / DAYS_A_MONTH - table["month"]).groupby(table["subject"]).first()
    return entry if entry.notna().all() else entry * np.nan
