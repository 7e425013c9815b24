import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cogfuse
from cogfuse.core.cohorts.features import STANDARD_FEATURES


@pytest.fixture(scope="module")
def like_adni():
    return cogfuse.simulate(config="paper")


def test_it_matches_the_papers_table_of_adni(like_adni):
    visits = like_adni.visits
    baseline, people = visits[visits["month"] == 0], visits.groupby("subject")
    assert set(like_adni.features) == set(STANDARD_FEATURES)
    assert len(baseline) == 2114
    assert baseline["age"].agg(["mean", "std"]).tolist() == pytest.approx([73.3, 7.2], abs=0.5)
    assert baseline["mmse"].agg(["mean", "std"]).tolist() == pytest.approx([27.4, 2.6], abs=0.4)
    assert baseline["dx"].value_counts(normalize=True).to_dict() == pytest.approx(
        {"CN": 0.35, "MCI": 0.47, "DEM": 0.18}, abs=0.03
    )
    assert people.size().agg(["mean", "std"]).tolist() == pytest.approx([7.5, 4.5], abs=0.4)
    assert (people["month"].max() / 12).agg(["mean", "std"]).tolist() == pytest.approx([4.5, 3.4], abs=0.4)
    assert visits[["cdrsb", "mmse", "icv", "dx"]].isna().mean().tolist() == pytest.approx(
        [0.286, 0.301, 0.388, 0.302], abs=0.03
    )
    assert people.size().min() == 2


def test_some_people_die_and_none_is_seen_afterwards(like_adni):
    dead = like_adni.visits.dropna(subset="death_month")
    assert dead["subject"].nunique() > 100
    assert (dead["month"] < dead["death_month"]).all()


def test_centiloids_agree_with_florbetapir_and_cover_another_tracer(like_adni):
    visits = like_adni.visits
    florbetapir = visits.dropna(subset="av45")
    assert ((florbetapir["av45"] > 1.11) == (florbetapir["centiloid"] > 20)).mean() > 0.99
    assert 0.1 < visits.dropna(subset="centiloid")["av45"].isna().mean() < 0.3


def test_a_plasma_sample_is_whole_or_missing(like_adni):
    known = like_adni.visits.filter(like="plasma_").notna()
    assert set(known.sum(axis=1)) == {0, 5}


def test_plasma_has_the_published_levels_by_amyloid_status(like_adni):
    both = like_adni.visits.query("month == 0").dropna(subset=["centiloid", "plasma_ptau217"])
    positive = both["centiloid"] > 20
    medians = both.filter(like="plasma_").groupby(positive).median().rename(columns=lambda name: name[7:])
    published = {"abeta_ratio": [0.109, 0.085], "ptau181": [1.73, 3.47], "gfap": [213, 365], "nfl": [18.8, 25.4]}
    for name, levels in published.items():
        assert medians[name].tolist() == pytest.approx(levels, rel=0.15)
    assert medians["ptau217"][False] < 0.22 < 0.34 < medians["ptau217"][True]
    assert 0.88 < roc_auc_score(positive, both["plasma_ptau217"]) < 0.96


def test_the_amyloid_ratio_has_fallen_before_symptoms_and_ptau_goes_on_rising(like_adni):
    medians = like_adni.visits.query("centiloid > 50").groupby("dx").median(numeric_only=True)
    change = medians.loc["DEM"] / medians.loc["CN"]
    assert change["plasma_abeta_ratio"] > 0.9
    assert change["plasma_ptau217"] > 1.8
    assert change["plasma_nfl"] > 1.3


def test_a_seed_gives_the_columns_that_it_gave_in_the_first_release():
    sums = cogfuse.simulate(people=30, seed=2).visits[["mmse", "hippocampus", "av45", "fdg", "ptau"]].sum()
    assert sums.tolist() == pytest.approx([5130.0, 1217218.0, 65.7097, 83.4136, 1015.71])


def test_the_external_site_is_shifted_and_has_no_pet_or_csf(like_adni):
    external = cogfuse.simulate(external=True)
    assert not {"pet", "csf", "plasma"} & {feature.modality for feature in external.features.values()}
    at_home, there = (cohort.visits.query("dx == 'CN'")["mmse"].mean() for cohort in (like_adni, external))
    assert at_home - there > 1


def test_the_seed_decides_the_table_and_scans_change_nothing_in_it(scanned_cohort):
    pd.testing.assert_frame_equal(cogfuse.simulate(config="tiny").visits, scanned_cohort.visits.drop(columns="scan"))
    assert not cogfuse.simulate(config="tiny", seed=1).visits.equals(cogfuse.simulate(config="tiny").visits)
    assert scanned_cohort.simulated
