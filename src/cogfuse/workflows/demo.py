"""`demo`: the whole pipeline on simulated tables and scans."""

import os
import shutil
from pathlib import Path

from cogfuse.core.errors import InputError
from cogfuse.core.outputs import result_folder, write_table
from cogfuse.core.progress import log
from cogfuse.core.settings import resolve_settings
from cogfuse.workflows.evaluating import evaluate
from cogfuse.workflows.forecasting import forecast
from cogfuse.workflows.scans import embed, pretrain_vit
from cogfuse.workflows.simulation import simulate
from cogfuse.workflows.training import train


def demo(out: str | Path = "runs/demo", *, config: str = "demo", overwrite: bool = False) -> Path:
    """Simulate two sites, pretrain an encoder and a fused model on one, and evaluate on the other."""
    if config not in ("demo", "tiny"):
        raise InputError(f"The demo's --config is demo or tiny, not {config}.")
    sizes = resolve_settings("simulation", config)
    smaller = {name: sizes[name] // 2 for name in ("people", "scanned_people")}
    with result_folder(Path(out), overwrite) as workspace:
        folder = workspace.folder
        log.info("1/5 Simulating a training cohort and an external site, with scans.")
        cohort = simulate(folder / "cohort", scans=True, config=config)
        external = simulate(folder / "external", scans=True, external=True, config=config, overrides=smaller)
        log.info("2/5 Pretraining the scan encoder.")
        pretrain_vit(folder / "cohort", folder / "encoder", config=config)
        log.info("3/5 Embedding the external site's scans.")
        embeddings = embed(folder / "encoder", folder / "external")
        # The folder moves when it is whole, so the paths are made relative to it.
        write_table(
            embeddings.assign(scan=embeddings["scan"].str.removeprefix(f"{folder}{os.sep}")), folder / "embeddings.csv"
        )
        log.info("4/5 Training the fused forecaster.")
        model = train(cohort, folder / "model", model="fusion", encoder=folder / "encoder", config=config)
        log.info("5/5 Forecasting and evaluating at the external site.")
        forecast(model, external, folder / "forecast.csv")
        evaluate(model, external, folder / "evaluation")
        shutil.copyfile(folder / "evaluation" / "report.html", folder / "report.html")
    return Path(out) / "report.html"
