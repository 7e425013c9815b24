"""Logistic regression for the diagnosis, as plain arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

MOST_ITERATIONS = 1000
NEVER = -30.0  # the logit of a class that no training row has


def moments(columns: np.ndarray) -> np.ndarray:
    """Each column's mean and standard deviation. That of a constant column is infinite, so it counts for nothing."""
    table = pd.DataFrame(columns)
    return np.stack([table.mean().fillna(0), table.std(ddof=0).where(table.nunique() > 1, np.inf)])


def standardised(columns: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """A missing value becomes the training mean."""
    return np.nan_to_num((columns - moments[0]) / moments[1])


@dataclass(frozen=True)
class Logistic:
    moments: np.ndarray
    slopes: np.ndarray  # (inputs, classes)
    intercepts: np.ndarray

    @classmethod
    def fit(
        cls, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int, penalty: float
    ) -> "Logistic":
        """Rows with the label -1 are left out."""
        from sklearn.linear_model import LogisticRegression  # only training needs it

        inputs, weights, labels = (values[labels >= 0] for values in (inputs, weights, labels))
        scale, seen = moments(inputs), np.unique(labels)
        slopes, intercepts = np.zeros((inputs.shape[1], classes)), np.full(classes, NEVER)
        intercepts[seen] = 0
        if len(seen) > 1:
            # Lighter rows are a heavier penalty, and scikit-learn 1.10 renames the parameter that would say so.
            model = LogisticRegression(max_iter=MOST_ITERATIONS)
            model.fit(standardised(inputs, scale), labels, weights / penalty)
            fitted = seen[-len(model.coef_) :]  # of two classes, only the second has coefficients
            slopes[:, fitted], intercepts[fitted] = model.coef_.T, model.intercept_
        return cls(scale, slopes, intercepts)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        logits = standardised(inputs, self.moments) @ self.slopes + self.intercepts
        return softmax(logits, axis=1) if logits.size else logits
