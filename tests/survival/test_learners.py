import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from cogfuse.metrics.survival import Outcomes, incidence
from cogfuse.tabular.survival.breslow import PartialLikelihood
from cogfuse.tabular.survival.learners import Trees, binned
from cogfuse.tabular.survival.screening import screened
from tests.survival.tables import settings, table


def arrays(rows):
    likelihood = PartialLikelihood(rows["months"].to_numpy(), rows["event"].to_numpy())
    return rows.filter(like="x").to_numpy(np.float32), likelihood


@pytest.mark.parametrize("shift", [0, 5])
def test_the_likelihood_of_six_people_with_ties(shift):
    likelihood = PartialLikelihood(np.array([1, 2, 2, 2, 3, 4]), np.array([1, 1, 1, 0, 1, 0]))
    log_hazard = np.log([4, 2, 1, 1, 3, 1]) + shift
    assert likelihood.loss(log_hazard) == pytest.approx(-np.log(4 / 12 * 2 / 8 * 1 / 8 * 3 / 4))
    expected_events = np.array([4 / 12, 2 / 3, 1 / 3, 1 / 3, 3 * 7 / 12, 7 / 12])
    assert likelihood.derivatives(log_hazard)[0] == pytest.approx(expected_events - [1, 1, 1, 0, 1, 0])


def test_the_curvature_is_the_gradients_slope():
    values, likelihood = arrays(table(30))
    at, steps = values[:, 0].astype(float), 1e-6 * np.eye(30)
    gradient, curvature = likelihood.derivatives(at)
    slopes = [(likelihood.derivatives(at + step)[0] - gradient)[n] / 1e-6 for n, step in enumerate(steps)]
    assert curvature == pytest.approx(slopes, abs=1e-5)


def test_the_linear_fit_agrees_with_statsmodels():
    rows = table()
    values, likelihood = arrays(rows)
    expected = PHReg(rows["months"], values.astype(float), rows["event"], ties="breslow").fit().params
    assert likelihood.coefficients(values.astype(float), penalty=0) == pytest.approx(expected, abs=1e-3)


def test_with_no_features_risk_is_kaplan_meier_however_many_events_tie():
    time, event = np.repeat([12.0, 24, 36], [40, 30, 30]), np.arange(100) % 4 > 0
    hazard = PartialLikelihood(time, event).cumulative_hazard(np.full(100, 2.0), np.array([11, 12, 36]))
    expected = incidence(Outcomes(time, event.astype(int)), np.array([11, 12, 36]))
    assert 1 - np.exp(-hazard * np.exp(2)) == pytest.approx(expected)


def test_the_objective_does_not_depend_on_the_order_of_tied_rows():
    rows, trees, predictions = table(), settings(**{"trees.subsample": 1, "trees.max_bin": 256}).trees, []
    for ordered in (rows, rows.sample(frac=1, random_state=0)):
        values, likelihood = arrays(ordered)
        predictions.append(Trees.fit(binned(values, 256), likelihood, trees, 0).log_hazard(arrays(rows)[0]))
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-4)


def test_screening_finds_a_u_shape_and_what_a_strong_features_copies_hide():
    rows = table(800, 600, lambda x: 2.5 * x[:, 0] + 0.6 * x[:, 1] + 0.5 * x[:, 2] ** 2)
    values, likelihood = arrays(rows)
    random = np.random.default_rng(1)
    values[:, 100:200] = values[:, :1] + 0.3 * values[:, 100:200]
    values[:, 200:][random.random((800, 400)) < 0.7] = np.nan
    values[:, 598], values[:, 599] = np.nan, 1
    assert {0, 1, 2} <= set(screened(values, np.arange(800), np.arange(600), likelihood)[:10])
