"""Forecasts of people whom a model has not seen, from which intervals, probabilities and weights are learned."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import SCAN
from cogfuse.core.cohorts.splits import partitions, shuffled
from cogfuse.core.group_sizes import FEWEST_HELD_OUT
from cogfuse.core.models.forecaster import Fold, Forecaster
from cogfuse.core.models.masking import Masker, MaskingSettings
from cogfuse.core.models.pairs import latest_values, queries_at
from cogfuse.core.models.protocol import Split, forecast_beside_truth, split_after
from cogfuse.core.models.schema import Schema

MOST_PEOPLE_A_FOLD = 500
USUAL_AGES = 2  # standard deviations from the training mean
ANY_SITE = MaskingSettings(ratio=0.5, spread=0.5, whole_modality=0)
# Each person is backtested from the first half of their visits and from a random visit, and again with inputs hidden.
AS_RECORDED = ("half", "random")
WITH_GAPS = ("half hidden", "random hidden")
WITHOUT_SCANS = "half without scans"


def followed_people(cohort: Cohort, schema: Schema) -> list[str]:
    table = schema.table(cohort)
    later = table[table["subject"].duplicated()].dropna(subset=schema.targets, how="all")
    return list(later["subject"].unique())


def folds_of(cohort: Cohort, schema: Schema, count: int, seed: int) -> Iterator[tuple[Cohort, Cohort]]:
    """The training and held-out people of each fold.

    Those without follow-up are held out too, since people who lived to a second visit would flatter the risks.
    """
    followed = followed_people(cohort, schema)
    for part in partitions(cohort, count, seed, set(followed))[: len(followed)]:
        yield cohort.select(set(cohort.people) - set(part)), cohort.select(part)


def strata_of(cohort: Cohort, schema: Schema) -> Iterator[tuple[Cohort, Cohort]]:
    """Halves that differ as cohorts do, each to be forecast from the other.

    One pair is by whole sites, or else young and old. The other is the healthier and the more ill at entry, as a
    volunteer study and a memory clinic are. Later scores must have no say, or one half would never decline.
    """
    first = cohort.visits.reindex(columns=["subject", "site", "age"]).groupby("subject").first()
    first = first.loc[followed_people(cohort, schema)]
    sizes = first["site"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    at_entry = schema.table(cohort).groupby("subject")[schema.measures].first().loc[first.index]
    illness = pd.DataFrame(
        schema.standardise(at_entry, schema.measures) * [schema.variables[name].direction for name in at_entry],
        first.index,
    ).mean(axis=1)
    for choices in (
        [first["site"].isin(sizes.index[::2]), first["age"] < first["age"].astype(float).quantile(0.5)],
        [illness < illness.quantile(0.5)],
    ):
        for half in [half for half in choices if min(half.sum(), (~half).sum()) >= FEWEST_HELD_OUT][:1]:
            one, other = (cohort.select(first.index[side]) for side in (half, ~half))
            yield from ((one, other), (other, one))


def training_split(
    held: Cohort, schema: Schema, seed: int, variants: tuple[str, ...] = (), kept: Sequence[str] = ()
) -> Split:
    """The backtest of a sample of a fold's people, by default in every variant."""
    variants = variants or (*AS_RECORDED, *WITH_GAPS, *([WITHOUT_SCANS] if schema.uses_scans else []))
    sample = held.select(shuffled(followed_people(held, schema), seed)[:MOST_PEOPLE_A_FOLD])
    return backtest_split(sample, schema, variants, seed, kept)


def backtest_split(
    cohort: Cohort, schema: Schema, variants: tuple[str, ...], seed: int, kept: Sequence[str] = ()
) -> Split:
    """One copy of each person for each variant, under the id `variant|subject`. Inputs that are `kept` get no gaps."""
    rng, counts = np.random.default_rng(seed), cohort.visits.groupby("subject", sort=False).size().to_numpy()
    histories: list[pd.DataFrame] = []
    truths: list[pd.DataFrame] = []
    for variant in variants:
        lengths = counts // 2 if variant.startswith("half") else rng.integers(1, np.maximum(counts, 2))
        copy = _with_gaps(cohort, schema, kept, rng) if variant in WITH_GAPS else cohort
        history = split_after(copy.without(SCAN) if variant == WITHOUT_SCANS else copy, lengths).history.visits
        for parts, part in ((histories, history), (truths, split_after(cohort, lengths).truth)):
            parts.append(part.assign(subject=f"{variant}|" + part["subject"]))
    visits = pd.concat(histories).sort_values(["subject", "month"], ignore_index=True)
    return Split(replace(cohort, visits=visits), pd.concat(truths, ignore_index=True))


