from dataclasses import replace

import numpy as np
import pytest

import cogfuse
from cogfuse.core.cohorts.features import Feature
from cogfuse.core.models.schema import Schema
from cogfuse.evaluation.shift import compare_with_training


def cohort(seed, people=150, **facts):
    simulated = cogfuse.simulate(people=people, seed=seed)
    weight = np.random.default_rng(seed).normal(75, 10, len(simulated.visits))
    declared = {"weight": Feature("weight", "body", "weight")}
    return replace(simulated, visits=simulated.visits.assign(weight=weight), declared=declared, **facts)


def scaled(base, name, factor):
    return replace(base, visits=base.visits.assign(**{name: base.visits[name] * factor}))


SCHEMA = Schema.fit(cohort(0, freesurfer=("6.0",)))


def test_a_like_cohort_draws_no_remark():
    assert compare_with_training(SCHEMA, cohort(1, freesurfer=("6.0",))).remarks == []


def test_one_stray_value_is_not_taken_for_a_shifted_site():
    new = cohort(1, freesurfer=("6.0",))
    stray = scaled(new, "weight", np.where(new.visits.index == 0, 1000, 1))
    assert compare_with_training(SCHEMA, stray).remarks == []


def test_absent_shifted_and_differently_measured_features_are_reported():
    new = scaled(cohort(1, freesurfer=("7.4.1",)).without(["pet"]), "weight", 1.2)
    absent, shifted, version = compare_with_training(SCHEMA, new).remarks
    assert absent.endswith(": av45, fdg, centiloid.")
    assert shifted.endswith(": weight (+1.5).")
    assert "FreeSurfer 7.4.1" in version


@pytest.mark.parametrize(
    ("name", "factor", "people"),
    [("weight", 1000, 1), ("weight", 0.001, 1), ("tau", 10, 50), ("abeta", 0.05, 50), ("mmse", 1 / 30, 50)],
)
def test_values_in_another_unit_are_refused(name, factor, people):
    with pytest.raises(cogfuse.InputError, match=f"'{name}' has a median .* another unit"):
        compare_with_training(SCHEMA, scaled(cohort(1, people), name, factor))


def test_a_very_ill_ward_is_shifted_and_not_refused():
    ward = cohort(1, 20)
    ward = replace(ward, visits=ward.visits.assign(mmse=1.0, faq=30.0, cdrsb=18.0))
    assert "mmse (-" in compare_with_training(SCHEMA, ward).remarks[-1]
