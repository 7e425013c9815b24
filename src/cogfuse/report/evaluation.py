"""The report of `evaluate`. It holds no participant's id or row."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.ticker import MaxNLocator

from cogfuse.core.manifest import Manifest
from cogfuse.evaluation.external import Evaluation
from cogfuse.evaluation.protocol import HORIZON_MONTHS
from cogfuse.evaluation.scores import higher_is_better, score_label, scores_by_year
from cogfuse.report.page import MARKERS, Page

FEWEST_PEOPLE_A_POINT = 5


def evaluation_page(manifest: Manifest, evaluations: Mapping[str, Evaluation], cautions: list[str]) -> Page:
    digests = {f"{name} digest": evaluation.cohort.digest[:12] for name, evaluation in evaluations.items()}
    provenance = {"model digest": manifest.digest[:12], "seed": manifest.settings["seed"], **digests}
    page = Page(f"Evaluation of {manifest.model}", provenance)
    for caution in cautions:
        page.notice(caution)
    trained = manifest.trained_on
    page.text(
        f"The model was trained on {trained['name']}: {trained['people']:,} people and {trained['visits']:,} visits."
    )
    page.text(
        f"The first half of each person's visits is the history. Later visits up to {HORIZON_MONTHS} months ahead are "
        "scored against the nearest monthly forecast. Mean absolute error (MAE) is averaged within a person and then "
        "over people; diagnosis scores pool all visits. Carry-forward repeats the last known value."
    )
    for name, evaluation in evaluations.items():
        page.heading(f"{name} (simulated)" if evaluation.cohort.simulated else name)
        _scores(page, manifest.model, evaluation)
        _by_horizon(page, manifest.model, evaluation)
        page.heading("Compared with the training data", 3)
        for remark in evaluation.comparison.remarks:
            page.text(remark)
        features = evaluation.comparison.features
        if evaluation.rows["subject"].nunique() >= FEWEST_PEOPLE_A_POINT:
            titles = ["Feature", "Mean in training", "Mean here", "Shift (training SD)", "State"]
            page.table(features[features["state"] != "absent"].set_axis(titles, axis=1))
    return page


def _scores(page: Page, model: str, evaluation: Evaluation) -> None:
    summary = evaluation.summary()
    rows = [
        (score_label(score), "higher" if higher_is_better(score) else "lower", value, summary["carry_forward"][score])
        for score, value in summary["scores"].items()
    ]
    caption = f"{summary['visits']:,} later visits of {summary['people']:,} people."
    page.table(pd.DataFrame(rows, columns=["Score", "Better is", model, "Last value carried forward"]), caption)


def _by_horizon(page: Page, model: str, evaluation: Evaluation) -> None:
    curves = {model: scores_by_year(evaluation.rows), "last value": scores_by_year(evaluation.carried_rows)}
    curves = {name: curve[curve["people"] >= FEWEST_PEOPLE_A_POINT] for name, curve in curves.items()}
    shown = [score for score in curves[model].dropna(axis=1, how="all") if score == "mauc" or score.endswith("_mae")]
    if not shown:
        return
    caption = f"Scores by horizon. Years with fewer than {FEWEST_PEOPLE_A_POINT} people are left out."
    with page.figure(caption, width=max(5, 3.1 * len(shown))) as figure:
        for axes, score in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
            for (name, curve), marker in zip(curves.items(), MARKERS, strict=False):
                axes.plot(curve["year"], curve[score], marker=marker, label=name)
            axes.set(xlabel="Years after the last history visit", ylabel=score_label(score))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
