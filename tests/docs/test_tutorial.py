"""The tutorial's commands, in order and in one folder, on fewer people and coarser scans."""

import re
from pathlib import Path

import pytest
import yaml

import cogfuse
from tests.conftest import NORTH, SOUTH
from tests.docs.pages import TUTORIAL, blocks_of, commands_of

SMALLER = {
    "sheets/north": NORTH,
    "sheets/south": SOUTH,
    "sheets/new": {"scanned_people": 1, "voxel_mm": 3},
}


@pytest.mark.usefixtures("tiny_by_default")
def test_the_tutorial_leads_from_a_sheet_and_scans_to_a_validated_model_and_a_persons_page(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for words in (words for block in blocks_of(TUTORIAL, "bash") for words in commands_of(block)):
        smaller = SMALLER[words[-1]] if words[0] == "simulate" else {}
        code, notes = run(*words, *(f"--set={key}={value}" for key, value in smaller.items()))
        assert code == (2 if words[0] == "import" and "--mapping" not in words else 0), notes

    named = re.findall(r"`((?:\w+/\w+|forecast|risk)\.(?:html|csv))`", TUTORIAL.read_text("utf-8"))
    assert len(named) > 6
    assert [name for name in named if not Path(name).is_file()] == []
    (shown,) = map(yaml.safe_load, blocks_of(TUTORIAL, "yaml"))
    assert shown["columns"].items() <= yaml.safe_load(Path("north.mapping.yaml").read_text())["columns"].items()
    assert "Gain from the scans" in Path("validation/report.html").read_text("utf-8")
    assert len(cogfuse.read_table("forecast.csv")) == 2 * 120
    page = next(Path("forecast_report").glob("1-*.html")).read_text("utf-8")
    assert all(part in page for part in ("Risks", "The latest usable scan", "Hippocampus"))
