"""The `ensemble` forecaster: a weighted mean of flexible models, which leans on simple ones where those are unsafe."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.group_sizes import FEWEST_HELD_OUT
from cogfuse.core.models.backtest import (
    ANY_SITE,
    AS_RECORDED,
    WITH_GAPS,
    backtests_of,
    covariates,
    cross_tuned,
    folds_of,
    followed_people,
    strata_of,
    training_split,
)
from cogfuse.core.models.forecaster import Fold, Forecaster, Prediction
from cogfuse.core.models.manifest import read_record
from cogfuse.core.models.protocol import Split
from cogfuse.core.models.readings import schema_with_readings, with_readings
from cogfuse.core.outputs import write_json
from cogfuse.core.progress import log
from cogfuse.fusion.settings import EnsembleSettings, Member
from cogfuse.fusion.weighting import Blend, Weights, fit_weights

if TYPE_CHECKING:
    from cogfuse.fusion.forecaster import Fusion
    from cogfuse.imaging.extractor import FeatureExtractor

BLEND_FILE = "blend.json"
# Named by path, so that only the members in use load their libraries. Given scans, the network is FUSED.
CLASSES: dict[Member, str] = {
    "network": "tabular.profuse.adapted:ProFuseTTA",
    "trees": "tabular.l2c.xgb:L2CXGB",
    "dense": "tabular.l2c.fnn:L2CFNN",
    "mixed": "tabular.mixed:Mixed",
    "line": "tabular.median_line:MedianLine",
    "carried": "core.models.carry_forward:CarryForward",
}
FUSED = "fusion.forecaster:Fusion"
SIMPLE: tuple[Member, ...] = ("line", "carried")
# Trained on one stratum and tried on the other. The trees stand for the networks too, being far quicker.
ON_TRIAL: tuple[Member, ...] = ("trees", "mixed", *SIMPLE)
FAR_PRIOR = [0.2, 0.05, 0.5, 0.25]
# Two halves of one study differ less than two studies do, so this much is set aside for the person's own last value.
FAR_CARRIED = 0.5
# Practice and schooling move a test's scores by about this many standard deviations from one study to the next, so a
# smaller change says nothing about someone from elsewhere.
FAR_LEAST_CHANGE = 0.1
# With many inputs absent the flexible members have less to go by, as if the cohort were this many times smaller.
SPARSE_DISCOUNT = 3
CARRIED_SHARE = 0.2  # of the simple members' prior weight

Members = dict[Member, Forecaster[Any]]


class _Saved(Blend, frozen=True, extra="forbid"):
    folds: int
    scans: bool = False  # only older files say it here


class Ensemble(Forecaster[EnsembleSettings]):
    settings_type = EnsembleSettings
    folds: list[Members]  # as trained without each fold
    blend: Blend

    def fit(self, cohort: Cohort, checkpoints: Path | None = None) -> None:
        settings, schema, people = self.settings, self.schema, len(followed_people(cohort, self.schema))
        if people < FEWEST_HELD_OUT:
            self.folds = [self._fitted(settings.members, 0, cohort, checkpoints)]
            self.blend = Blend(members=settings.members, weights=self._priors(people))
            return
        unfitted, folds, held_out, splits = [], [], [], []
        for fold, (training, held) in enumerate(folds_of(cohort, schema, settings.calibration.folds, settings.seed)):
            log.info("Training the ensemble's members, fold %d of %d.", fold + 1, settings.calibration.folds)
            without, training, held = self.apart(training, held)
            unfitted.append(without)
            folds.append(without._fitted(settings.members, fold, training, checkpoints))
            held_out.append(held.people)
            splits.append(training_split(held, schema, settings.seed))
        for name in settings.members:
            for members, tuned in zip(folds, cross_tuned([own[name] for own in folds], splits)[0], strict=True):
                members[name] = tuned
        backtests = [
            backtests_of(members.values(), replace(split, history=self._read(members, split.history)), schema)
            for members, split in zip(folds, splits, strict=True)
        ]
        across_strata = self._across_strata(cohort, checkpoints)
        self.folds = [{name: own.with_extractor(self.extractor) for name, own in members.items()} for members in folds]
        self.blend = self._blend(_joined(backtests), across_strata, people)
        for fold, (without, held_people) in enumerate(zip(unfitted, held_out, strict=True)):
            others = [rows[~rows["subject"].isin(held_people)] for rows in across_strata]
            without.folds = [folds[fold]]
            without.blend = self._blend(_joined(backtests[:fold] + backtests[fold + 1 :]), others, people)
            self.held_out.append(Fold(held_people, without, without.blend.of_rows(backtests[fold])))

    def predict(self, history: Cohort, at: pd.DataFrame) -> Prediction:
        schema, people = self.schema, covariates(self.schema, history, at["subject"])
        histories = [self._read(members, history) for members in self.folds]
        answers = [
            [member.predict(own, at) for member in members.values()]
            for members, own in zip(self.folds, histories, strict=True)
        ]
        measures = np.mean([[schema.within_scales(own.measures) for own in fold] for fold in answers], 0)
        probabilities = np.mean([[own.probabilities for own in fold] for fold in answers], 0)
        blended = [self.blend.of(name, measures[..., [place]], people) for place, name in enumerate(schema.measures)]
        return Prediction(
            np.hstack(blended) if blended else measures[0],
            self.blend.of("dx", probabilities, people) if schema.classes else probabilities[0],
        )

    def evidence(self, split: Split) -> pd.DataFrame | None:
        return self.folds[0]["network"].evidence(split) if "network" in self.folds[0] else None

    def tuned(self, evidence: pd.DataFrame | None) -> Self:
        return self._with_each(lambda member: member.tuned(evidence))

    def with_extractor(self, extractor: "FeatureExtractor | None") -> Self:
        return self._with_each(lambda member: member.with_extractor(extractor)).using(extractor)

    def write(self, folder: Path) -> None:
        write_json(self.blend.model_dump(mode="json") | {"folds": len(self.folds)}, folder / BLEND_FILE)
        for fold, members in enumerate(self.folds):
            for name, member in members.items():
                (folder / f"{name}-{fold}").mkdir()
                member.write(folder / f"{name}-{fold}")

    def read(self, folder: Path) -> None:
        self.blend = saved = read_record(_Saved, folder / BLEND_FILE)
        self.folds = [self._members(saved.members, fold) for fold in range(saved.folds)]
        for fold, members in enumerate(self.folds):
            for name, member in members.items():
                member.read(folder / f"{name}-{fold}")

    def _with_each(self, change: Callable[[Forecaster[Any]], Forecaster[Any]]) -> Self:
        changed = self.sibling()
        changed.blend = self.blend
        changed.folds = [{name: change(member) for name, member in members.items()} for members in self.folds]
        return changed

    def _members(self, names: Iterable[Member], fold: int) -> Members:
        changes, members = {"seed": self.settings.seed * self.settings.calibration.folds + fold}, {}
        for name in names:
            kind = resolve_name("cogfuse." + (FUSED if name == "network" and self.extractor else CLASSES[name]))
            schema = schema_with_readings(self.schema) if self._shares_readings and name != "network" else self.schema
            members[name] = kind(getattr(self.settings, name).model_copy(update=changes), schema).using(self.extractor)
        return members

    def _fitted(self, names: Iterable[Member], fold: int, training: Cohort, checkpoints: Path | None) -> Members:
        members = self._members(names, fold)
        for name in sorted(members, key=lambda name: name != "network"):
            members[name].fit(training, checkpoints and checkpoints / f"{name}-{fold}")
            if name == "network" and self._shares_readings:
                training = with_readings(training, cast("Fusion", members[name]).training_readings)
                # Another encoder must not resume this run.
                checkpoints = (
                    checkpoints and checkpoints / replace(training, visits=training.visits.round(3)).digest[:16]
                )
        return members

    @property
    def _shares_readings(self) -> bool:
        return bool(self.extractor) and self.settings.share_readings and "network" in self.settings.members

    def _read(self, members: Members, history: Cohort) -> Cohort:
        """The history as one fold's members take it."""
        if not self._shares_readings:
            return history
        return with_readings(history, cast("Fusion", members["network"]).readings(history))

    def _priors(self, people: float) -> Weights:
        """The fewer the people, the more the simple members count. They have no say in the diagnosis."""
        names, small = np.array(self.settings.members), self.settings.small_cohort
        flexible = ~np.isin(names, SIMPLE)
        simple = (1 - CARRIED_SHARE) * (names == "line") + CARRIED_SHARE * (names == "carried")
        of_measures = people * flexible / max(flexible.sum(), 1) + small * simple if small else np.ones(len(names))
        priors = dict.fromkeys(self.schema.targets, of_measures)
        if self.schema.classes and flexible.any():
            priors["dx"] = flexible
        return {target: (prior / prior.sum()).tolist() for target, prior in priors.items()}

    def _across_strata(self, cohort: Cohort, checkpoints: Path | None) -> list[pd.DataFrame]:
        """The backtests of the members `ON_TRIAL`, for people who have the measures but lack other inputs."""
        if not (self.schema.measures and set(ON_TRIAL) <= set(self.settings.members)):
            return []
        schema, trials = self.schema.model_copy(update={"classes": {}}), []
        for number, (training, held) in enumerate(strata_of(cohort, schema), self.settings.calibration.folds):
            members = type(self)(self.settings, schema)._fitted(ON_TRIAL, number, training, checkpoints)
            split = training_split(held, schema, self.settings.seed, WITH_GAPS, kept=schema.measures)
            trials.append(backtests_of(members.values(), split, schema))
        return _joined(trials)

    def _blend(self, backtests: list[pd.DataFrame], trials: list[pd.DataFrame], people: int) -> Blend:
        names, schema, priors = self.settings.members, self.schema, self._priors(people)

        def fitted(rows: list[pd.DataFrame], priors: Weights, measured: bool | None = True) -> Weights:
            return fit_weights(rows, schema, priors, self.settings.even_weights_prior, measured)

        simple = np.isin(names, SIMPLE)
        if simple.all() or not simple.any() or not schema.measures:
            return Blend(members=names, weights=fitted(backtests, priors, None))
        recorded, with_gaps = _of_variants(backtests, AS_RECORDED), _of_variants(backtests, WITH_GAPS)
        of_dx = fitted(backtests, {"dx": priors.pop("dx")}, None) if schema.classes else {}
        sparse = fitted(with_gaps, dict.fromkeys(priors, self._priors(people / SPARSE_DISCOUNT)[schema.measures[0]]))
        far = {}
        for name, (flexible, *others) in (fitted(trials, dict.fromkeys(priors, FAR_PRIOR)) if trials else {}).items():
            shares = pd.Series(sparse[name], names).drop(list(ON_TRIAL[1:])) + 1e-9
            shares = (flexible * shares / shares.sum()).to_dict() | dict(zip(ON_TRIAL[1:], others, strict=True))
            far[name] = [(1 - FAR_CARRIED) * shares[member] + FAR_CARRIED * (member == "carried") for member in names]
        usual = min(recorded[0]["missing"].median(), 0.9) if len(recorded[0]) else 0
        return Blend(
            members=names,
            weights=of_dx | fitted(recorded, priors),
            sparse_weights=sparse,
            far_weights=far,
            unmeasured_weights=fitted(backtests, dict.fromkeys(priors, (~simple / (~simple).sum()).tolist()), False),
            missing=(usual, usual + (1 - usual) * ANY_SITE.ratio),
            least_changes={
                name: FAR_LEAST_CHANGE * own.std
                for name, own in schema.variables.items()
                if name in schema.measures and own.modality == "cognition"
            },
        )


def _joined(folds: Sequence[list[pd.DataFrame]]) -> list[pd.DataFrame]:
    """Each member's rows, from all the folds."""
    return [pd.concat(parts, ignore_index=True) for parts in zip(*folds, strict=True)]


def _of_variants(members: list[pd.DataFrame], variants: tuple[str, ...]) -> list[pd.DataFrame]:
    return [rows[rows["variant"].isin(variants)] for rows in members]
