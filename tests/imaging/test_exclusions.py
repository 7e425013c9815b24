import shutil

import pytest

import cogfuse
from cogfuse.core.errors import InputError
from cogfuse.preprocess.scans.exclusions import LIST_FILE, LIST_VARIABLE, listed_scans


@pytest.fixture
def cohort(heads, tmp_path):
    return shutil.copytree(heads, tmp_path / "cohort")


def first_scan(cohort):
    return min((cohort / "T1").iterdir())


def test_a_list_above_the_scans_fails_them_in_later_commands_until_it_is_removed(cohort, encoder_folder, tmp_path):
    (cohort / LIST_FILE).write_text(f'# motion\r\n\r\n "T1/{first_scan(cohort).name}" \r\n', "utf-8-sig")
    assert cogfuse.embed(encoder_folder, cohort)["qc_pass"].tolist() == [False, *[True] * 5]
    assert cogfuse.pretrain_vit(cohort, tmp_path / "E", config="tiny", untrained=True).trained_on["scans"] == 5
    (cohort / LIST_FILE).unlink()
    assert cogfuse.embed(encoder_folder, cohort)["qc_pass"].all()


def test_the_list_of_prepare_is_honoured_and_survives_a_new_run(cohort, heads, encoder_folder, tmp_path, monkeypatch):
    out, scan = tmp_path / "prepared", first_scan(cohort)
    cogfuse.prepare(cohort, out, config="tiny")
    assert listed_scans(out / LIST_FILE) == []
    (out / LIST_FILE).write_text((out / LIST_FILE).read_text().replace(f"# {scan}", str(scan)))
    assert cogfuse.prepare(cohort, out, config="tiny", overwrite=True)["qc_pass"].sum() == 5
    assert listed_scans(out / LIST_FILE) == [scan]
    used = cogfuse.embed(encoder_folder, out)["scan"].tolist()
    assert len(used) == 5
    assert str(scan) not in used
    monkeypatch.setenv(LIST_VARIABLE, str(out / LIST_FILE))
    assert cogfuse.embed(encoder_folder, heads)["qc_pass"].tolist() == [False, *[True] * 5]  # a copy of that scan


def test_a_mistyped_line_or_a_missing_list_is_refused(cohort, heads, tmp_path, monkeypatch):
    (cohort / LIST_FILE).write_text("# first\nT1/nobody.nii.gz\n")
    with pytest.raises(InputError, match=r"line 2: there is no scan T1/nobody"):
        cogfuse.prepare(cohort, tmp_path / "out", config="tiny")
    monkeypatch.setenv(LIST_VARIABLE, str(tmp_path / "absent.txt"))
    with pytest.raises(InputError, match=r"absent\.txt cannot be read"):
        cogfuse.prepare(heads, tmp_path / "out", config="tiny")
    assert not (tmp_path / "out").exists()
