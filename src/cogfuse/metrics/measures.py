"""Scores of numeric forecasts."""

import numpy as np
import pandas as pd


def errors_by_person(subjects: pd.Series, truth: pd.Series, forecast: pd.Series) -> pd.Series:
    """Each person's mean absolute error over the visits that have a truth. Their mean is the reported MAE."""
    return (truth - forecast).abs().groupby(subjects).mean().dropna()


def weighted_error(truth: np.ndarray, forecast: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """TADPOLE's WES: the absolute error, weighted by the inverse width of each 50% interval."""
    return float(np.average(np.abs(truth - forecast), weights=1 / (high - low)))


def coverage_error(truth: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """TADPOLE's CPA: how far the coverage of the 50% intervals is from one half."""
    return float(abs(((low < truth) & (truth < high)).mean() - 0.5))
