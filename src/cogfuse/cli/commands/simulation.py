"""Commands that need no data."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cogfuse.cli.options import Changes, ConfigName, OutFolder, Overwrite


def demo(
    out: OutFolder = Path("runs/demo"),
    config: Annotated[str, Option(metavar="NAME", help="The size of every step: demo or tiny.")] = "demo",
    overwrite: Overwrite = False,
) -> None:
    """Run the whole pipeline on simulated tables and scans."""
    from cogfuse.workflows.demo import demo

    print(demo(out, config=config, overwrite=overwrite))


def simulate(
    out: OutFolder = Path("runs/simulate"),
    people: Annotated[int | None, Option(metavar="N", help="How many people.  [default: 600]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Another seed gives other people.  [default: 0]")] = None,
    external: Annotated[bool, Option("--external", help="Another site: shifted scores, no PET or CSF.")] = False,
    scans: Annotated[bool, Option("--scans", help="Also write T1 volumes.")] = False,
    layout: Annotated[
        str | None, Option(metavar="NAME", help="Write a study's own files, such as adni, nacc or clinic.")
    ] = None,
    config: ConfigName = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a simulated cohort like ADNI."""
    from cogfuse.workflows.simulation import simulate

    simulate(
        out,
        people=people,
        seed=seed,
        external=external,
        scans=scans,
        layout=layout,
        config=config,
        overrides=changes or (),
        overwrite=overwrite,
    )
    print(out)


COMMANDS = {"demo": demo, "simulate": simulate}
