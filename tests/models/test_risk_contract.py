"""The contract of `test_contract.py`, for the registered model that gives risks in place of forecasts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cogfuse
from cogfuse.core.cohorts.files import cohort_from_table
from tests.models.test_contract import no_network  # noqa: F401

RISKS = ["risk_12", "risk_36", "risk_60"]


@pytest.fixture(scope="module")
def training():
    return cogfuse.simulate(people=100)


@pytest.fixture(scope="module")
def unseen():
    return cogfuse.simulate(people=20, seed=5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("survival") / "model"


@pytest.fixture(scope="module")
def model(training, folder):
    return cogfuse.survival(training, folder, config="tiny", overrides=["ladder=[]"])


def risks(model, people):
    return cogfuse.risk(model, people, allow_simulated=True).set_index("subject")[["log_hazard", *RISKS]]


def shuffled(cohort):
    """It keeps its study, by which its sites are told from another study's."""
    table = cohort.visits.sample(frac=1, random_state=0).iloc[:, ::-1]
    return cohort_from_table(table, cohort.name, study=cohort.study)


def test_nothing_after_baseline_matters(model, unseen):
    visits = unseen.visits.assign(death_month=200.0)
    visits.loc[visits["month"] > 0, ["mmse", "dx", "education"]] = [3.0, "DEM", 4.0]
    pd.testing.assert_frame_equal(risks(model, replace(unseen, visits=visits)), risks(model, unseen.until(0)))


def test_other_people_and_file_order_do_not_matter(model, unseen):
    together = risks(model, unseen)
    pd.testing.assert_frame_equal(risks(model, unseen.select(together.index[:1])), together[:1])
    pd.testing.assert_frame_equal(risks(model, shuffled(unseen)), together)


@pytest.mark.parametrize(
    "absent", [["cognition"], ["diagnosis"], ["mri", "pet", "csf"], ["static", "age"]], ids="+".join
)
def test_any_modality_may_be_absent(model, unseen, absent):
    found = risks(model, unseen.without(absent))[RISKS].to_numpy()
    assert ((found >= 0) & (found <= 1)).all()
    assert (np.diff(found) >= 0).all()


def test_saving_and_exporting_change_nothing(model, folder, unseen, tmp_path):
    copy = cogfuse.export(cogfuse.load(folder), tmp_path / "copy")
    assert not list(copy.rglob("people.json"))
    assert (copy / "report.html").read_bytes() == (folder / "report.html").read_bytes()
    for saved in (folder, copy):
        pd.testing.assert_frame_equal(risks(saved, unseen), risks(model, unseen))


def test_the_same_seed_gives_the_same_model_from_a_shuffled_file(model, training, unseen):
    again = cogfuse.survival(shuffled(training), config="tiny", overrides=["ladder=[]"])
    pd.testing.assert_frame_equal(risks(again, unseen), risks(model, unseen))


def test_people_who_were_trained_on_are_marked(model, training, unseen):
    assert cogfuse.risk(model, training)["trained_on"].mean() > 0.9
    assert not cogfuse.risk(model, unseen)["trained_on"].any()
