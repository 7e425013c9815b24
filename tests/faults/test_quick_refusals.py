"""Bad input is refused before any library that takes seconds to load."""

import json
import shutil
import subprocess
import sys

from cogfuse.cli.commands import forecasting
from cogfuse.registry import DEFAULT_MODEL, model_class, model_names, settings_class
from tests.faults.verbs import VERBS, command, inputs_of
from tests.formats.fixtures import FORMAT_1

SCRIPT = """
import contextlib, io, json, sys
from cogfuse.cli import main

HEAVY = {"torch", "scipy.stats", "sklearn", "matplotlib", "xgboost", "lightgbm", "lifelines", "numba", "optuna"}
for words in json.load(sys.stdin):
    try:
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            main(words)
    except SystemExit as end:
        assert end.code == 2 and "Usage" not in errors.getvalue(), (words, errors.getvalue())
    assert not HEAVY & set(sys.modules), (words, errors.getvalue(), HEAVY & set(sys.modules))
"""
COHORT, MODELS = FORMAT_1 / "cohort", FORMAT_1 / "models"
WITH_SETTINGS = ("simulate", "import", "train", "study", "prepare", "pretrain-vit", "probe", "survival")


def bad_commands(folder):
    (folder / "empty").mkdir()
    (folder / "bad.csv").write_text("subject,month,mmse\na,0,31\n")
    (folder / "real.csv").write_text("subject,month,dx,cdrsb,mmse\na,0,CN,0,28\na,6,CN,1,27\n")
    damaged = shutil.copytree(MODELS / "ensemble", folder / "damaged")
    (damaged / "blend.json").write_text("{}")
    for verb in VERBS:
        yield [*command(verb), "--out", folder / "bad.csv" / "out"]
        for name in inputs_of(verb):
            for bad in ("absent", "empty", "damaged"):
                yield command(verb, {name: folder / bad})
        if "cohort" in inputs_of(verb) and verb != "import":
            yield command(verb, {"cohort": folder / "bad.csv"})
    for verb in WITH_SETTINGS:
        yield [*command(verb), "--set", "unknown=1"]
        yield [*command(verb), "--config", "unknown"]
    for change in ("targets=[height]", "network.training.epochs=0", "network.network.mlp_size=-1", "trees.max_depth=0"):
        yield ["train", COHORT, "--set", change]
    for model in model_names():
        yield ["train", COHORT, "--model", model, "--set", "seed=-1"]
    yield ["train", COHORT, "--model", "l2c-xgb", "--set", "max_depth=0"]
    yield [*command("study"), "--add", "l2c-xgb", "--set", "changes.l2c-xgb.max_depth=0"]
    yield ["train", COHORT, "--model", "unknown"]
    yield ["train", folder / "real.csv", "--model", "fusion"]
    yield ["demo", "--config", "paper"]
    yield ["simulate", "--people", "0"]
    yield ["simulate", "--layout", "unknown"]
    yield ["export", MODELS / "l2c-mice"]
    yield ["forecast", MODELS / "encoder", COHORT]
    yield ["calibrate", MODELS / "ensemble", COHORT]  # too few people
    for fault in ("--effect=30", "--eligible=age", "--eligible=height>2", "--endpoint=faq", "--arm=arm", "--arm=sex"):
        yield [*command("trial"), fault]
    yield ["evaluate", MODELS / "survival-table", FORMAT_1 / "table.csv"]
    yield [*command("evaluate"), "--against", MODELS / "encoder"]
    yield ["survival", COHORT]
    yield ["survival", FORMAT_1 / "table.csv", "--time", "years", "--event", "event"]
    yield ["risk", MODELS / "survival-cohort", COHORT, "--horizon", "9999"]
    yield ["risk", MODELS / "survival-table", folder / "real.csv"]
    yield ["trajectories", COHORT, "--measure", "height"]
    yield ["trajectories", COHORT, "--set", "groups.count=9"]
    yield ["probe", COHORT, "--set", "groups.count=9"]
    for change in ("dense_training.epochs=0", "resnets.depth=7", "pretraining.network.heads=0"):
        yield [*command("probe"), "--set", change]
    for verb, model in (("forecast", "ensemble"), ("calibrate", "ensemble"), ("risk", "survival-cohort")):
        yield [verb, MODELS / model, folder / "real.csv"]  # the model is simulated


def test_no_refusal_waits_for_a_heavy_library(tmp_path):
    commands = json.dumps(list(bad_commands(tmp_path)), default=str)
    done = subprocess.run(
        [sys.executable, "-P", "-c", SCRIPT], input=commands, cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "runs").exists()


def test_each_model_is_checked_by_its_own_settings_and_named_in_the_help():
    for name in model_names():
        assert settings_class(name) is model_class(name).settings_type
    assert set(model_names()) == {DEFAULT_MODEL, *forecasting.MODELS.split(", ")}
