"""A change of FreeSurfer's version, of the tool or of the field strength is a change of scanner, and not atrophy."""

import numpy as np
import pandas as pd
import pytest

import cogfuse
from tests.freesurfer.test_freesurfer import write_subject, write_subjects
from tests.studies.downloads import imported, table, write
from tests.studies.test_adni_measures import REGIONS, with_table
from tests.studies.test_oasis3 import FILES


def scanners(cohort):
    return list(cohort.visits.reindex(columns=["scanner"])["scanner"].astype(object).fillna(""))


def test_a_new_version_in_adnimerge_is_not_forecast_as_atrophy(tmp_path):
    rng, person, year = np.random.default_rng(0), np.repeat(np.arange(1, 61), 5), np.tile(np.arange(5), 60)
    newer = year > person % 5
    volumes = (7000 + rng.normal(0, 500, 61)[person] + rng.normal(0, 30, 300)) * np.where(newer, 0.9, 1)
    merge = table(
        RID=person,
        VISCODE=np.where(year, [f"m{12 * own}" for own in year], "bl"),
        Years_bl=year,
        SITE=11,
        AGE=70,
        MMSE=28,
        FSVERSION=np.where(newer, "Cross-Sectional FreeSurfer (5.1)", "FreeSurfer Version 4.3"),
        Hippocampus=volumes,
        ICV=1_500_000,
    )
    cohort = cogfuse.import_cohort(write(tmp_path, {"ADNIMERGE.csv": merge}))
    assert scanners(cohort)[:5] == ["11, FreeSurfer 4.3"] * 2 + ["11, FreeSurfer 5.1"] * 3
    model = cogfuse.train(cohort, model="mixed", overrides={"targets": ["hippocampus_icv"], "calibration.people": 0})
    forecast = cogfuse.forecast(model, cohort, months=[48]).set_index("subject")["hippocampus_icv"]
    last = cohort.numeric().groupby("subject")["hippocampus_icv"].last()
    assert (forecast / last).mean() == pytest.approx(1, abs=0.01)


def shrinking(people, changed):
    """Half lose 1% a year, and half 4%. Those who `changed` end on a scanner that reads 15% less."""
    person, year = np.repeat(people, 4), np.tile(np.arange(4), len(people))
    moved = np.isin(person, changed) & (year == 3)
    volumes = 7000 * (1 - (0.01 + 0.03 * (person % 2)) * year) + np.random.default_rng(0).normal(0, 20, len(year))
    visits = {"subject": person, "month": 12 * year, "hippocampus": volumes * np.where(moved, 0.85, 1), "icv": 1.5e6}
    return pd.DataFrame(visits | {"scanner": np.where(moved, "new", "old")})


def test_a_change_of_scanner_puts_nobody_in_the_severe_group():
    visits = shrinking(np.arange(40), changed=np.arange(12))
    groups = cogfuse.trajectories(visits, measure="hippocampus", config="tiny", overrides={"groups.count": 2})
    assert list(groups["rank"]) == list(groups["subject"].astype(int) % 2)


def test_a_trial_is_sized_without_the_changes_of_scanner():
    model = cogfuse.train(shrinking(np.arange(100, 140), []), model="mixed", overrides={"calibration.people": 0})
    sizes = [
        cogfuse.trial(model, shrinking(np.arange(80), changed), endpoint="hippocampus", months=36)["people"][0]
        for changed in ([], np.arange(20))
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)


@pytest.mark.parametrize(
    ("strengths", "expected"),
    [(["1.5T", "3T", "3T"], ["FreeSurfer 7 at 1.5 T", "FreeSurfer 7 at 3 T", "FreeSurfer 7 at 3 T"]), ("3T", [""] * 3)],
)
def test_adnis_field_strengths_are_told_apart(tmp_path, strengths, expected):
    assert scanners(with_table(tmp_path, "UCSFFSX7", **REGIONS, FIELD_STRENGTH=strengths).cohort) == expected


def test_oasis_3s_versions_are_told_apart(tmp_path):
    results = table(
        MR_session=["OAS30001_MR_d0000", "OAS30001_MR_d0400"], version=["5.1", "5.3.0-HCP"], IntraCranialVol=1.4e6
    )
    found = imported(tmp_path, FILES | {"OASIS3_Freesurfer_output.csv": results})
    assert scanners(found.cohort) == ["FreeSurfer 5.1", "FreeSurfer 5.3", "", ""]


def test_subject_folders_of_two_versions_add_to_the_tables_own_scanner(tmp_path):
    write_subject(tmp_path / "a_m0", "7.4.1")
    write_subject(tmp_path / "a_m12", "8.0.0")
    assert scanners(cogfuse.import_cohort(tmp_path)) == ["FreeSurfer 7.4", "FreeSurfer 8.0"]
    visits = pd.DataFrame({"subject": "a", "month": [0, 12, 24], "mmse": 28, "scanner": ["Trio", "Trio", None]})
    expected = ["Trio, FreeSurfer 7.4", "Trio, FreeSurfer 8.0", ""]
    assert scanners(cogfuse.import_cohort(visits, freesurfer=tmp_path)) == expected


@pytest.mark.parametrize(("first", "expected"), [(6000, ["FreeSurfer 7.4", "an unstated tool"]), (7100, ["", ""])])
def test_a_tables_own_volumes_are_another_tools_unless_they_repeat_the_results(tmp_path, first, expected):
    visits = pd.DataFrame({"subject": "a", "month": [0, 12], "hippocampus": [first, 5900], "icv": 1.5e6})
    assert scanners(cogfuse.import_cohort(visits, freesurfer=write_subjects(tmp_path, "a_m0"))) == expected
