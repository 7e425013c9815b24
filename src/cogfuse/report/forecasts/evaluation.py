"""The report of a forecaster's evaluation, by `evaluate` or on the people whom `train` held out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.deaths import unmatched_deaths
from cogfuse.core.cohorts.features import DIAGNOSES
from cogfuse.core.errors import some
from cogfuse.core.group_sizes import FEWEST_HELD_OUT, FEWEST_IN_SUBGROUP, FEWEST_SUMMARISED
from cogfuse.core.models.protocol import HORIZON_MONTHS
from cogfuse.core.models.schema import Schema
from cogfuse.evaluation import bootstrap
from cogfuse.evaluation.external import Evaluation
from cogfuse.evaluation.risks.landmarks import DEMENTIA
from cogfuse.evaluation.scores import higher_is_better
from cogfuse.evaluation.shift import Shift, tool_name
from cogfuse.evaluation.subgroups import reliability
from cogfuse.evaluation.trials.plan import Plan
from cogfuse.report.cards.forecaster import add_forecaster_card
from cogfuse.report.forecasts.run import (
    HORIZONS,
    EvaluationRun,
    merging_of,
    score_decimals,
    score_estimate,
    shown_subgroups,
    subgroup_headlines,
)
from cogfuse.report.page import Page
from cogfuse.report.participants import TABLE_ONE_KEY, table_one
from cogfuse.report.risks.sections import add_risks
from cogfuse.report.style import GUIDE, add_legend, band, panels, series
from cogfuse.report.trials.wording import size_estimate
from cogfuse.report.wording import (
    DIAGNOSIS_NAMES,
    counted,
    estimate,
    feature_name,
    limits_in,
    measure_label,
    people,
    percent,
    score_label,
)

if TYPE_CHECKING:
    from cogfuse.report.scans.regions import RegionMap

DESCRIBED_BY = ("age", "sex", "education", "apoe4", "dx", "mmse")
CODED = {"sex": "Sex (share male)", "dx": "Diagnosis (0 normal, 1 MCI, 2 dementia)"}
SCORES_KEY = (
    "Mean absolute error (MAE) is averaged within a person and then over people. Diagnosis scores pool all visits: "
    "mAUC is the multi-class area under the ROC curve, with chance at 0.5, and BCA is balanced accuracy. "
    "Carry-forward repeats the last known value."
)
HELD_OUT = (
    "Each person here was forecast by a copy of the model that never saw them, in its training, its weights or its "
    "calibration. Each copy learned from fewer people than the saved model. These are people like the training people: "
    "to know how it does elsewhere, run cogfuse evaluate on another cohort."
)


def evaluation_page(run: EvaluationRun, regions: "RegionMap | None" = None) -> Page:
    manifest, trained, cohorts = run.manifest, run.manifest.trained_on, run.evaluations
    digests = {f"cohort {name}": found.cohort.digest for name, found in cohorts.items() if not run.held_out}
    page = Page(
        f"{manifest.model} on held-out people" if run.held_out else f"Evaluation of {manifest.model}",
        seeds={"training": manifest.settings["seed"], "resampling": bootstrap.SEED},
        digests=run.digests | digests,
        simulated=run.simulated,
        participant_data=None if run.describes_people else f"scores of fewer than {FEWEST_SUMMARISED} people",
    )
    for caution in run.cautions:
        page.notice(caution)
    page.text(
        f"The model was trained on {trained['name']}: {people(trained['people'])} and "
        f"{counted(trained['visits'], 'visit')}. {run.adjustments} {run.second_model}"
    )
    if not cohorts:
        page.notice(
            f"Nobody was held out, so nothing is known of how good this model is. That takes {FEWEST_HELD_OUT} people "
            "with follow-up, and the setting calibration.people above 0. Or run cogfuse evaluate on another cohort."
        )
        return page
    if run.held_out:
        page.text(HELD_OUT)
    page.text(
        f"The first half of each person's visits is the history. Later visits up to {HORIZON_MONTHS} months ahead are "
        f"scored against the nearest monthly forecast. {SCORES_KEY} A model card ends this page."
    )
    for name, found in cohorts.items():
        page.heading(f"{name} (simulated)" if found.cohort.simulated else name)
        add_scores(page, found.summary)
        _against(page, found.summary)
        _by_horizon(page, manifest.model, found)
        _calibration(page, found)
        _subgroups(page, found)
        for caution in unmatched_deaths(found.cohort):
            page.notice(caution)
        for risks in found.risks:
            add_risks(page, risks)
        _enrichment(page, found.enrichment, run.trial_months)
        _participants(page, found)
        if found.shift:
            _comparison(page, run.schema, found.cohort, found.shift)
    if regions:
        from cogfuse.report.scans.regions import add_region_map  # loads the image libraries

        add_region_map(page, regions, "the model's reading of a scan")
    add_forecaster_card(page, run)
    return page


def add_scores(page: Page, summary: Mapping[str, Any]) -> None:
    """`summary` is one cohort's part of metrics.json."""
    if merging := merging_of(summary):
        page.notice(merging)
    if summary["scores"]:
        page.table(
            _score_table(summary),
            f"On {counted(summary['visits'], 'later visit')} of {people(summary['people'])}. A gain above 0 is better."
            + " Beneath a figure is its 95% confidence interval, from resampling people." * bool(summary["ci95"]),
        )
    if merging and summary["unmerged"]["scores"]:
        page.table(_score_table(summary["unmerged"]), "The same forecasts with all three diagnoses kept apart.")


