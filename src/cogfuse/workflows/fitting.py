"""Fits a forecaster with all that goes with it: its encoder, its calibration and its records."""

from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.deaths import unmatched_deaths
from cogfuse.core.cohorts.pooling import pooled_id, unpooled
from cogfuse.core.cohorts.roster import Roster, people_of
from cogfuse.core.errors import InputError, some
from cogfuse.core.group_sizes import FEWEST_HELD_OUT, FEWEST_SUMMARISED
from cogfuse.core.models.backtest import (
    WITHOUT_SCANS,
    backtest,
    cross_tuned,
    folds_of,
    followed_people,
    training_split,
)
from cogfuse.core.models.carry_forward import CarryForward
from cogfuse.core.models.forecaster import Fold, Forecaster
from cogfuse.core.models.horizon import FOLLOW_UP
from cogfuse.core.models.manifest import Manifest
from cogfuse.core.models.schema import Schema
from cogfuse.core.outputs import digest_of
from cogfuse.core.progress import log
from cogfuse.preprocess.histories import Preprocessing
from cogfuse.registry import TrainedModel, new_forecaster
from cogfuse.registry.averaged import AveragedModel
from cogfuse.registry.trained import COHORTS, harmonised
from cogfuse.workflows.encoders import default_extractor, real_scans_record
from cogfuse.workflows.inputs import scan_digests

if TYPE_CHECKING:
    from cogfuse.imaging.extractor import FeatureExtractor


def fit_model(
    name: str, forecaster: Forecaster[Any], cohort: Cohort, checkpoints: Path | None = None, calibrated: bool = True
) -> TrainedModel:
    from cogfuse.evaluation.calibration import Calibration
    from cogfuse.tabular.course import Course
    from cogfuse.tabular.course.landmarks import FollowedVisits

    settings = forecaster.settings
    checkpoints = (
        checkpoints and checkpoints / cohort.digest[:16] / digest_of(name, settings.model_dump(mode="json"))[:16]
    )
    if cohort.sources:
        return _averaged(name, forecaster, cohort, checkpoints, calibrated)
    extractor = forecaster.extractor or default_extractor(settings, cohort, checkpoints)
    unfitted = forecaster.schema

    @cache
    def preprocessing_of(people: frozenset[str]) -> Preprocessing:
        own = cohort.select(people)
        embeddings = extractor.adjusted(None).features(own) if extractor else None
        return Preprocessing.fit(own, unfitted, settings.preprocessing, embeddings)

    def preprocessed_by(people: list[str]) -> tuple[Cohort, "FeatureExtractor | None"]:
        steps = preprocessing_of(frozenset(people))
        return steps.measured(cohort), harmonised(extractor, steps)

    # Everyone first, so that failed scans are counted in the whole cohort and not in a fold.
    everyone = frozenset(cohort.people)
    preprocessing = preprocessing_of(everyone)
    for remark in preprocessing.outliers_in(cohort):
        log.warning("%s: %s", cohort.name, remark)
    measured, reading = preprocessed_by(cohort.people)
    forecaster = type(forecaster)(settings, Schema.fit(measured, unfitted.targets)).using(reading)
    forecaster.preprocessed_by = preprocessed_by
    forecaster.fit(measured, checkpoints)
    schema = forecaster.schema
    if not (folds := forecaster.held_out) and (calibrated or forecaster.needs_evidence):
        forecaster, folds = _refitted(forecaster, measured, checkpoints)
    forecaster.preprocessed_by = None  # it holds the training people
    rows = pd.concat([fold.rows for fold in folds], ignore_index=True) if folds and calibrated else None

    def calibration(rows: pd.DataFrame | None) -> Calibration:
        # A course's rates are fitted to what happened, so its probabilities need no further scaling.
        return (
            Calibration()
            if rows is None
            else Calibration.fit(rows, schema, settings.calibration.probabilities and not settings.course)
        )

    landmarks = (
        FollowedVisits.of(preprocessing.completed(measured), forecaster, folds)
        if settings.course and schema.classes
        else None
    )
    course, trend_errors = None, pd.DataFrame()
    if settings.course:
        course = Course.starting(schema, settings.course, measured)
        trend_errors = course.trend_errors(forecaster, folds, measured)
        course = course.fitted(schema, settings.course, trend_errors, landmarks)
    model = TrainedModel(
        _manifest(name, forecaster, cohort, rows),
        _roster(forecaster, cohort),
        forecaster,
        calibration(rows),
        course,
        preprocessing,
    )
    _warn(model, measured, calibrated)
    if rows is None:
        return model

    def without(people: list[str], fold: Fold) -> TrainedModel:
        own = course
        if course and settings.course:
            errors = trend_errors.drop(people, errors="ignore")
            own = course.fitted(schema, settings.course, errors, landmarks and landmarks.without(people))
        return replace(
            model,
            forecaster=fold.forecaster,
            calibration=calibration(rows[~rows["subject"].isin(people)]),
            course=own,
            preprocessing=preprocessing_of(everyone - set(fold.people)),
        )

    # A lone fold is halved, so that each half has the other's errors for its intervals.
    step = 1 if folds[1:] else 2
    parts = [(fold.people[start::step], fold) for fold in folds for start in range(step)]
    return replace(model, folds=tuple((people, without(people, fold)) for people, fold in parts))


