"""How much each member of the ensemble counts for each target, learned from held-out forecasts."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.optimize import Bounds, LinearConstraint, minimize

from cogfuse.core.cohorts.features import PROBABILITIES
from cogfuse.core.models.backtest import person_weights
from cogfuse.core.models.schema import Schema
from cogfuse.fusion.settings import Member

Weights = dict[str, list[float]]  # by target, one for each member
CLEARLY_FAR = 0.25  # a `Blend.distance` at which a person is probably of another study


def fit_weights(
    members: Sequence[pd.DataFrame], schema: Schema, priors: Weights, prior_people: float, measured: bool | None = None
) -> Weights:
    """`members` holds each one's `backtest` of the same visits. Errors are absolute, and Brier's for the diagnosis.

    A member whose prior weight is 0 keeps it. `measured` takes only the histories that have the measure, or lack it.
    """
    weights = {}
    for target, prior in priors.items():
        known = members[0][target].notna()
        if measured is not None:
            known &= members[0][f"{target}_last"].notna() == measured
        rows = members[0][known]
        if target == "dx":
            truth = np.eye(len(PROBABILITIES))[rows["dx"].to_numpy(int)]
            misses = np.stack([member.loc[known, list(PROBABILITIES)].to_numpy() - truth for member in members], -1)
        else:
            misses = np.stack([member.loc[known, f"{target}_forecast"] - rows[target] for member in members], -1)[
                :, None
            ]
            misses = misses / schema.variables[target].std
        weights[target] = _best_blend(
            misses, np.square if target == "dx" else _smooth_size, person_weights(rows), np.array(prior), prior_people
        )
    return weights


def _smooth_size(misses: np.ndarray) -> np.ndarray:
    return np.hypot(misses, 0.01)


def _best_blend(
    misses: np.ndarray,
    cost: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    prior: np.ndarray,
    strength: float,
) -> list[float]:
    if not len(misses):
        return prior.tolist()

    def misfit(shares: np.ndarray) -> float:
        return float(weights @ cost(misses @ shares).sum(1))

    start = misfit(prior) or 1

    def loss(shares: np.ndarray) -> float:
        return misfit(shares) / start + strength / weights.sum() * ((shares - prior) ** 2).sum() / 2

    # Over the shares themselves the loss is convex. Through a softmax, a long first step would stick in a corner.
    bounds, whole = Bounds(0, prior > 0), LinearConstraint(np.ones(len(prior)), 1, 1)
    found = minimize(loss, prior, method="SLSQP", bounds=bounds, constraints=whole, tol=1e-9).x.clip(0)
    return (found / found.sum()).tolist()


class Blend(BaseModel, frozen=True):
    """`weights` are for people like the training people. Each later set takes over as far as it fits the person."""

    members: tuple[Member, ...]
    weights: Weights
    sparse_weights: Weights = {}  # for those who lack many inputs
    far_weights: Weights = {}  # for those of another kind of cohort
    unmeasured_weights: Weights = {}  # for those who never had the measure, which the simple members go by
    missing: tuple[float, float] = (0, 1)  # the share of the inputs that is usually absent, and that makes one sparse
    least_changes: dict[str, float] = {}  # in a measure's own unit: so much of a far person's change is not believed

    def distance(self, covariates: pd.DataFrame) -> np.ndarray:
        """From 0 to 1, how far each row's person lies from the training people."""
        sparse = self.missing[1]
        lacking = (covariates["missing"] - sparse).clip(lower=0) / ((1 - sparse) or 1)
        return (2 * lacking + covariates["outside"]).clip(upper=1).to_numpy(float)

    def shares(self, target: str, covariates: pd.DataFrame) -> np.ndarray:
        """By row and member."""
        shares = np.tile(self.weights[target], (len(covariates), 1))
        if target == "dx":
            return shares
        usual, sparse = self.missing
        for weights, degree in (
            (self.sparse_weights, (covariates["missing"] - usual) / (sparse - usual)),
            (self.far_weights, self.distance(covariates)),
            (self.unmeasured_weights, covariates[f"{target}_last"].isna()),
        ):
            if target in weights:
                shares += np.asarray(degree, float).clip(0, 1)[:, None] * (weights[target] - shares)
        return shares

    def of(self, target: str, forecasts: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
        """`forecasts` are by member, row and column, and the blend is by row and column."""
        blended = (forecasts * self.shares(target, covariates).T[..., None]).sum(0)
        if target not in self.least_changes:
            return blended
        least = self.least_changes[target] * (self.distance(covariates)[:, None] / CLEARLY_FAR).clip(max=1)
        return blended - np.nan_to_num(blended - covariates[[f"{target}_last"]].to_numpy(float)).clip(-least, least)

    def of_rows(self, members: Sequence[pd.DataFrame]) -> pd.DataFrame:
        rows = members[0].copy()
        for target in self.weights:
            columns = list(PROBABILITIES) if target == "dx" else [f"{target}_forecast"]
            rows[columns] = self.of(target, np.stack([member[columns] for member in members]), rows)
        return rows
