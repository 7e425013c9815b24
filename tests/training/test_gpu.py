"""Training and inference on a GPU agree with the CPU, which a process of its own gives."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import cogfuse
from cogfuse.core.settings import load_settings, resolve_settings
from cogfuse.imaging.pretraining import pretrain
from cogfuse.imaging.settings import EncoderSettings
from cogfuse.preprocess.scans.effects import Chances
from cogfuse.registry import new_forecaster
from cogfuse.training.devices import inference_device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

# A GPU draws other noise from the same seed.
EFFECTS = {f"augmentation.chances.{name}": 0.5 * (name not in ("noise", "speckle")) for name in Chances.model_fields}
RESNET = {"methods": ["resnet-med3d"], "groups.count": 2, "split.repeats": 1, "split.test_share": 0.4}


def results(folder, precision, out):
    cohort = cogfuse.read_cohort(folder / "visits.csv")
    # Adam would turn the rounding of a gradient that is truly zero into a whole step.
    training = {"optimizer": "sgd", "learning_rate": 0.02, "precision": precision}
    chosen = load_settings(EncoderSettings, "encoder", "tiny", EFFECTS | {"training": training | {"loader_workers": 1}})
    history = pretrain(cohort, chosen, None).record.history
    profuse = new_forecaster("profuse", resolve_settings("models/profuse", "tiny", {"training": training}), cohort)
    profuse.fit(cohort)
    forecast = profuse.predict(cohort, pd.DataFrame({"subject": cohort.people, "month": 200.0}))
    cogfuse.probe(cohort, folder / out, config="tiny", overrides=RESNET | {"resnet_training": training})
    found = {
        "vit": pd.DataFrame(history).to_numpy(),
        "embeddings": cogfuse.embed(folder / "encoder", cohort).filter(regex=r"^e\d").to_numpy(),
        "profuse": forecast.probabilities,
        "resnet": pd.read_csv(folder / out / "predictions.csv").select_dtypes("float").to_numpy(),
    }
    return {name: torch.tensor(values.copy()) for name, values in found.items()}


@pytest.fixture(scope="module")
def folder(scanned_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    scanned_cohort.visits.to_csv(folder / "visits.csv", index=False)
    cogfuse.pretrain_vit(scanned_cohort, folder / "encoder", config="tiny")
    # With a cache of its own, or the GPU would read the CPU's embeddings back.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "COGFUSE_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "tests.training.test_gpu", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True)
    return folder


def test_the_gpu_is_found_without_flags():
    assert inference_device().type == "cuda"


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.01), ("auto", 0.05)])
def test_the_vit_profuse_and_a_resnet_agree_with_the_cpu(folder, precision, tolerance):
    found, expected = results(folder, precision, precision), load_file(folder / "cpu.safetensors")
    torch.testing.assert_close(found.pop("embeddings"), expected.pop("embeddings"), atol=1e-3, rtol=0)
    torch.testing.assert_close(found.pop("vit"), expected.pop("vit"), atol=0, rtol=tolerance)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


if __name__ == "__main__":
    save_file(results(Path(sys.argv[1]), "fp32", "cpu"), Path(sys.argv[1], "cpu.safetensors"))