def _averaged(
    name: str, union: Forecaster[Any], pooled: Cohort, checkpoints: Path | None, calibrated: bool
) -> AveragedModel:
    """A model of each cohort, for those of the targets that it follows."""
    parts, sources, values = [], unpooled(pooled), union.settings.model_dump(mode="json")
    for source in sources.values():
        if not (targets := [target for target in union.schema.targets if target in Schema.followed(source)]):
            raise InputError(f"{source.name} follows none of the targets ({some(union.schema.targets)}). Leave it out.")
        log.info("Training on %s, to forecast %s.", source.name, ", ".join(targets))
        if union.settings.scans == "required" and source.scans.empty:
            raise InputError(f"{source.name} has no scans for {name} to use. Leave it out, or train another model.")
        forecaster = new_forecaster(name, values | {"targets": targets}, source).using(
            union.extractor if len(source.scans) else None
        )
        parts.append(fit_model(name, forecaster, source, checkpoints, calibrated))
    whole = CarryForward(union.settings, union.schema).using(
        next(filter(None, (part.forecaster.extractor for part in parts)), None)
    )
    manifest = _manifest(name, whole, pooled, None)
    cohorts = [{key: part.manifest.trained_on[key] for key in ("name", "people")} for part in parts]
    changes = {
        "trained_on": manifest.trained_on | {COHORTS: cohorts},
        "simulated": any(part.manifest.simulated for part in parts),
    }
    model = AveragedModel.of(manifest.model_copy(update=changes), whole, parts)
    folds = [
        (
            [pooled_id(number, person) for person in people],
            replace(model, parts=(*parts[:place], refitted, *parts[place + 1 :])),
        )
        for place, (number, part) in enumerate(zip(sources, parts, strict=True))
        for people, refitted in part.folds
    ]
    return replace(model, folds=tuple(folds))


def _refitted(
    forecaster: Forecaster[Any], cohort: Cohort, checkpoints: Path | None
) -> tuple[Forecaster[Any], list[Fold]]:
    """The model is trained again without one fold after another, until enough people have been held out."""
    schema, settings = forecaster.schema, forecaster.settings
    followed, siblings, splits = set(followed_people(cohort, schema)), [], []
    held_out: list[list[str]] = []
    for number, (training, held) in enumerate(folds_of(cohort, schema, settings.calibration.folds, settings.seed)):
        if (
            len(followed) < FEWEST_HELD_OUT
            or len(followed.intersection(chain(*held_out))) >= settings.calibration.people
        ):
            break
        log.info("Calibrating, fold %d: training again without %d people.", number + 1, len(held.people))
        sibling, training, held = forecaster.apart(training, held)
        sibling.fit(training, checkpoints and checkpoints / f"fold-{number}")
        siblings.append(sibling)
        held_out.append(held.people)
        splits.append(training_split(held, schema, settings.seed))
    siblings, evidence = cross_tuned(siblings, splits)
    return forecaster.tuned(evidence), [
        Fold(people, own, backtest(own, split)) for people, own, split in zip(held_out, siblings, splits, strict=True)
    ]


def _manifest(name: str, forecaster: Forecaster[Any], cohort: Cohort, rows: pd.DataFrame | None) -> Manifest:
    from cogfuse.evaluation.bootstrap import gains

    months, extractor = cohort.visits.groupby("subject")["month"], forecaster.extractor
    trained_on = {
        "name": cohort.name,
        "digest": cohort.digest,
        "people": len(cohort.people),
        "visits": len(cohort.visits),
        FOLLOW_UP: int((months.max() - months.min()).nlargest(FEWEST_SUMMARISED).min()),
        **real_scans_record(cohort, extractor),
    }
    if rows is not None:
        trained_on["held_out_people"] = rows["subject"].nunique()
        if extractor:
            trained_on["scan_gain"] = gains(*(rows[rows["variant"] == variant] for variant in ("half", WITHOUT_SCANS)))
    return Manifest(
        model=name,
        settings=forecaster.settings.model_dump(mode="json"),
        simulated=cohort.simulated or bool(extractor and extractor.manifest.simulated),
        trained_on=trained_on,
        features=forecaster.schema,
    )


def _roster(forecaster: Forecaster[Any], cohort: Cohort) -> Roster:
    roster = Roster.of(people_of(cohort).values())
    if extractor := forecaster.extractor:
        roster |= Roster.of((), scan_digests(cohort)) | (extractor.roster or Roster(complete=False))
    return roster


def _warn(model: TrainedModel, cohort: Cohort, calibrated: bool) -> None:
    if calibrated and (bare := [name for name in model.schema.measures if name not in model.calibration.intervals]):
        log.warning(
            "%s will have no intervals: they need %d held-out people with follow-up.", some(bare), FEWEST_HELD_OUT
        )
    for caution in [*model.cautions, *unmatched_deaths(cohort)] if calibrated else ():
        log.warning("%s", caution)
