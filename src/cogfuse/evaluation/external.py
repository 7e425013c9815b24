"""One forecaster's results on one cohort, beside carry-forward's and any other model's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.deaths import unmatched_deaths
from cogfuse.core.cohorts.features import SCAN
from cogfuse.core.models.protocol import Forecasts, Split, forecast_beside_truth, halve
from cogfuse.evaluation.bootstrap import confidence_intervals, gains, resampled_scores
from cogfuse.evaluation.classes import class_merges, diagnoses_of, merged
from cogfuse.evaluation.risks.landmarks import DEMENTIA, Landmarks, forecast_risks
from cogfuse.evaluation.risks.scoring import AGAINST, MODEL, RiskEvaluation, evaluate_risks
from cogfuse.evaluation.scores import interval_scores, scores
from cogfuse.evaluation.shift import Shift
from cogfuse.evaluation.subgroups import groupings_of, subgroup_scores
from cogfuse.evaluation.trials.baseline import Baseline, screening_months
from cogfuse.evaluation.trials.design import Design, enrichment_table
from cogfuse.evaluation.trials.participants import Participants
from cogfuse.evaluation.trials.plan import Plan

HORIZONS = (12.0, 36.0, 60.0)
TRIAL_MONTHS = 36
THRESHOLDS = (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)


@dataclass(frozen=True)
class Rival:
    """A second model, with the cohort as it reads it: a forecaster, or a survival model's risks by subject."""

    cohort: Cohort
    model: Forecasts | pd.DataFrame


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    shift: Shift | None  # None for the model's own held-out people
    rows: pd.DataFrame  # as they were scored
    summary: dict[str, Any]  # as in metrics.json
    subgroups: pd.DataFrame
    enrichment: pd.DataFrame
    risks: list[RiskEvaluation]

    @classmethod
    def of(
        cls,
        model: Forecasts,
        carry_forward: Forecasts,
        cohort: Cohort,
        split: Split,
        shift: Shift | None,
        trial_months: int = TRIAL_MONTHS,
        horizons: Sequence[float] = HORIZONS,
        against: Rival | None = None,
    ) -> "Evaluation":
        as_given = forecast_beside_truth(model, split), forecast_beside_truth(carry_forward, split)
        merges = class_merges(diagnoses_of(cohort), model.schema.classes)
        rows, carried = (merged(part, merges) for part in as_given)
        draws = resampled_scores(rows)
        summary = {
            "simulated": cohort.simulated,
            "people": rows["subject"].nunique(),
            "visits": len(rows),
            **_beside_carry_forward(rows, carried, draws),
            "intervals": interval_scores(rows),
            "remarks": [*(shift.remarks if shift else []), *unmatched_deaths(cohort)],
        }
        if merges:
            summary |= _of_merging(merges, cohort, *as_given)
        if model.schema.uses_scans and len(split.history.scans):
            unscanned = forecast_beside_truth(model, split.with_history(split.history.without([SCAN])))
            summary["over_no_scans"] = gains(rows, merged(unscanned, merges), draws)
        if against and not isinstance(against.model, pd.DataFrame):
            summary |= _against(model, as_given[0], against.model, against.cohort)
        risks = _risks(model, cohort, horizons, against)
        summary["risks"] = {found.outcome: found.summary for found in risks}
        subgroups = subgroup_scores(rows, carried, split.history)
        return cls(cohort, shift, rows, summary, subgroups, trial_enrichment(model, cohort, trial_months), risks)


def trial_enrichment(model: Forecasts, cohort: Cohort, months: int) -> pd.DataFrame:
    """What `trial` gives for dementia, by its defaults, at each threshold of risk. Empty where the data cannot say."""
    if "DEM" not in model.schema.classes or "dx" not in cohort.features:
        return pd.DataFrame()
    baseline = Baseline.of(cohort, DEMENTIA, screening_months(cohort, DEMENTIA))
    if baseline.values.empty:
        return pd.DataFrame()
    screened = Participants.of(model, cohort, baseline, Plan(DEMENTIA, months))
    return enrichment_table(Design.of(screened, np.ones(len(screened), bool)).tightened(THRESHOLDS))


def _beside_carry_forward(rows: pd.DataFrame, carried: pd.DataFrame, draws: pd.DataFrame) -> dict[str, Any]:
    return {
        "scores": scores(rows),
        "ci95": confidence_intervals(draws),
        "carry_forward": scores(carried),
        "over_carry_forward": gains(rows, carried, draws),
    }


def _of_merging(merges: Mapping[str, str], cohort: Cohort, rows: pd.DataFrame, carried: pd.DataFrame) -> dict[str, Any]:
    """What was merged, with each one's share of the cohort's diagnoses, and the scores of the diagnoses left apart."""
    shares = cohort.visits["dx"].value_counts(normalize=True)
    rows, carried = (part.filter(regex="^(subject|dx|p_(cn|mci|dem))$") for part in (rows, carried))
    return {
        "merged": {name: {"into": into, "share": float(shares.get(name, 0))} for name, into in merges.items()},
        "unmerged": _beside_carry_forward(rows, carried, resampled_scores(rows)),
    }


def _against(model: Forecasts, rows: pd.DataFrame, other: Forecasts, cohort: Cohort) -> dict[str, Any]:
    """On the targets that both have, and the diagnoses that both tell apart."""
    shared = [name for name in model.schema.targets if name in other.schema.targets]
    merges = class_merges(diagnoses_of(cohort), model.schema.classes, other.schema.classes)
    both = []
    for own, part in ((model, rows), (other, forecast_beside_truth(other, halve(cohort)))):
        unshared = [f"{name}{end}" for name in own.schema.targets if name not in shared for end in ("", "_forecast")]
        both.append(merged(part.drop(columns=unshared, errors="ignore"), merges))
    both = [part.dropna(subset=shared, how="all") for part in both]
    return {"against": scores(both[1]), "over_against": gains(*both), "merged_for_against": merges}


def _risks(model: Forecasts, cohort: Cohort, horizons: Sequence[float], against: Rival | None) -> list[RiskEvaluation]:
    if "dx" not in cohort.features:
        return []
    from_baseline = against is not None and isinstance(against.model, pd.DataFrame)
    landmarks = Landmarks.of(cohort, every_visit=not from_baseline)
    risks = {MODEL: forecast_risks(model, cohort, landmarks, horizons)}
    if against and from_baseline:
        risks[AGAINST] = landmarks.with_risks(against.model)
    elif against:
        risks[AGAINST] = forecast_risks(against.model, against.cohort, landmarks, horizons)
    return evaluate_risks(landmarks, risks, groupings_of(cohort))
