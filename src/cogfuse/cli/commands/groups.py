"""The commands for trajectory groups."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cogfuse.cli.options import AllowSimulated, Changes, CohortPath, ConfigName, OutFolder, Overwrite, SkipBad

Measure = Annotated[str | None, Option(metavar="COL", help="The column to group by.  [default: cdrsb, else mmse]")]


def trajectories(
    cohort: CohortPath,
    out: OutFolder = Path("runs/trajectories"),
    measure: Measure = None,
    centres: Annotated[Path | None, Option(metavar="FOLDER", help="Assign the groups of this earlier result.")] = None,
    config: ConfigName = None,
    changes: Changes = None,
    allow_simulated: AllowSimulated = False,
    overwrite: Overwrite = False,
) -> None:
    """Group people from stable to severe by their course of decline."""
    from cogfuse.workflows import groups as workflow

    workflow.trajectories(
        cohort,
        out,
        measure=measure,
        centres=centres,
        config=config,
        overrides=changes or (),
        allow_simulated=allow_simulated,
        overwrite=overwrite,
    )


def probe(
    cohort: CohortPath,
    out: OutFolder = Path("runs/probe"),
    encoder: Annotated[
        Path | None,
        Option(
            metavar="ENCODER", help="`pretrained`, or a result of `pretrain-vit`. Only people new to it are tested."
        ),
    ] = None,
    measure: Measure = None,
    config: ConfigName = None,
    changes: Changes = None,
    skip_bad: SkipBad = False,
    allow_simulated: AllowSimulated = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure how well baseline tables and scans predict the trajectory groups."""
    from cogfuse.workflows import groups as workflow

    workflow.probe(
        cohort,
        out,
        encoder=encoder,
        measure=measure,
        config=config,
        overrides=changes or (),
        skip_bad=skip_bad,
        allow_simulated=allow_simulated,
        overwrite=overwrite,
    )


COMMANDS = {"trajectories": trajectories, "probe": probe}
