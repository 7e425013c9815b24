"""The real tabpfn code on random weights."""

import logging
import os
import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest

from cogfuse.core.errors import InputError, TrainingError
from tests.baselines import tiny_tabpfn
from tests.baselines.common import as_cohort, declining_table, fitted, later_visits, reloaded


@pytest.fixture
def weights(tmp_path):
    return tiny_tabpfn.overrides(tmp_path / "weights")


@pytest.fixture(scope="module")
def cohort():
    return as_cohort(declining_table(12))


@pytest.fixture
def hub(monkeypatch):
    """An empty cache and a hub that records what it is asked for, and refuses."""
    asked = []

    def download(repository, file):
        asked.append(repository)
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda repository, file: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_rows_past_the_limit_are_sampled_by_the_seed_and_reported(cohort, weights, caplog):
    with caplog.at_level(logging.INFO, "cogfuse"):
        first, again, other = (fitted("l2c-pfn", cohort, overrides=weights | {"seed": seed}) for seed in (0, 0, 1))
    assert "40 of 240 rows" in caplog.text  # 120 pairs, as recorded and with tests hidden
    assert np.array_equal(first.contexts["mmse"]["outcomes"], again.contexts["mmse"]["outcomes"])
    assert not np.array_equal(first.contexts["mmse"]["outcomes"], other.contexts["mmse"]["outcomes"])


def test_batches_do_not_change_a_forecast_even_with_an_absent_column(cohort, weights, hub):
    history = cohort.without(["faq"])
    whole, parts = (
        later_visits(fitted("l2c-pfn", cohort, overrides=weights | {"rows_a_batch": rows}), history)[0]
        for rows in (1000, 5)
    )
    pd.testing.assert_frame_equal(whole, parts, atol=1e-4, rtol=0)
    assert whole.notna().all(axis=None)
    assert (whole[["mmse", "p_dem"]].std() > 1e-3).all()
    assert hub == []
    assert os.environ["TABPFN_DISABLE_TELEMETRY"] == "1"


def test_weights_that_cannot_be_fetched_are_one_clear_error(cohort, hub):
    with pytest.raises(InputError, match=r"could not be fetched.*classifier_weights=FILE"):
        fitted("l2c-pfn", cohort)
    assert hub == ["Prior-Labs/TabPFN-v2-clf"]


def test_cached_weights_need_no_hub(cohort, weights, hub, monkeypatch):
    cached = {f"tabpfn-v2-{kind}.ckpt": weights[f"{kind}_weights"] for kind in ("classifier", "regressor")}
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda repository, file: cached[file])
    assert later_visits(fitted("l2c-pfn", cohort), cohort)[0].notna().all(axis=None)
    assert hub == []


def test_a_mistyped_path_is_refused_and_not_downloaded(cohort, weights, hub):
    with pytest.raises(InputError, match=r"nowhere\.ckpt is not a file"):
        fitted("l2c-pfn", cohort, overrides=weights | {"regressor_weights": "nowhere.ckpt"})
    assert hub == []


def test_a_file_that_is_no_such_checkpoint_stops_training(cohort, weights, tmp_path):
    (tmp_path / "page.ckpt").write_text("<html>")
    for kind, wrong in [
        ("regressor", str(tmp_path / "page.ckpt")),
        ("regressor", weights["classifier_weights"]),
        ("classifier", weights["regressor_weights"]),
    ]:
        with pytest.raises(InputError, match=f"as a {kind}"):
            fitted("l2c-pfn", cohort, overrides=weights | {f"{kind}_weights": wrong})


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [
        (MemoryError(), TrainingError, "ran out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), TrainingError, "most_rows"),
        (ValueError("an odd table"), ValueError, "an odd table"),
    ],
)
def test_a_sound_checkpoint_is_not_blamed(cohort, weights, monkeypatch, fault, raised, message):
    from tabpfn import TabPFNClassifier

    fit = TabPFNClassifier.fit

    def failing(self, inputs, outcomes):
        if len(inputs) > 10:
            raise fault
        return fit(self, inputs, outcomes)

    monkeypatch.setattr(TabPFNClassifier, "fit", failing)
    with pytest.raises(raised, match=message):
        fitted("l2c-pfn", cohort, overrides=weights)


def test_a_saved_model_finds_its_weights_from_another_folder_and_notices_a_swap(cohort, weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "weights")
    model = fitted("l2c-pfn", cohort, overrides={key: Path(path).name for key, path in weights.items()})
    monkeypatch.chdir(tmp_path)
    pd.testing.assert_frame_equal(later_visits(reloaded(model, tmp_path), cohort)[0], later_visits(model, cohort)[0])
    shutil.copy(weights["classifier_weights"], weights["regressor_weights"])
    with pytest.raises(InputError, match="has changed since"):
        later_visits(reloaded(model, tmp_path), cohort)


def test_a_missing_package_names_the_extra(cohort, monkeypatch):
    monkeypatch.setitem(sys.modules, "tabpfn", None)
    with pytest.raises(InputError, match=r"pip install .*\[pfn\]"):
        fitted("l2c-pfn", cohort)
