"""A course that could happen: it starts from the person's present state, is smooth, and its risks never fall."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import PROBABILITIES
from cogfuse.core.cohorts.splits import followed, shuffled
from cogfuse.core.group_sizes import FEWEST_SUMMARISED
from cogfuse.core.models.backtest import by_fold
from cogfuse.core.models.forecaster import Answering, CourseSettings, Fold, Forecaster
from cogfuse.core.models.pairs import latest_values
from cogfuse.core.models.protocol import halve
from cogfuse.core.models.schema import Schema
from cogfuse.tabular.course.curves import curve, present_level, without_recovery
from cogfuse.tabular.course.landmarks import SIGNAL_MONTHS, FollowedVisits, signals
from cogfuse.tabular.course.late_scans import joined
from cogfuse.tabular.course.summaries import summarised
from cogfuse.tabular.course.transitions import Transitions

MOST_TREND_PEOPLE = 200
# How much lower the training people's error must be for a measure to be let improve throughout, or turn back.
GAIN_TO_IMPROVE, GAIN_TO_TURN = 0.02, 0.1


class Course(BaseModel, frozen=True, extra="forbid"):
    knots: list[float]
    trends: dict[str, int]  # by measure: 1 if it only rises, -1 if it only falls, and 0 if it may turn
    transitions: Transitions | None
    carried: bool  # the diagnosis stays as it is
    worst_seen: dict[str, float] = {}  # by measure, among those whom it learned from

    @classmethod
    def starting(cls, schema: Schema, settings: CourseSettings, cohort: Cohort) -> Self:
        """With its knots, which depend on when visits took place, and `worst_seen`. It has yet to be `fitted`."""
        gaps, knots = cohort.visits.groupby("subject")["month"].diff(), sorted({*settings.knots, SIGNAL_MONTHS})
        # A model knows nothing of horizons much shorter than the gaps between its training visits.
        first = min(np.searchsorted(knots, 0.7 * gaps.quantile(0.1)), knots.index(SIGNAL_MONTHS), len(knots) - 2)
        trends = _trends(schema, pd.DataFrame())
        course = cls(knots=knots[first:], trends=trends, transitions=None, carried=settings.diagnosis == "carried")
        return course._having_seen(schema, cohort)

    def trend_errors(self, forecaster: Forecaster[Any], folds: Sequence[Fold], cohort: Cohort) -> pd.DataFrame:
        """Of a sample's later visits, by subject, had each measure worsened (1), improved (-1) or been free (0)."""
        schema = forecaster.schema
        split = halve(cohort.select(shuffled(followed(cohort), forecaster.settings.seed)[:MOST_TREND_PEOPLE]))
        if not self.trends or split.truth.empty:
            return pd.DataFrame()
        questions = self._questions(split.history)
        asked = pd.concat(
            own.forecast(split.history, part).set_axis(part.index)
            for own, part in by_fold(questions, forecaster, folds)
        ).sort_index()
        at, errors = split.truth[["subject", "months_ahead"]], {}
        for sign in (1, -1, 0):
            course = self.model_copy(update={"trends": {name: sign * trend for name, trend in self.trends.items()}})
            answers = course._from_knots(schema, asked, split.history, at)
            errors[sign] = (answers[schema.measures] - split.truth.reindex(columns=schema.measures)).abs()
        return pd.concat(errors, axis=1).set_axis(at["subject"])

    def fitted(
        self, schema: Schema, settings: CourseSettings, trend_errors: pd.DataFrame, landmarks: FollowedVisits | None
    ) -> Self:
        transitions = landmarks and Transitions.fit(landmarks, schema, settings.diagnosis == "history")
        return self.model_copy(update={"trends": _trends(schema, trend_errors), "transitions": transitions})

    def at_site(self, forecaster: Forecaster[Any], local: Cohort) -> Self:
        course = self._having_seen(forecaster.schema, local)
        if not self.transitions or "dx" not in local.features:
            return course
        knows_deaths = "death_month" in local.visits and bool(local.visits["death_month"].notna().any())
        return course.model_copy(
            update={"transitions": self.transitions.at_site(FollowedVisits.of(local, forecaster), knows_deaths)}
        )

    def answers(self, schema: Schema, asking: Answering, history: Cohort, at: pd.DataFrame) -> pd.DataFrame:
        """The forecast table for `at`, from what `asking` the model at the knots gives."""
        answers = self._from_knots(schema, asking(history, self._questions(history)), history, at)
        lags = history.scan_months.groupby(history.visits["subject"]).max() - history.last_months
        if len(lags := lags[lags > 1]):
            scanned, when = history.select(lags.index), lags.rename("months_ahead").reset_index()
            before, after = (
                self._from_knots(schema, asking(own, self._questions(own)), own, when).set_index("subject")
                for own in (scanned.until(scanned.last_months), scanned)
            )
            # A volume goes to what the scan measured, even if that is better than was forecast without it.
            trends = {name: trend * (schema.variables[name].modality != "mri") for name, trend in self.trends.items()}
            answers.update(joined(answers[answers["subject"].isin(lags.index)], before, after, trends))
            answers[schema.measures] = schema.within_scales(answers[schema.measures].to_numpy())
        return answers

    def _having_seen(self, schema: Schema, cohort: Cohort) -> Self:
        """The worst is the mean of a few people's, so that it is nobody's own value."""
        table, worst = schema.table(cohort), dict(self.worst_seen)
        for name in schema.measures:
            worse = schema.variables[name].direction
            people = (worse * table[name]).groupby(table["subject"]).max().dropna()
            if len(people) >= FEWEST_SUMMARISED:
                own = people.nlargest(FEWEST_SUMMARISED).mean()
                worst[name] = float(worse * max(own, worse * worst[name]) if name in worst else worse * own)
        return self.model_copy(update={"worst_seen": worst})

    def _from_knots(self, schema: Schema, asked: pd.DataFrame, history: Cohort, at: pd.DataFrame) -> pd.DataFrame:
        table = schema.table(history)
        person, months = pd.Index(history.people).get_indexer(at["subject"]), at["months_ahead"].to_numpy()
        answers, chances = at.copy(), {}
        if self.transitions:
            whole = int(months.max()) + 1
            before, share = months.astype(int), months % 1
            for name, values in self._chances(self.transitions, schema, table, asked, whole).items():
                chances[name] = (1 - share) * values[person, before] + share * values[person, before + 1]
        last = table.groupby("subject", sort=False)[schema.measures].last()
        curves = [
            curve(
                np.array(self.knots),
                without_recovery(
                    self._by_knot(asked[name]), last[name].to_numpy(), self.worst_seen.get(name), schema.variables[name]
                ),
                last[name].to_numpy(),
                trend,
                schema.variables[name].std,
                person,
                months,
            )
            for name, trend in self.trends.items()
        ]
        answers[schema.measures] = schema.within_scales(np.reshape(curves, (len(curves), len(at))).T)
        return answers.assign(**chances)

    def _questions(self, history: Cohort) -> pd.DataFrame:
        at = (
            history.last_months[history.people]
            .reset_index()
            .merge(pd.Series(self.knots, name="months_ahead"), how="cross")
        )
        return at.assign(month=at["month"] + at["months_ahead"])

    def _by_knot(self, column: pd.Series) -> np.ndarray:
        return column.to_numpy().reshape(-1, len(self.knots))

    def _chances(
        self, transitions: Transitions, schema: Schema, table: pd.DataFrame, asked: pd.DataFrame, months: int
    ) -> dict[str, np.ndarray]:
        is_last = ~table["subject"].duplicated(keep="last")
        dated = latest_values(table.assign(diagnosed=table["month"].where(table["dx"].notna())), ["dx", "diagnosed"])[
            is_last
        ]
        normal, impaired, demented = (self._by_knot(asked[name]) for name in PROBABILITIES)
        present = dated.assign(
            since=table["month"] - dated["diagnosed"],
            p_dem=np.minimum(present_level(np.array(self.knots), demented, np.zeros(len(dated))), demented[:, 0]),
            impaired=impaired[:, 0] / np.maximum(normal[:, 0] + impaired[:, 0], 1e-12),
        )
        own = signals(asked[asked["months_ahead"] == SIGNAL_MONTHS], schema).set_axis(present.index)
        chances = transitions.chances(summarised(table, schema)[is_last].join(own), present, months)
        if self.carried:
            kept = np.where(
                present[["dx"]].isna(),
                np.column_stack([normal[:, 0], impaired[:, 0], demented[:, 0]]),
                present[["dx"]].to_numpy() == np.arange(3),
            )
            chances |= {name: np.outer(kept[:, code], np.ones(months + 1)) for code, name in enumerate(PROBABILITIES)}
            chances["risk_dem"] = chances["p_dem"]
        return chances


def _trends(schema: Schema, errors: pd.DataFrame) -> dict[str, int]:
    """A measure only worsens, unless the training people clearly did otherwise."""
    signs = np.ones(len(schema.measures), int)
    if len(errors):
        worsening, improving, turning = (errors[sign].mean() for sign in (1, -1, 0))
        signs = np.where(improving < (1 - GAIN_TO_IMPROVE) * worsening, -1, 1)
        signs *= ~(turning < (1 - GAIN_TO_TURN) * np.minimum(worsening, improving))
    return {
        name: int(sign * schema.variables[name].direction) for sign, name in zip(signs, schema.measures, strict=True)
    }
