"""Commands that train, use and judge forecasters."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cogfuse.cli.options import (
    AllowSimulated,
    Changes,
    CohortPath,
    ConfigName,
    ModelPath,
    OutFile,
    OutFolder,
    Overwrite,
    SkipBad,
)

MODELS = "carry-forward, mixed, l2c-xgb, l2c-fnn, l2c-mice, l2c-pfn, minimal-rnn, ad-map, profuse, profuse-tta, fusion"


def train(
    cohort: Annotated[Path | None, Argument(metavar="COHORT", help="A cohort folder, or one table.")] = None,
    out: OutFolder = Path("runs/train"),
    model: Annotated[str | None, Option(help=f"One of {MODELS}. [default: profuse-tta]")] = None,
    encoder: Annotated[Path | None, Option(help="For fusion: a folder written by `cogfuse pretrain-vit`.")] = None,
    config: ConfigName = None,
    changes: Changes = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a forecaster."""
    from cogfuse.workflows.training import train

    overrides = changes or ()
    train(
        cohort,
        out,
        model=model,
        encoder=encoder,
        config=config,
        overrides=overrides,
        skip_bad=skip_bad,
        overwrite=overwrite,
    )
    print(out)


def forecast(
    model: ModelPath,
    cohort: CohortPath,
    out: OutFile = Path("runs/forecast.csv"),
    months: Annotated[int, Option(help="How many months ahead.")] = 120,
    format: Annotated[str, Option(help="cogfuse, or tadpole for the challenge's submission layout.")] = "cogfuse",
    start: Annotated[str | None, Option(metavar="YYYY-MM", help="The first month of a tadpole forecast.")] = None,
    allow_simulated: AllowSimulated = False,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Forecast each month after each person's last visit."""
    from cogfuse.workflows.forecasting import forecast

    switches = {"allow_simulated": allow_simulated, "skip_bad": skip_bad, "overwrite": overwrite}
    forecast(model, cohort, out, months=months, format=format, start=start, **switches)
    print(out)


def evaluate(
    model: ModelPath,
    cohorts: Annotated[list[Path], Argument(metavar="COHORT...", help="Cohorts that the model has not seen.")],
    out: OutFolder = Path("runs/evaluate"),
    allow_simulated: AllowSimulated = False,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on other cohorts, beside carry-forward."""
    from cogfuse.workflows.evaluating import evaluate

    _print_scores(
        evaluate(model, cohorts, out, allow_simulated=allow_simulated, skip_bad=skip_bad, overwrite=overwrite)
    )
    print(out / "report.html")


def _print_scores(metrics: dict[str, Any]) -> None:
    for name, result in metrics["cohorts"].items():
        print(f"{name}: {result['people']} people, {result['visits']} later visits")
        for score, value in result["scores"].items():
            print(f"  {score:<22}{value:<11.4g}(carry-forward {result['carry_forward'][score]:.4g})")


def export(model: ModelPath, out: OutFolder = Path("runs/export"), overwrite: Overwrite = False) -> None:
    """Copy a model without anything about its participants, fit to share."""
    from cogfuse.workflows.exporting import export

    print(export(model, out, overwrite=overwrite))


COMMANDS = {"train": train, "forecast": forecast, "evaluate": evaluate, "export": export}
