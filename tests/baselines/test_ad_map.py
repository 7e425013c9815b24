import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import expit

from cogfuse.tabular.ad_map.curves import ONSET, PACE, Curves, Visits
from cogfuse.tabular.ad_map.forecaster import from_cdrsb
from cogfuse.tabular.ad_map.saem import fit_curves
from tests.baselines.common import as_cohort, declining_table, fitted, later_visits

# The truth, in the published notation.
G = np.array([1.0, 3.0, 0.6, 6.0])
V = np.array([0.06, 0.04, 0.03, 0.025])
METRIC = (1 + G) ** 2 / G
TAU, TAU_STD, XI_STD = 74.0, 5.0, 0.45
NOISE = np.array([0.03, 0.05, 0.04, 0.03])
SLOPES, SHIFT = METRIC * V, np.array([0.6, -0.5, 0.2, -0.4])
MIXING = SHIFT - SLOPES * (SHIFT @ SLOPES) / (SLOPES @ SLOPES)


def simulate(people, seed):
    """Seven yearly visits with a fifth of the values missing, and each person's tau, xi and source."""
    rng = np.random.default_rng(seed)
    effects = rng.normal([TAU, 0, 0], [TAU_STD, XI_STD, 1], (people, 3))
    person, year = np.divmod(np.arange(people * 7), 7)
    ages = rng.uniform(64, 80, people)[person] + year
    tau, xi, source = effects[person].T[:, :, None]
    clean = expit(METRIC * (V * np.exp(xi) * (ages[:, None] - tau) + source * MIXING / METRIC) - np.log(G))
    values = np.where(rng.random(clean.shape) < 0.2, np.nan, rng.normal(clean, NOISE))
    return Visits(*map(torch.from_numpy, (person, ages, values)), people), effects


@pytest.fixture(scope="module")
def curves():
    return fit_curves(simulate(400, seed=0)[0], sources=1, iterations=1500, seed=0)


def test_the_population_is_recovered_from_data_simulated_under_the_model(curves):
    slopes, levels, mixing = curves.coefficients.T.numpy()
    np.testing.assert_allclose(slopes, SLOPES, rtol=0.1)
    np.testing.assert_allclose(levels, -np.log(G), atol=0.2)
    np.testing.assert_allclose(mixing * np.sign(mixing @ MIXING), MIXING, atol=0.07)
    np.testing.assert_allclose(curves.noise.sqrt(), NOISE, rtol=0.1)
    np.testing.assert_allclose(curves.variance[:2].sqrt(), [TAU_STD, XI_STD], rtol=0.12)
    assert curves.mean[ONSET] == pytest.approx(TAU, abs=1)
    assert slopes @ mixing == pytest.approx(0, abs=1e-4)


def test_new_peoples_effects_are_recovered(curves):
    visits, truth = simulate(100, seed=1)
    found = curves.personalise(visits, torch.zeros(100)).numpy()
    agreement = [abs(np.corrcoef(ours, theirs)[0, 1]) for ours, theirs in zip(found.T, truth.T, strict=True)]
    assert min(agreement) > 0.85


def test_personalising_finds_the_mode_that_scipy_finds(curves):
    for seed in range(3):
        visits, _ = simulate(1, seed)
        best = minimize(
            lambda effects, visits: curves.energy(torch.from_numpy(effects)[None], visits, curves.variance).item(),
            curves.mean.numpy(),
            args=(visits,),
        )
        np.testing.assert_allclose(curves.personalise(visits, torch.zeros(1))[0], best.x, atol=1e-3)


def test_an_unknown_age_frees_the_onset_instead_of_forcing_the_pace():
    curves = Curves(*(torch.tensor(x, dtype=torch.float64) for x in ([[0.3, 0]], [0.001], [74, 0], [4, 0.25])))
    advanced = Visits(torch.tensor([0]), torch.tensor([76.0]).double(), torch.tensor([[0.95]]).double(), 1)
    known, unknown = (curves.personalise(advanced, torch.tensor([variance]))[0] for variance in (0.0, 100.0))
    assert unknown[ONSET] < known[ONSET]
    assert unknown[PACE] < known[PACE]


def test_the_papers_examples_of_cdrsb_as_probabilities():
    expected = [[0.8, 0.2, 0], [0, 0.875, 0.125], [0, 0, 1], [0, 0, 1]]
    np.testing.assert_allclose(from_cdrsb(np.array([0.1, 1, 4.5, 12]), ["CN", "MCI", "DEM"]), expected)
    np.testing.assert_allclose(from_cdrsb(np.array([0.5]), ["CN", "DEM"]), [[8 / 9, 1 / 9]])


def test_the_paper_setting_reads_the_diagnosis_off_the_forecast_cdrsb():
    table = declining_table(20)
    cohort = as_cohort(table.assign(cdrsb=table["faq"] / 3))
    model = fitted("ad-map", cohort, "paper", {"iterations": 30, "targets": ["dx", "cdrsb"]})
    forecast, _ = later_visits(model, cohort)
    np.testing.assert_allclose(forecast["p_dem"], ((forecast["cdrsb"] - 0.5) / 4).clip(0, 1))


def test_the_direction_of_a_feature_is_learned():
    table = declining_table(30)
    forecasts = [
        later_visits(fitted("ad-map", cohort, overrides={"sources": 0}), cohort)[0]
        for cohort in (as_cohort(table), as_cohort(table.assign(faq=30 - table["faq"])))
    ]
    pd.testing.assert_frame_equal(*forecasts, atol=1e-3)
