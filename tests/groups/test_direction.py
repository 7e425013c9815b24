"""Which way a declared measure worsens, where the cohort does not say."""

import numpy as np
import pandas as pd
import pytest

import cogfuse
from cogfuse.core.cohorts.files import write_cohort
from cogfuse.core.models.schema import Schema

TIMED = {"seconds": {"modality": "cognition"}}


def timed(people, seed=0):
    """A timed test, on which the ill are slower."""
    visits = cogfuse.simulate(people=people, seed=seed).visits.dropna(subset="mmse")
    noise = np.random.default_rng(seed).normal(0, 3, len(visits))
    table = visits[["subject", "month", "age", "dx"]].assign(seconds=300 - 8 * visits["mmse"] + noise)
    return cogfuse.read_cohort(table.assign(subject=f"{seed}-" + table["subject"]), TIMED)


def test_the_severe_group_of_a_timed_test_slows_down():
    groups = cogfuse.trajectories(timed(60), measure="seconds", config="tiny", overrides={"groups.count": 2})
    slopes = groups.groupby("group")["slope_a_year"].median()
    assert slopes["severe"] > slopes["stable"]


def test_a_trial_of_a_timed_test_can_be_sized():
    model = cogfuse.train(timed(60), model="mixed", overrides={"targets": ["seconds"], "calibration.people": 0})
    assert cogfuse.trial(model, timed(150, seed=1), endpoint="seconds", months=24)["people"].notna().all()


@pytest.mark.parametrize("sign", [1, -1])
def test_illness_outweighs_practice_and_time_decides_without_it(sign):
    person, year = np.repeat(np.arange(40), 2), np.tile([0, 1], 40)
    ill = person % 2
    visits = pd.DataFrame({"subject": person, "month": 12 * year, "seconds": sign * (50 * ill - year)})
    diagnosed = visits.assign(dx=np.where(ill, "DEM", "CN"))
    rises = [Schema.fit(cogfuse.read_cohort(own, TIMED)).variables["seconds"].rises for own in (diagnosed, visits)]
    assert rises == [sign > 0, sign < 0]


def test_a_stated_direction_is_saved_and_believed(tmp_path):
    stated = {"seconds": {"modality": "cognition", "rises": False}}
    write_cohort(cogfuse.read_cohort(timed(40).visits, stated), tmp_path)
    assert Schema.fit(cogfuse.read_cohort(tmp_path)).variables["seconds"].rises is False
