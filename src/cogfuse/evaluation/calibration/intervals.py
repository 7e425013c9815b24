"""50% and 90% prediction intervals.

Decline is skewed, so each side of a forecast has its own width. The log of a width is linear in the forecast's
covariates, by quantile regression. One conformal factor for each level then sets the coverage by person.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from cogfuse.core.models.intervals import LEVELS
from cogfuse.core.settings import Settings
from cogfuse.evaluation.calibration.inputs import MeasureRows

SIDES = np.array([-1, 1])  # better, then worse, than forecast
# The least slope on each of `_terms`: an interval never narrows with the horizon or as inputs go missing.
LEAST_SLOPES = (0.1, 0.1, 0.05, 0, 0, None)
OUTSIDE_SLOPE = 0.4  # half as wide again, at the most
SMOOTHING = 0.02
NARROWEST = 0.005
# At a new site, the training widths count for as much as this many local people.
PRIOR_PEOPLE = 10


def _terms(rows: MeasureRows) -> np.ndarray:
    worsening = np.log1p(2 * (rows.forecast - rows.last).clip(min=0))
    severity = np.arcsinh(rows.last)
    return np.column_stack([np.log1p(rows.years), rows.missing, rows.never_measured, rows.no_scan, worsening, severity])


class Intervals(Settings):
    slopes: list[list[float]]  # by side and term
    widths: list[list[float]]  # by level and side, where every term is 0
    outside: float = 0  # the slope on lying outside the training people, whom no backtest can speak for

    @classmethod
    def fit(cls, rows: MeasureRows) -> "Intervals":
        terms, beyond = _terms(rows), rows.errors[:, None, None] * SIDES
        tails = (1 - np.array(LEVELS)[:, None] / 100) / 2
        scale = max(np.average(np.abs(rows.errors), weights=rows.weights), SMOOTHING)
        weights = rows.weights[:, None, None] / scale / np.sqrt(tails)  # so that both levels shape the slopes

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            log_widths, slopes = values[:4].reshape(2, 2), values[4:].reshape(2, -1)
            widths = np.exp(log_widths + (terms @ slopes.T)[:, None])
            excess = (beyond - widths) / SMOOTHING
            pinball = weights * (tails * widths + SMOOTHING * np.logaddexp(0, excess))
            pull = weights * (tails - expit(excess)) * widths
            gradient = np.r_[pull.sum(0).ravel(), (pull.sum(1).T @ terms + slopes).ravel()]
            return (pinball.sum() + (slopes**2).sum() / 2) / rows.people, gradient / rows.people

        bounds = [(np.log(NARROWEST), 3)] * 4 + [(-3 if least is None else least, 3) for least in LEAST_SLOPES] * 2
        start = np.r_[np.full(4, np.log(scale)), np.full(2 * len(LEAST_SLOPES), 0.1)]
        found = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        fitted = cls(
            slopes=found[4:].reshape(2, -1).tolist(),
            widths=np.exp(found[:4]).reshape(2, 2).tolist(),
            outside=OUTSIDE_SLOPE,
        )
        return fitted.conformal(rows, trust=1)

    def rescaled_to(self, rows: MeasureRows) -> "Intervals":
        return self.conformal(rows, trust=rows.people / (rows.people + PRIOR_PEOPLE))

    def limits(self, rows: MeasureRows) -> dict[str, np.ndarray]:
        """Under `lo50`, `hi50`, `lo90` and `hi90`, which name the ends in the measure's own direction."""
        ends = rows.forecast[:, None, None] + SIDES * self._widths(rows)
        sides = {"lo": 0, "hi": 1} if rows.variable.rises else {"lo": 1, "hi": 0}
        return {f"{end}{level}": ends[:, row, side] for row, level in enumerate(LEVELS) for end, side in sides.items()}

    def _widths(self, rows: MeasureRows) -> np.ndarray:
        """By row, level and side."""
        return (
            np.array(self.widths)
            * np.exp(_terms(rows) @ np.array(self.slopes).T + self.outside * rows.outside[:, None])[:, None]
        )

    def conformal(self, rows: MeasureRows, trust: float) -> "Intervals":
        needed = (rows.errors[:, None, None] * SIDES / self._widths(rows)).max(axis=2)
        shares = np.minimum(np.array(LEVELS) / 100 * (1 + 1 / rows.people), 1)
        factors = [
            np.quantile(column, share, weights=rows.weights, method="inverted_cdf")
            for column, share in zip(needed.T, shares, strict=True)
        ]
        widths = np.array(self.widths) * np.maximum(factors, NARROWEST)[:, None] ** trust
        return self.model_copy(update={"widths": np.maximum.accumulate(widths).tolist()})
