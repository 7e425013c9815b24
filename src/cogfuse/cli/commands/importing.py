"""The command that brings data in."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cogfuse.cli.options import Changes, ConfigName, OutFolder, Overwrite, SkipBad


def import_cohort(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A download or .zip, FreeSurfer's results, or any table.")],
    out: OutFolder = Path("runs/import"),
    mapping: Annotated[
        str | None, Option(metavar="FILE|NAME", help="A YAML file that says which column is which, or a packaged name.")
    ] = None,
    dictionary: Annotated[Path | None, Option(metavar="FILE", help="The data dictionary of a REDCap export.")] = None,
    freesurfer: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="FreeSurfer's or SynthSeg's results to join to the visits. May be repeated."),
    ] = None,
    segment: Annotated[bool, Option("--segment", help="Measure the volumes on the cohort's own scans.")] = False,
    skip_bad: SkipBad = False,
    wide: Annotated[bool, Option("--wide", help="Add the baseline columns of every ADNI table.")] = False,
    config: ConfigName = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a study's download or a clinic's sheet into a cohort folder, with an audit."""
    from cogfuse.workflows.importing import import_cohort

    import_cohort(
        source,
        out,
        mapping=mapping,
        dictionary=dictionary,
        freesurfer=freesurfer or (),
        segment=segment,
        skip_bad=skip_bad,
        wide=wide,
        config=config,
        overrides=changes or (),
        overwrite=overwrite,
    )
    print(out)


COMMANDS = {"import": import_cohort}
