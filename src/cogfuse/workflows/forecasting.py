"""`forecast`."""

from pathlib import Path

import pandas as pd

from cogfuse.core.cohort import Cohort
from cogfuse.core.cohort_files import CohortSource
from cogfuse.core.errors import InputError
from cogfuse.core.outputs import check_file_is_free, write_table
from cogfuse.core.progress import log
from cogfuse.evaluation.shift import compare_with_training
from cogfuse.workflows.inputs import ModelSource, OpenedModel

MAX_MONTHS = 600


def forecast(
    model: ModelSource,
    cohort: CohortSource,
    out: str | Path | None = None,
    *,
    months: int = 120,
    format: str = "cogfuse",
    start: str | None = None,
    allow_simulated: bool = False,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A forecast for each of the `months` after each person's last visit, or for TADPOLE's calendar from `start`."""
    if not 1 <= months <= MAX_MONTHS:
        raise InputError(f"--months must be from 1 to {MAX_MONTHS}, not {months}.")
    if format not in ("cogfuse", "tadpole"):
        raise InputError(f"--format must be cogfuse or tadpole, not {format}.")
    if start and format != "tadpole":
        raise InputError("--start sets the calendar of --format tadpole. Give both, or neither.")
    if out is not None:
        check_file_is_free(Path(out), overwrite)
    opened = OpenedModel.of(model)
    history = opened.read_cohort(cohort, allow_simulated, skip_bad)
    for remark in compare_with_training(opened.schema, history).remarks:
        log.warning("%s: %s", history.name, remark)
    if format == "tadpole":
        from cogfuse.evaluation.tadpole import calendar, submission

        at = calendar(history, months, start)
        table = submission(opened.load().forecaster.forecast(history, at), at)
    else:
        table = opened.load().forecaster.forecast(history, _months_after(history, months))
    if out is not None:
        write_table(table, Path(out))
    return table


def _months_after(history: Cohort, months: int) -> pd.DataFrame:
    at = history.last_months.reset_index().merge(pd.Series(range(1, months + 1), name="ahead"), how="cross")
    return at.assign(month=at["month"] + at["ahead"])
