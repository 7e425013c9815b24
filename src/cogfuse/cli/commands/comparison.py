"""The command that compares models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cogfuse.cli.options import AllowSimulated, Changes, ConfigName, OutFolder, Scheduler, SkipBad
from cogfuse.core.errors import CogfuseError


def study(
    cohort: Annotated[Path, Argument(metavar="COHORT...", help="A cohort, or several to leave out one at a time.")],
    more: Annotated[list[Path] | None, Argument(hidden=True)] = None,
    external: Annotated[
        list[Path] | None, Option(metavar="COHORT...", help="Cohorts to apply each fold's models to.")
    ] = None,
    out: OutFolder = Path("runs/study"),
    add: Annotated[list[str] | None, Option(metavar="MODEL", help="Compare this model too, such as l2c-pfn.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Jobs at a time.  [default: the cores, up to 8]")] = None,
    scheduler: Scheduler = None,
    config: ConfigName = None,
    changes: Changes = None,
    allow_simulated: AllowSimulated = False,
    skip_bad: SkipBad = False,
) -> None:
    """Compare the forecasters by cross-validation. Run it again to go on where it stopped."""
    # An option takes one value, so the cohorts after the first that follow --external arrive as arguments.
    from cogfuse.report.wording import counted
    from cogfuse.workflows.comparison import study

    tables = study(
        cohort if external else [cohort, *(more or [])],
        out,
        external=[*external, *(more or [])] if external else [],
        add=add or (),
        jobs=jobs,
        scheduler=scheduler,
        config=config,
        overrides=changes or (),
        allow_simulated=allow_simulated,
        skip_bad=skip_bad,
    )
    print(out / "report.html")
    if failed := int((tables["jobs"]["status"] == "failed").sum()):
        raise CogfuseError(
            f"{counted(failed, 'job')} failed; see {out / 'jobs.csv'}. The rest are kept, and a rerun skips them."
        )


COMMANDS = {"study": study}