def _score_table(summary: Mapping[str, Any]) -> pd.DataFrame:
    rivals = {"over_carry_forward": "Gain over carry-forward", "over_no_scans": "Gain from the scans"}
    rows = []
    for score in summary["scores"]:
        decimals = score_decimals(summary, score)
        gains = {title: summary[key][score] for key, title in rivals.items() if key in summary}
        rows.append(
            {
                "Score": score_label(score),
                "Better is": "higher" if higher_is_better(score) else "lower",
                "This model": score_estimate(summary, score),
                "Carry-forward": estimate(summary["carry_forward"][score], None, decimals),
                **{title: estimate(gain["gain"], gain["ci95"], decimals) for title, gain in gains.items()},
            }
        )
    return pd.DataFrame(rows)


def _against(page: Page, summary: Mapping[str, Any]) -> None:
    rows = []
    for score, gain in summary.get("over_against", {}).items():
        other, decimals = summary["against"][score], score_decimals({"scores": summary["against"]}, score)
        own = other + gain["gain"] * (1 if higher_is_better(score) else -1)
        figures = [estimate(value, None, decimals) for value in (own, other)]
        rows.append(
            (score_label(score), *figures, estimate(gain["gain"], gain["ci95"], decimals), _verdict(gain["ci95"]))
        )
    if rows:
        merges = [
            f"{DIAGNOSIS_NAMES[a]} counts as {DIAGNOSIS_NAMES[b]}." for a, b in summary["merged_for_against"].items()
        ]
        page.table(
            pd.DataFrame(rows, columns=["Score", "This model", "Second model", "Gain", "Which is better"]),
            " ".join(["Paired on the same visits, for the targets that both models have.", *merges]),
        )


def _verdict(limits: list[float] | None) -> str:
    low, high = limits or (0, 0)
    return "This model" if low > 0 else "The second" if high < 0 else "Neither, clearly"


