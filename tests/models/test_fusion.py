from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

import cogfuse
from cogfuse.core.features import SCAN
from cogfuse.core.schema import Schema
from cogfuse.core.settings import load_settings
from cogfuse.fusion.groups import GroupSettings, TrajectoryGroups
from cogfuse.workflows.inputs import OpenedModel


@pytest.fixture(scope="module")
def encoder(scanned_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder") / "encoder"
    cogfuse.pretrain_vit(scanned_cohort.select(["1", "2", "3", "4"]), folder, config="tiny")
    return folder


@pytest.fixture(scope="module")
def folder(scanned_cohort, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fusion") / "model"
    training = scanned_cohort.select(set(scanned_cohort.people) - {"1", "6"})
    cogfuse.train(training, folder, encoder=encoder, config="tiny")
    return folder


def with_scans(cohort, scans):
    return replace(cohort, visits=cohort.visits.assign(scan=scans))


def test_the_forecast_depends_on_the_scan_and_only_through_its_tokens(folder, scanned_cohort):
    model, history = OpenedModel.of(folder).load(), scanned_cohort.select(["6"]).until(0)
    other = with_scans(history, scanned_cohort.scans["scan"][0])

    def mmse(cohort):
        return cogfuse.forecast(model, cohort, months=24)["mmse"]

    assert (mmse(history) - mmse(other)).abs().max() > 1e-4
    assert (mmse(history) - mmse(history.without([SCAN]))).abs().max() > 1e-4
    with torch.no_grad():
        model.forecaster.network.embed_extra[0].weight[:, :-1] = 0  # the token no longer sees the embedding
    pd.testing.assert_series_equal(mmse(history), mmse(other))


def test_every_scan_is_a_token_with_its_own_date(folder, scanned_cohort):
    model, history = OpenedModel.of(folder).load(), scanned_cohort.select(["6"])
    first, second = history.scans["scan"]
    both, swapped, one = (
        cogfuse.forecast(model, with_scans(history, history.visits["scan"].map(scans)), months=3)["hippocampus_icv"]
        for scans in ({first: first, second: second}, {first: second, second: first}, {second: second})
    )
    assert not both.equals(swapped)
    assert not both.equals(one)


def test_the_trajectory_group_is_a_target(scanned_cohort, encoder):
    weights = [
        cogfuse.train(scanned_cohort, encoder=encoder, config="tiny", overrides={"group_weight": weight})
        .forecaster.network.head[-1]
        .weight[-4:]
        for weight in (0, 1)
    ]
    assert (weights[0] - weights[1]).abs().max() > 1e-3


def test_evaluate_refuses_people_whom_only_the_encoder_has_seen(folder, scanned_cohort):
    assert cogfuse.evaluate(folder, scanned_cohort.select(["6"]))["cohorts"][scanned_cohort.name]["people"] == 1
    with pytest.raises(cogfuse.InputError, match=r"trained on \(1\)"):
        cogfuse.evaluate(folder, scanned_cohort.select(["1", "6"]))


def test_evaluate_knows_a_scan_under_another_name(folder, scanned_cohort):
    person = scanned_cohort.select(["2"])
    renamed = replace(person, visits=person.visits.assign(subject="stranger"), study="another")
    with pytest.raises(cogfuse.InputError, match=r"trained on \(stranger\)"):
        cogfuse.evaluate(folder, renamed)


def test_a_simulated_encoder_stamps_the_model(scanned_cohort, encoder):
    assert cogfuse.train(replace(scanned_cohort, simulated=False), encoder=encoder, config="tiny").manifest.simulated


def test_an_unreadable_scan_stops_training_unless_it_is_skipped(scanned_cohort, encoder, tmp_path):
    (tmp_path / "broken.nii.gz").write_text("not an image")
    scans = scanned_cohort.visits["scan"].replace(scanned_cohort.scans["scan"][0], str(tmp_path / "broken.nii.gz"))
    arguments = {"cohort": with_scans(scanned_cohort, scans), "out": tmp_path / "model", "encoder": encoder}
    with pytest.raises(cogfuse.InputError, match=r"broken\.nii\.gz"):
        cogfuse.train(**arguments, config="tiny")
    assert [path.name for path in tmp_path.iterdir()] == ["broken.nii.gz"]
    assert cogfuse.train(**arguments, config="tiny", skip_bad=True).manifest.model == "fusion"


def declining(records):
    rows = [(name, month, value) for name, visits in records.items() for month, value in visits]
    return cogfuse.read_cohort(pd.DataFrame(rows, columns=["subject", "month", "cdrsb"]))


@pytest.fixture(scope="module")
def four_speeds():
    rng, records = np.random.default_rng(0), {}
    for number in range(80):
        months = np.linspace(0, rng.uniform(36, 96), rng.integers(2, 11))
        values = 0.5 + [0, 0.6, 1.3, 2.1][number % 4] * months / 12 + rng.normal(0, 0.15, len(months))
        records[str(number)] = zip(months, values.clip(0, 18), strict=True)
    cohort = declining(records)
    return cohort, TrajectoryGroups.fit(cohort, Schema.learn(cohort), load_settings(GroupSettings, "groups"), seed=0)


def test_groups_follow_the_speed_of_decline_in_order_of_severity(four_speeds):
    cohort, groups = four_speeds
    assigned = groups.assign(cohort)
    truth = [int(subject) % 4 for subject in assigned]
    assert len(assigned) == 80
    assert adjusted_rand_score(truth, list(assigned.values())) >= 0.9
    assert np.mean(np.array(truth) == list(assigned.values())) >= 0.95


def test_new_people_are_assigned_by_their_true_times(four_speeds):
    newcomers = {
        "long": [(month, 0.5 + 1.3 * month / 12) for month in range(0, 144, 12)],
        "gap": [(0, 0.5), (12, np.nan), (24, np.nan), (72, 4)],
        "quick": zip([0, 12, 24], [0, 1, 4], strict=True),
        "slow": zip(range(0, 96, 12), [0, 0, 0, 1, 1, 1, 4, 4], strict=True),
    }
    assigned = four_speeds[1].assign(declining(newcomers))
    assert (assigned["long"], assigned["gap"]) == (2, 1)
    assert assigned["quick"] > assigned["slow"]


def test_plain_dtw_of_the_paper_cannot_tell_slow_from_quick():
    cohort = declining(
        {
            "quick": zip([0, 12, 24], [0, 1, 4], strict=True),
            "slow": zip(range(0, 96, 12), [0, 0, 0, 1, 1, 1, 4, 4], strict=True),
            "ill": zip([0, 12], [12, 16], strict=True),
            "worse": zip([0, 12], [13, 18], strict=True),
        }
    )
    settings = load_settings(GroupSettings, "groups", "paper", {"count": 2})
    assert TrajectoryGroups.fit(cohort, Schema.learn(cohort), settings, 0).assign(cohort) == {
        "quick": 0, "slow": 0, "ill": 1, "worse": 1,
    }  # fmt: skip
