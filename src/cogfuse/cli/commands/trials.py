"""The command that sizes and analyses trials."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cogfuse.cli.options import AllowSimulated, CohortPath, ModelPath, OutFolder, Overwrite, SkipBad


def trial(
    model: ModelPath,
    cohort: CohortPath,
    endpoint: Annotated[str, Option(metavar="NAME", help="dementia, or a measure such as cdrsb, for its change.")],
    months: Annotated[float, Option(metavar="N", help="The trial's length.")],
    out: OutFolder = Path("runs/trial"),
    effect: Annotated[float, Option(metavar="SHARE", help="Of the risk or the worsening, that is prevented.")] = 0.3,
    power: Annotated[float, Option(metavar="SHARE", help="The chance of finding that effect.")] = 0.8,
    alpha: Annotated[float, Option(metavar="SHARE", help="The two-sided significance level.")] = 0.05,
    allocation: Annotated[str, Option(metavar="T:C", help="Treated to control, such as 2:1.")] = "1:1",
    dropout: Annotated[float, Option(metavar="SHARE", help="Who leave early. Deaths come from the cohort.")] = 0,
    eligible: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="On any baseline column, such as 'age>=65' or 'dx=CN,MCI'. May be repeated."),
    ] = None,
    min_risk: Annotated[
        float | None, Option(metavar="SHARE", help="Enrol only from this forecast risk of dementia by the end.")
    ] = None,
    min_worsening: Annotated[
        float | None, Option(metavar="N", help="Enrol only from this forecast worsening of the endpoint.")
    ] = None,
    adjust: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A baseline covariate, in place of the usual ones. May be repeated."),
    ] = None,
    window: Annotated[
        float | None, Option(metavar="N", help="Months by which the last visit may miss the end.  [default: a fifth]")
    ] = None,
    screen_from: Annotated[
        float, Option(metavar="MONTH", help="Screen at the first visit from this month, with those before as history.")
    ] = 0,
    arm: Annotated[str | None, Option(metavar="COLUMN", help="Analyse a finished trial, whose arms are here.")] = None,
    control: Annotated[
        str | None, Option(metavar="NAME", help="Its control arm, if not placebo, control or 0.")
    ] = None,
    randomised: Annotated[
        str | None, Option(metavar="MONTH|COLUMN", help="When it randomised.  [default: each first visit]")
    ] = None,
    allow_simulated: AllowSimulated = False,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Size a trial and choose whom to enrol, or analyse a finished one."""
    given: dict[str, Any] = locals() | {"eligible": eligible or (), "adjust": adjust or ()}
    from cogfuse.workflows.trials import trial

    for row in trial(**given).to_dict("records"):
        if arm is None:
            size = f"{row['people']:,.0f} people, of {row['to_screen']:,.0f} screened"
            print(f"{row['analysis']:<19}{size if row['people'] > 0 else 'no size is enough'}")
        else:
            limits = f"({row['low']:.3g} to {row['high']:.3g})"
            print(f"{row['analysis']:<19}{row['arm']}: {row['difference']:.3g} {limits}, p = {row['p']:.2g}")
    print(out / "report.html")


COMMANDS = {"trial": trial}
