from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import cogfuse
from cogfuse.core.settings import load_settings
from cogfuse.imaging import samples
from cogfuse.imaging.encoder import EncoderSettings, network_input
from cogfuse.preprocess.scans.augmentation import Augmentation
from cogfuse.preprocess.scans.cache import prepare_scans
from cogfuse.preprocess.scans.effects import ANATOMY, Chances


@pytest.mark.parametrize("effect", Chances.model_fields)
def test_each_effect_is_seeded_and_only_anatomy_reaches_the_target(effect, head_files, tiny):
    chances = {f"augmentation.chances.{name}": float(name == effect) for name in Chances.model_fields}
    settings = load_settings(EncoderSettings, "encoder", "tiny", chances | {"augmentation.blur_mm": 8})
    settings = settings.augmentation.model_copy(update={"ringing_lines": (10, 14)})
    augmentation, brain = Augmentation(settings, tiny.voxel_mm), network_input(prepare_scans(head_files, tiny)[0], 1)
    original = brain.clone()
    (shown, target), (again, _) = (augmentation(brain, np.random.default_rng(3)) for _ in range(2))
    assert torch.equal(shown, again)
    assert torch.equal(brain, original)
    assert torch.equal(target, shown if effect in ANATOMY else brain)
    assert 1e-4 < (shown - brain).abs().mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_split_holds_out_a_fifth_of_each_stratum(seed, tmp_path, monkeypatch):
    visits = pd.MultiIndex.from_product(
        [["CN", "MCI", "DEM"], ["female", "male"], range(60, 80, 2)], names=samples.STRATA
    ).to_frame(index=False)
    visits = visits.assign(subject=[f"p{row}" for row in visits.index], month=0, scan=visits.index.astype(str))
    passed = SimpleNamespace(passed=True)
    prepared = [SimpleNamespace(quality=passed, entry=tmp_path / str(row)) for row in visits.index]
    monkeypatch.setattr(samples, "prepare_scans", lambda *_: prepared)
    monkeypatch.setattr(samples, "check_enough_people", lambda *_: None)
    monkeypatch.setattr(samples, "likely_people", lambda _, scans: scans["subject"])
    cohort = cogfuse.read_cohort(visits.drop(columns="scan"))
    settings = load_settings(EncoderSettings, "encoder", "paper", {"seed": seed})
    scans, _ = samples.split_scans(cohort, visits[["subject", "scan"]], settings)
    held = visits[visits["subject"].isin(scans["subject"][scans["held"]])]
    assert held.groupby(["dx", "sex", held["age"] < 70]).size().tolist() == [1] * 12
