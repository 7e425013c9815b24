"""A measure's course as a smooth curve through a model's forecasts at a few horizons."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from cogfuse.core.cohorts.features import Feature

SLACK = 0.02  # standard deviations a month, by which a course may at first worsen faster than later
FADING_MONTHS = 60  # past the last knot, the final slope dies away over about this long
NO_RECOVERY_FROM = 2  # standard deviations beyond the worst value of training


def without_recovery(values: np.ndarray, last: np.ndarray, worst_seen: float | None, measure: Feature) -> np.ndarray:
    """A model of healthy people takes any low score for a bad day, having seen no other kind.

    So the further a person's `last` value lies beyond the worst of training, the less of a forecast recovery is kept.
    """
    if worst_seen is None:
        return values
    worse = measure.direction
    beyond = (worse * (last - worst_seen) / (NO_RECOVERY_FROM * measure.std)).clip(0, 1)
    recovery = (worse * (last[:, None] - values)).clip(min=0)
    return values + worse * np.nan_to_num(beyond[:, None] * recovery)


def present_level(knots: np.ndarray, values: np.ndarray, last: np.ndarray, slack: float = 0) -> np.ndarray:
    """As near to the `last` measured value as the early slope, and `slack` a month more, allow.

    The rest of the gap is that test's noise.
    """
    earlier = values[:, 0] - (values[:, 1] - values[:, 0]) * knots[0] / (knots[1] - knots[0])
    ends = values[:, 0], earlier - slack * knots[0]
    return np.where(np.isnan(last), earlier, last).clip(np.minimum(*ends), np.maximum(*ends))


def curve(
    knots: np.ndarray,
    values: np.ndarray,
    last: np.ndarray,
    trend: int,
    std: float,
    person: np.ndarray,
    months: np.ndarray,
) -> np.ndarray:
    """`values` are by person and knot. With a `trend` of 1 the curve never falls, and with -1 it never rises."""
    if trend:
        rising = trend * values
        values = trend * (np.maximum.accumulate(rising, 1) + np.minimum.accumulate(rising[:, ::-1], 1)[:, ::-1]) / 2
    spline = PchipInterpolator(
        np.r_[0, knots], np.column_stack([present_level(knots, values, last, trend * SLACK * std), values]), axis=1
    )
    within = np.minimum(months, knots[-1])
    piece = np.searchsorted(knots, within)
    inside = np.polyval(spline.c[:, piece, person], within - spline.x[piece])
    return inside - spline(knots[-1], 1)[person] * FADING_MONTHS * np.expm1((within - months) / FADING_MONTHS)