def _with_gaps(cohort: Cohort, schema: Schema, kept: Sequence[str], rng: np.random.Generator) -> Cohort:
    names = {feature.column: name for name, feature in cohort.inputs.items() if name in schema.variables}
    hidden = Masker(schema, list(names.values()), ANY_SITE).draw(len(cohort.people), rng)
    mask = pd.DataFrame(hidden[pd.factorize(cohort.visits["subject"])[0]], columns=[*names, SCAN])
    needed = [schema.variables[name].column for name in kept]
    needed += ["icv"] * (needed != list(kept))  # a volume is read over it
    mask = mask.drop(columns=needed, errors="ignore").reindex(columns=cohort.visits.columns, fill_value=False)
    return replace(cohort, visits=cohort.visits.mask(mask))


def covariates(schema: Schema, history: Cohort, subjects: pd.Series) -> pd.DataFrame:
    """For each of `subjects`: the share of inputs `missing` from the history, `no_scan`, and each `<measure>_last`.

    `outside`, from 0 to 1, is how far their age or diagnosis lies beyond those of the training people. No
    diagnosis at all counts half as much as one that was never seen, since backtests hide it too.
    """
    table = schema.table(history)
    origin = queries_at(table, pd.DataFrame({"subject": subjects, "month": 0})).origin
    latest = latest_values(table, list(schema.variables)).iloc[origin].set_axis(subjects.index)
    known = latest[schema.measures].add_suffix("_last")
    outside = pd.Series(0.0, subjects.index)
    if "age" in latest:
        outside += (np.nan_to_num(np.abs(schema.standardise(latest, ["age"])))[:, 0] - USUAL_AGES).clip(0, 2) / 2
    if schema.classes:
        outside += (schema.class_labels(latest) < 0) * np.where(latest["dx"].isna(), 0.25, 0.5)
    return known.assign(
        outside=outside.clip(upper=1),
        missing=latest.isna().mean(axis=1),
        no_scan=~subjects.isin(history.scans["subject"]) & schema.uses_scans,
    )


def backtest(forecaster: Forecaster[Any], split: Split) -> pd.DataFrame:
    """`forecast_beside_truth` with the `covariates`, the `variant`, and each row's real `subject`."""
    return backtests_of([forecaster], split, forecaster.schema)[0]


def backtests_of(forecasters: Iterable[Forecaster[Any]], split: Split, schema: Schema) -> list[pd.DataFrame]:
    """The `backtest` of each of several models, with the covariates of `schema`."""
    found = [forecast_beside_truth(forecaster, split) for forecaster in forecasters]
    shared = covariates(schema, split.history, found[0]["subject"]).join(origins(found[0]))
    return [rows.assign(**shared) for rows in found]


def cross_tuned(
    forecasters: Sequence[Forecaster[Any]], splits: Sequence[Split]
) -> tuple[list[Forecaster[Any]], pd.DataFrame | None]:
    """Each fold's model, tuned on what the other folds' people show; and what they all show."""
    found = [forecaster.evidence(split) for forecaster, split in zip(forecasters, splits, strict=True)]

    def joined(parts: list[pd.DataFrame | None]) -> pd.DataFrame | None:
        return pd.concat(parts) if any(part is not None for part in parts) else None

    return [own.tuned(joined(found[:fold] + found[fold + 1 :])) for fold, own in enumerate(forecasters)], joined(found)


def by_fold(
    rows: pd.DataFrame, forecaster: Forecaster[Any], folds: Sequence[Fold]
) -> Iterator[tuple[Forecaster[Any], pd.DataFrame]]:
    """The rows in parts, each with the model that never saw its subjects, or else with the whole `forecaster`."""
    fold = rows["subject"].map({person: number for number, own in enumerate(folds) for person in own.people})
    for number, part in rows.groupby(fold.fillna(-1)):
        yield forecaster if number < 0 else folds[int(number)].forecaster, part


def origins(rows: pd.DataFrame) -> pd.DataFrame:
    """The `variant` and the real `subject` behind each id of a backtest."""
    return rows["subject"].str.extract(r"(?s)(?P<variant>.*?)\|(?P<subject>.*)")


def person_weights(rows: pd.DataFrame) -> np.ndarray:
    """Each person's rows weigh 1 together."""
    return 1 / rows.groupby("subject")["subject"].transform("size").to_numpy()
