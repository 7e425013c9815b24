"""Cox's partial likelihood with Breslow's treatment of ties. XGBoost's own depends on the order of tied rows."""

import numpy as np
from scipy.optimize import minimize

# Keeps the squared sum of a risk set above zero however far the log hazards spread.
WIDEST_GAP = 300.0
CROWDED = 0.01  # the share of those at risk who have the event at one time
NEWTON_STEPS = 8


class PartialLikelihood:
    """A function of everyone's log hazard. Adding one number to all of them changes nothing."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self.times, self.position = np.unique(time, return_inverse=True)
        self.event = event.astype(float)
        self.events = np.bincount(self.position, self.event)

    def loss(self, log_hazard: np.ndarray) -> float:
        """The negative log likelihood."""
        hazard, at_risk = self._risk_sets(log_hazard)
        return float(self.events @ np.log(at_risk) - self.event @ np.log(hazard))

    def derivatives(self, log_hazard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, which is minus the martingale residual, and the diagonal of its Hessian."""
        hazard, at_risk = self._risk_sets(log_hazard)
        expected = hazard * np.cumsum(self.events / at_risk)[self.position]
        return expected - self.event, expected - hazard**2 * np.cumsum(self.events / at_risk**2)[self.position]

    def cumulative_hazard(self, log_hazard: np.ndarray, at: np.ndarray) -> np.ndarray:
        """For someone whose log hazard is 0.

        Breslow's steps understate risk where many events share a visit. Those steps are raised, by Newton's method,
        until the risks of the people at risk add up to the events seen.
        """
        hazard, at_risk = self._risk_sets(log_hazard)
        steps = self.events / at_risk
        share = self.events / np.bincount(self.position)[::-1].cumsum()[::-1]
        for time in np.flatnonzero((share > CROWDED) & (share < 1)):
            own = hazard[self.position >= time]
            for _ in range(NEWTON_STEPS):
                spared = np.exp(-steps[time] * own)
                steps[time] += (self.events[time] - (1 - spared).sum()) / (own @ spared)
        return np.r_[0, np.cumsum(steps)][np.searchsorted(self.times, at, "right")] * np.exp(-log_hazard.max())

    def coefficients(
        self, columns: np.ndarray, penalty: float, prior: float = 0.0, least: float | None = None
    ) -> np.ndarray:
        """The linear fit, with a ridge `penalty` on each coefficient's distance from `prior`."""

        def penalised(beta: np.ndarray) -> tuple[float, np.ndarray]:
            log_hazard, gap = columns @ beta, beta - prior
            gradient = self.derivatives(log_hazard)[0] @ columns + penalty * gap
            return self.loss(log_hazard) + penalty * gap @ gap / 2, gradient

        start = np.full(columns.shape[1], prior)
        bounds = None if least is None else [(least, None)] * len(start)
        return minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds).x

    def _risk_sets(self, log_hazard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazard = np.exp(np.maximum(log_hazard.astype(float) - log_hazard.max(), -WIDEST_GAP))
        return hazard, np.bincount(self.position, hazard)[::-1].cumsum()[::-1]
