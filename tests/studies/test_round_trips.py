"""Writing a simulated cohort in a study's layout and importing it gives back every column that the study holds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cogfuse
from cogfuse.core.cohorts.features import FIXED_FEATURES, STANDARD_FEATURES
from cogfuse.core.errors import InputError
from cogfuse.preprocess.freesurfer import VOLUMES
from cogfuse.preprocess.layouts import LAYOUTS, write_layout
from cogfuse.workflows.importing import import_cohort

EVERY = [*STANDARD_FEATURES, "death_month"]
UDS = ["age", "sex", "education", "married", "apoe4", "dx", "mmse", "cdrsb", "cdr", "moca", "faq", "death_month"]
HELD = {
    "adnimerge": [name for name in EVERY if name in FIXED_FEATURES - {"cdr"}],
    "adni": EVERY,
    "aibl": ["age", "sex", "apoe4", "dx", "mmse", "cdr"],
    "oasis2": ["age", "sex", "education", "mmse", "cdr", "icv", "whole_brain"],
    "oasis3": [*UDS, *VOLUMES, "centiloid"],
    "nacc": UDS,
    "bids": EVERY,
    "caps": EVERY,
    "clinic": ["age", "sex", "education", "apoe4", "dx", "mmse", "cdrsb", "death_month"],
}
PRECISION = {"age": 0.002, "death_month": 0.02, ("oasis2", "age"): 0.5, ("nacc", "death_month"): 0.55}
STUDIES = {"adnimerge": "adni", "adni": "adni", "aibl": "aibl", "oasis3": "oasis3", "nacc": "nacc"}
NOT_MEASURED = ("age", "sex", "education", "married", "apoe4", "death_month")


@pytest.fixture(scope="module")
def cohort():
    return cogfuse.simulate(people=25, seed=3)


def by_number(visits):
    numbers = visits["subject"].str.replace("OAS3", "").str.extract(r"(\d+)$")[0].astype(int)
    return visits.assign(subject=numbers).sort_values(["subject", "month"], ignore_index=True)


def imported_from(folder, layout):
    """A clinic's sheet is read by its draft mapping, unchanged."""
    if layout != "clinic":
        return import_cohort(folder)
    with pytest.raises(InputError, match="draft mapping"):
        import_cohort(folder, folder.with_name("drafted"))
    return import_cohort(folder, mapping=folder.with_name("drafted.mapping.yaml"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_cohort_comes_back(cohort, layout, tmp_path):
    write_layout(cohort, layout, tmp_path / "download")
    imported = imported_from(tmp_path / "download", layout)
    held = HELD[layout]
    expected = by_number(cohort.visits.dropna(subset=[name for name in held if name not in NOT_MEASURED], how="all"))
    found = by_number(imported.visits)
    assert imported.simulated
    assert imported.study == STUDIES.get(layout, imported.study)
    assert found[["subject", "month"]].equals(expected[["subject", "month"]])
    assert expected[held].notna().any().all()
    for name in held:
        tolerance = PRECISION.get((layout, name), PRECISION.get(name, 1e-6))
        pd.testing.assert_series_equal(found[name], expected[name], atol=tolerance, rtol=1e-8)
    if layout not in ("oasis2", "oasis3", "clinic"):
        assert np.array_equal(pd.factorize(found["site"])[0], pd.factorize(expected["site"])[0])
    if layout != "oasis2":
        assert set(imported.features) <= set(held)


@pytest.mark.parametrize("layout", ["adnimerge", "adni", "aibl", "oasis3", "bids", "caps", "clinic"])
def test_scans_come_back_on_their_visits(cohort, layout, tmp_path):
    visits = cohort.select(cohort.people[:4]).visits
    scanned = visits.index[visits["icv"].notna() & visits["mmse"].notna()]
    for row in scanned:
        (tmp_path / f"{row}.nii.gz").write_text(str(row))
    visits = visits.assign(scan=pd.Series([str(tmp_path / f"{row}.nii.gz") for row in scanned], scanned))
    visits["scan_month"] = (visits["month"] + 10 / 30.4375).where(visits["scan"].notna())
    write_layout(replace(cohort, visits=visits), layout, tmp_path / "download")
    scans = imported_from(tmp_path / "download", layout).scans
    original = visits.loc[[int(Path(scan).read_text()) for scan in scans["scan"]]]
    assert len(scans) == len(scanned) > 4
    assert list(scans["month"]) == list(original["month"])
    assert list(scans["scan_month"]) == pytest.approx(list(original["scan_month"]), abs=1e-3)


def test_simulated_scans_go_into_a_layout_that_has_a_place_for_them(tmp_path):
    cogfuse.simulate(tmp_path / "bids", people=2, layout="bids", scans=True, config="tiny")
    assert len(import_cohort(tmp_path / "bids").scans) == 2
    with pytest.raises(InputError, match="no place for scans"):
        cogfuse.simulate(tmp_path / "nacc", people=2, layout="nacc", scans=True)


def test_a_table_named_directly_is_still_stamped(cohort, tmp_path):
    write_layout(cohort.select(["1", "2"]), "adnimerge", tmp_path)
    assert import_cohort(next(tmp_path.glob("ADNIMERGE*"))).simulated


def test_a_real_cohort_is_not_stamped(cohort, tmp_path):
    write_layout(replace(cohort.select(["1", "2"]), simulated=False), "nacc", tmp_path)
    assert not import_cohort(tmp_path).simulated


def test_an_unknown_layout_is_refused(cohort, tmp_path):
    with pytest.raises(InputError, match="adnimerge, adni, aibl"):
        write_layout(cohort, "ukb", tmp_path)


@pytest.mark.parametrize("layout", ["adnimerge", "adni", "aibl", "oasis3", "nacc"])
def test_tables_with_only_a_header_are_refused(cohort, layout, tmp_path):
    write_layout(cohort.select(["1"]), layout, tmp_path)
    for path in tmp_path.rglob("*.csv"):
        path.write_text(path.read_text().splitlines()[0])
    with pytest.raises(InputError):
        import_cohort(tmp_path)


def test_adnimerge_volumes_survive_headers_split_into_words(tmp_path):
    cohort = cogfuse.simulate(tmp_path / "download", people=4, layout="adnimerge")
    (path,) = (tmp_path / "download").glob("ADNIMERGE*.csv")
    path.write_text(path.read_text().replace("MidTemp", "Mid Temp").replace("WholeBrain", "Whole Brain"))
    volumes = ["middle_temporal", "whole_brain"]
    assert cogfuse.import_cohort(path).visits[volumes].equals(cohort.visits[volumes])
