import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from cogfuse.core.errors import TrainingError
from cogfuse.training import loop
from cogfuse.training.schedules import restarts
from tests.training import toy
from tests.training.toy import Toy, settings


def test_it_learns():
    history = loop.fit(Toy(), settings(), 0, "toy")
    assert history[-1]["loss"] < history[0]["loss"] / 20


@pytest.mark.parametrize("changes", [{}, {"optimizer": "sgd", "schedule": "restarts", "keep": "best"}])
def test_a_killed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, changes):
    class Killed(Toy):
        calls = 0

        def measures(self, module, batch):
            self.calls += 1
            if self.calls == 21:  # in the fourth epoch
                raise KeyboardInterrupt
            return super().measures(module, batch)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    unbroken, resumed = Toy(dropout=0.2), Killed(dropout=0.2)
    expected = loop.fit(unbroken, settings(**changes), 0, "toy")
    with pytest.raises(KeyboardInterrupt):
        loop.fit(Killed(dropout=0.2), settings(**changes), 0, "toy", tmp_path)
    assert loop.fit(resumed, settings(**changes), 0, "toy", tmp_path) == expected
    assert resumed.calls == 18
    torch.testing.assert_close(resumed.module.state_dict(), unbroken.module.state_dict(), rtol=0, atol=0)


def test_the_best_epoch_is_kept_when_asked():
    task = Toy(validation_slope=-1)
    losses = [epoch["validation_loss"] for epoch in loop.fit(task, settings(keep="best"), 0, "toy")]
    assert min(losses) < losses[-1]
    assert task.measures(task.module, task.validation.batch([0], None))["loss"].item() == pytest.approx(min(losses))


def test_training_stops_once_validation_stops_improving():
    history = loop.fit(Toy(validation_slope=-1), settings(epochs=30, patience=2), 0, "toy")
    losses = [epoch["validation_loss"] for epoch in history]
    assert losses.index(min(losses)) == len(losses) - 3


def test_a_diverging_loss_stops_the_run_with_the_cause():
    with pytest.raises(TrainingError, match=r"diverged at a learning rate of 1e\+06"):
        loop.fit(Toy(), settings(optimizer="sgd", learning_rate=1e6, clip_norm=None), 0, "toy")


def test_mixed_precision_trains_and_keeps_full_weights(monkeypatch):
    monkeypatch.setattr(loop, "uses_bf16", lambda *_: True)
    task = Toy()
    history = loop.fit(task, settings(), 0, "toy")
    assert (task.output.dtype, task.module[0].weight.dtype) == (torch.bfloat16, torch.float32)
    assert history[-1]["loss"] < history[0]["loss"] / 20


def test_the_schedule_restarts_after_20_and_60_epochs():
    assert [restarts(epoch) for epoch in (0, 10, 20, 40, 60, 100)] == pytest.approx([1, 0.5, 1, 0.5, 1, 0.5])


def test_two_processes_give_the_weights_and_scores_of_one_and_only_one_writes(tmp_path):
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc_per_node", "2"]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true"}
    subprocess.run([sys.executable, *launcher, toy.__file__, tmp_path / "out"], env=environment, check=True)
    (written,) = (tmp_path / "out").glob("rank*.json")
    record, alone = json.loads(written.read_text()), Toy()
    history = loop.fit(alone, settings(), 0, "toy")
    assert (written.name, record["processes"]) == ("rank0.json", 2)
    torch.testing.assert_close(record["history"], history, rtol=1e-3, atol=1e-6)
    torch.testing.assert_close(load_file(tmp_path / "out" / "weights.safetensors"), dict(alone.module.state_dict()))