def _by_horizon(page: Page, model: str, found: Evaluation) -> None:
    groups, shown = shown_subgroups(found), subgroup_headlines(found)
    if (years := groups[groups["by"] == HORIZONS]).empty:
        return
    caption = (
        f"Scores by horizon, for the years with {FEWEST_IN_SUBGROUP} people or more, with 95% intervals. "
        "The people differ between years."
    )
    columns = [column for s in shown for column in (s, f"{s}_lo95", f"{s}_hi95", f"carried_{s}")]
    numbers = years[["group", "people", *columns]].rename(columns={"group": "year"}).astype({"year": int})
    inches = max(5, 3 * min(len(shown), 3)), 0.3 + 2.6 * -(-len(shown) // 3)
    with page.figure(caption, *inches, name="scores-by-year", numbers=numbers) as figure:
        for axes, score in zip(panels(figure, len(shown), 3), shown, strict=True):
            axes.fill_between(numbers["year"], numbers[f"{score}_lo95"], numbers[f"{score}_hi95"], **band(0))
            for number, (column, label) in enumerate({score: model, f"carried_{score}": "carry-forward"}.items()):
                axes.plot(numbers["year"], numbers[column], label=label, **series(number))
            axes.set(xlabel="Years after the history", ylabel=score_label(score))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        add_legend(figure, entry_inches=2)


def _calibration(page: Page, found: Evaluation) -> None:
    intervals, curves = found.summary["intervals"], reliability(found.rows)
    if intervals or len(curves):
        page.heading("Coverage and calibration", 3)
    if intervals:
        rows = [
            (
                measure_label(name),
                percent(row["coverage50"]),
                row["width50"],
                percent(row["coverage90"]),
                row["width90"],
            )
            for name, row in intervals.items()
        ]
        titles = ["Measure", "In the 50% interval", "Its mean width", "In the 90% interval", "Its mean width"]
        caption = "Shares of later visits. Where they are far from 50% and 90%, run cogfuse calibrate."
        page.table(pd.DataFrame(rows, columns=titles), caption)
    if len(curves):
        scored_as = {name: merge["into"] for name, merge in found.summary.get("merged", {}).items()}
        caption = "Diagnosis probabilities, in bands. Well calibrated ones lie on the dotted diagonal."
        with page.figure(caption, 5.2, 3.3, name="diagnosis-calibration", numbers=curves) as figure:
            axes = figure.subplots()
            axes.plot([0, 1], [0, 1], **GUIDE)
            for name, curve in curves.groupby("diagnosis", sort=False):
                look = series(DIAGNOSES.index(name))
                label = " or ".join(DIAGNOSIS_NAMES[own] for own in DIAGNOSES if scored_as.get(own, own) == name)
                axes.plot(curve["forecast"], curve["observed"], label=label, **look)
            axes.set(xlabel="Forecast probability (%)", ylabel="Visits with that diagnosis (%)")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(PercentFormatter(1, symbol=""))
            figure.legend(loc="outside right upper")


def _subgroups(page: Page, found: Evaluation) -> None:
    if (groups := shown_subgroups(found)).empty:
        return
    page.heading("By horizon and subgroup", 3)
    names = groups["group"].mask(groups["by"] == "Baseline diagnosis", groups["group"].map(DIAGNOSIS_NAMES))
    by = groups["by"].mask(groups["by"].duplicated(), "")
    table = pd.DataFrame({"By": by, "Group": names, "People": groups["people"]})
    for score in subgroup_headlines(found):
        decimals = score_decimals(found.summary, score)
        for name, title in ((score, score_label(score)), (f"gain_{score}", f"Gain in {score_label(score)}")):
            table[title] = [estimate(row[name], limits_in(row, name), decimals) for _, row in groups.iterrows()]
    hidden = len(found.subgroups) - len(groups)
    caption = "Gains are over carry-forward. With so many 95% intervals, a few will miss by chance."
    caption += (
        f" Left out: {counted(hidden, 'group')} with fewer than {FEWEST_IN_SUBGROUP} people, or no score."
        * bool(hidden)
    )
    page.table(table, caption, keys=2)


def _enrichment(page: Page, table: pd.DataFrame, months: int) -> None:
    if table.empty:
        return
    page.heading("Enriching a trial", 3)
    plan = Plan(DEMENTIA, months)
    page.text(
        "People without dementia are screened at their first diagnosis, by their forecast risk of dementia "
        f"{months} months later. The event rate is the share who develop it by then, with onset between visits and "
        f"death competing. Sizes are for both arms, to find a {plan.effect:.0%} lower rate with {plan.power:.0%} power "
        f"at a two-sided {plan.alpha:.0%}, before dropout. cogfuse trial gives other designs."
    )
    rows = [
        {
            "Risk at least": percent(row["threshold"]),
            "Eligible here": int(row["eligible"]),
            "Event rate": percent(row["event_rate"]),
            "Sample size, unadjusted": size_estimate(row, "sample_size"),
            "People to screen for it": row["people_to_screen"],
            "Size adjusted for baseline": row["baseline_adjusted"],
            "Size with the forecast too": row["prognostic"],
        }
        for _, row in table.iterrows()
    ]
    page.table(pd.DataFrame(rows))


def _participants(page: Page, found: Evaluation) -> None:
    scored = found.cohort.select(found.rows["subject"])
    features = {name: feature for name, feature in scored.features.items() if name in DESCRIBED_BY}
    page.heading("Participants", 3)
    page.table(
        table_one(scored, features, FEWEST_SUMMARISED),
        f"The scored people. {TABLE_ONE_KEY} Nothing is shown for fewer than {FEWEST_SUMMARISED} people.",
    )


def _comparison(page: Page, schema: Schema, cohort: Cohort, shift: Shift) -> None:
    page.heading("Compared with the training data", 3)
    features, values = shift.features.set_index("feature"), schema.table(cohort)
    absent = features["state"] == "absent"
    if absent.any():
        page.text(f"Absent here, though in the training data: {some(map(feature_name, features.index[absent]), 60)}.")
    if schema.freesurfer and set(cohort.freesurfer) - set(schema.freesurfer):
        then, now = (some(map(tool_name, tools)) for tools in (schema.freesurfer, cohort.freesurfer))
        page.notice(
            f"Volumes were measured by {then} in training, and by {now} here. Tools, and versions of one tool, "
            "measure differently."
        )
    features = features[~absent]
    enough = (values.groupby("subject")[list(features.index)].count() > 0).sum() >= FEWEST_SUMMARISED
    table = {
        "Feature": features.index.map(lambda name: CODED.get(name) or measure_label(name)),
        "Mean in training": features["training_mean"],
        "Mean here": features["mean"].where(enough),
        "Shift (training SD)": features["shift"].where(enough).map(lambda value: estimate(value, None, 2)),
        "State": features["state"].where(enough),
        "Visits without it": values[features.index].isna().mean().map(percent),
    }
    caption = f"Over all visits. No mean is shown here for a feature of fewer than {FEWEST_SUMMARISED} people."
    page.table(pd.DataFrame(table), caption)
