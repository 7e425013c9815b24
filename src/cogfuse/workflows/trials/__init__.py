"""`trial`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cogfuse.core.cohorts.files import CohortSource, read_cohort_beside
from cogfuse.core.errors import InputError, some
from cogfuse.core.models.schema import Schema
from cogfuse.core.outputs import check_folder_is_free, result_folder, write_table
from cogfuse.core.progress import log
from cogfuse.core.settings import listed
from cogfuse.core.sheets import column_key
from cogfuse.core.sheets.cells import run_together
from cogfuse.evaluation.risks.landmarks import DEMENTIA
from cogfuse.evaluation.shift import compare_with_training
from cogfuse.evaluation.trials.plan import Plan, Rule, allocation_ratio
from cogfuse.registry import FORECASTER, ModelSource, open_model
from cogfuse.registry.trained import schema_of
from cogfuse.workflows.evaluating.inputs import cautions_of
from cogfuse.workflows.inputs import cohort_for
from cogfuse.workflows.trials.columns import extra_columns
from cogfuse.workflows.trials.running import Request, analyse_trial, design_trial


def trial(
    model: ModelSource,
    cohort: CohortSource,
    out: str | Path | None = None,
    *,
    endpoint: str,
    months: float,
    effect: float = 0.3,
    power: float = 0.8,
    alpha: float = 0.05,
    allocation: str | float = 1,
    dropout: float = 0.0,
    eligible: str | Sequence[str] = (),
    min_risk: float | None = None,
    min_worsening: float | None = None,
    adjust: str | Sequence[str] = (),
    window: float | None = None,
    screen_from: float = 0,
    arm: str | None = None,
    control: str | None = None,
    randomised: float | str | None = None,
    allow_simulated: bool = False,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Size a trial and choose whom to enrol or, given `arm`, analyse a finished one.

    There are three analyses: unadjusted, adjusted for baseline values, and adjusted also for the model's forecast.

    Parameters
    ----------
    model : path or TrainedModel
        A forecaster.
    cohort : path, DataFrame or Cohort
        People like those to be enrolled, with their follow-up, or the finished trial's participants.
    out : path, optional
        The folder for the tables, the figures and `report.html`.
    endpoint : str
        "dementia", or one of the model's measures, such as "cdrsb", for its change from baseline.
    months : float
        The trial's length.
    effect : float, default 0.3
        The share of the risk, or of the mean worsening, that treatment prevents.
    power : float, default 0.8
        The chance of finding that effect.
    alpha : float, default 0.05
        The two-sided significance level.
    allocation : str or float, default 1
        Treated to control, such as "2:1".
    dropout : float, default 0
        The share who leave before their endpoint is known. Deaths are taken from the cohort.
    eligible : str or list of str, optional
        Conditions on any column at baseline, such as "age>=65" and "dx=CN,MCI". All must hold.
    min_risk : float, optional
        Enrol only those whose forecast risk of dementia by the trial's end is at least this.
    min_worsening : float, optional
        Enrol only those whose endpoint is forecast to worsen by at least this, in its own unit.
    adjust : str or list of str, optional
        The baseline columns to adjust for. By default age, sex, diagnosis and the endpoint's or a test's value.
    window : float, optional
        Months either side of the end within which a visit gives the change. By default a fifth of `months`.
    screen_from : float, default 0
        Screen each person at their first visit from this month, so that their earlier visits inform the forecast.
    arm : str, optional
        A finished trial's column of arms.
    control : str, optional
        The control arm, where it is not named placebo or control, or coded 0.
    randomised : float or str, optional
        A finished trial's month of randomisation, or a column that holds it. By default, each person's first visit.
    allow_simulated : bool, default False
        Use a model of simulated data on a real cohort.
    skip_bad : bool, default False
        Leave out unreadable scans instead of stopping.
    overwrite : bool, default False
        Replace an earlier result at `out`.

    Returns
    -------
    DataFrame
        `design.csv`: each `analysis` with the `people` that it needs and its `power`. Given `arm`, `analysis.csv`: the
        `difference` from control, its limits and `p`.

    Examples
    --------
    >>> model = cogfuse.train(cogfuse.simulate(people=80), model="mixed")
    >>> design = cogfuse.trial(model, cogfuse.simulate(people=150, seed=1), endpoint="mmse", months=24)
    >>> list(design["analysis"])
    ['unadjusted', 'baseline-adjusted', 'prognostic']
    """
    plan = Plan(endpoint, months, effect, power, alpha, allocation_ratio(allocation), dropout, window)
    rules, adjusted = [Rule.read(text) for text in listed(eligible)], [column_key(name) for name in listed(adjust)]
    if min_risk is not None and not 0 <= min_risk < 1:
        raise InputError(f"--min-risk must be a share from 0 to below 1, such as 0.2 for 20%, not {min_risk}.")
    if arm is None and (control is not None or randomised is not None):
        raise InputError("--control and --randomised are for a finished trial. Name its column of arms with --arm.")
    if arm is not None and screen_from:
        raise InputError("--screen-from is for sizing a trial. For a finished one, give --randomised.")
    if out is not None:
        check_folder_is_free(Path(out), overwrite, [model, cohort])
    opened = open_model(model, FORECASTER)
    schema = schema_of(opened.manifest)
    plan = replace(plan, endpoint=_endpoint(endpoint, schema))
    if min_risk is not None and "DEM" not in schema.classes:
        raise InputError("--min-risk needs a model that forecasts dementia, and this one never saw it.")
    if min_worsening is not None and plan.endpoint == DEMENTIA:
        raise InputError("--min-worsening is for a change in a measure. For dementia, give --min-risk.")
    conditions = [*(rule.column for rule in rules), *adjusted]
    used = [*conditions, *(column_key(name) for name in (arm, randomised) if isinstance(name, str))]
    people = cohort_for(opened, read_cohort_beside(used, cohort, schema.declared), allow_simulated, skip_bad)
    remarks = [f"{people.name}: {remark}" for remark in compare_with_training(schema, people).remarks]
    extra = extra_columns(cohort, people, conditions)
    request = Request(opened, people, extra, plan, rules, min_risk, min_worsening, adjusted, cautions_of(opened))
    if arm is None:
        result = design_trial(request, screen_from)
    else:
        result = analyse_trial(request, cohort, column_key(arm), control, randomised)
    for remark in [*remarks, *result.cautions]:
        log.warning("%s", remark)
    if out is not None:
        with result_folder(Path(out), overwrite) as workspace:
            for name, table in result.tables.items():
                write_table(table, workspace.folder / f"{name}.csv")
            result.page().write(workspace.folder / "report.html")
    return next(iter(result.tables.values()))


def _endpoint(stated: str, schema: Schema) -> str:
    """The endpoint's own name, however it was typed: CDR-SB is cdrsb, and hippocampus is hippocampus_icv."""
    names = dict.fromkeys([DEMENTIA, "dem"], DEMENTIA) if "DEM" in schema.classes else {}
    for name in schema.measures:
        names |= dict.fromkeys([run_together(schema.variables[name].column), run_together(name), name], name)
    key = column_key(stated)
    if found := names.get(key) or names.get(run_together(key)):
        return found
    raise InputError(
        f"--endpoint {stated} is not among those that the model forecasts: {some(dict.fromkeys(names.values()), 12)}. "
        "Train it on others with, for example, --set 'targets=[dx, cdrsb]'."
    )
