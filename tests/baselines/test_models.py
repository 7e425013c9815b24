"""What the baselines do beyond the contract that all forecasters keep."""

import numpy as np
import pandas as pd
import pytest

from cogfuse.core.cohorts.features import PROBABILITIES, Feature
from cogfuse.core.errors import InputError
from cogfuse.core.settings import SEARCH, read_recipe
from tests.baselines import tiny_tabpfn
from tests.baselines.common import LEARNERS, as_cohort, declining_table, fitted, later_visits, reloaded, unfitted

# Long enough to learn from, and short enough for a test.
BRIEF = {
    "l2c-xgb": {"regression_rounds": 100, "classification_rounds": 40, "learning_rate": 0.1},
    "minimal-rnn": {"width": 32, "training.epochs": 60, "training.learning_rate": 0.01},
    "ad-map": {"iterations": 300},
}
BRIEF_PAPER = {
    "l2c-xgb": BRIEF["l2c-xgb"],
    "l2c-fnn": {"width": 64, "training.epochs": 60, "training.learning_rate": 0.05},
    "minimal-rnn": {"width": 32, "layers": 1, "training.epochs": 40, "training.learning_rate": 0.002},
    "ad-map": BRIEF["ad-map"],
}
SHAPES = {
    "diagnosis only": lambda table: table[["subject", "month", "dx"]],
    "one score only": lambda table: table[["subject", "month", "mmse"]],
    "one class": lambda table: table.assign(dx="MCI"),
    "no MCI": lambda table: table.replace("MCI", "CN"),
    "a class seen only at first visits": lambda table: table.assign(
        dx=table["dx"].replace("CN", "MCI").mask(table["month"] == 0, "CN")
    ),
    "no age": lambda table: table.drop(columns="age"),
    "a constant score": lambda table: table.assign(mmse=30),
    "a feature measured once": lambda table: table.assign(fdg=pd.Series({0: 1.2})),
    "two people": lambda table: table.head(7),
}


@pytest.mark.parametrize(
    ("name", "config"), [(name, None) for name in LEARNERS] + [(name, "paper") for name in BRIEF_PAPER]
)
def test_a_plain_decline_is_learned(name, config, tmp_path):
    overrides = (BRIEF_PAPER if config else BRIEF).get(name, {})
    model = reloaded(fitted(name, as_cohort(declining_table(100)), config, overrides), tmp_path)
    others = as_cohort(declining_table(seed=1))
    forecast, truth = later_visits(model, others, origin=24)
    last = truth["subject"].map(others.until(24).visits.groupby("subject")["mmse"].last())
    assert (forecast["mmse"] - truth["mmse"]).abs().mean() < 0.65 * (last - truth["mmse"]).abs().mean()
    assert forecast["p_dem"].groupby(truth["dx"]).mean().idxmax() == "DEM"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", [*LEARNERS, "l2c-pfn"])
def test_any_shape_of_cohort_is_served(name, shape, tmp_path):
    cohort = as_cohort(SHAPES[shape](declining_table(12)))
    if (name, shape) == ("ad-map", "diagnosis only"):
        with pytest.raises(InputError, match="diagnoses alone"):
            unfitted(name, cohort)
        return
    model = fitted(name, cohort, overrides=tiny_tabpfn.overrides(tmp_path) if name == "l2c-pfn" else {})
    forecast, _ = later_visits(reloaded(model, tmp_path / "model"), cohort)
    pd.testing.assert_frame_equal(forecast, later_visits(model, cohort)[0])
    assert forecast.notna().all(axis=None)
    assert ("mmse" in forecast) == ("mmse" in cohort.visits)
    if "dx" in cohort.visits:
        np.testing.assert_allclose(forecast[list(PROBABILITIES)].sum(axis=1), 1)
        assert forecast["p_mci"].any() == (cohort.visits["dx"] == "MCI").any()


@pytest.mark.parametrize("name", LEARNERS)
def test_a_target_of_the_users_own_with_an_awkward_name(name, tmp_path):
    """The diagnosis is then an input only."""
    odd = "../recall [a:b]"
    cohort = as_cohort(declining_table(12))
    cohort = type(cohort)(cohort.visits.rename(columns={"faq": odd}), declared={odd: Feature(odd, "memory", odd)})
    model = reloaded(fitted(name, cohort, overrides={"targets": [odd]}), tmp_path / "model")
    forecast, _ = later_visits(model, cohort)
    assert list(forecast.columns[3:]) == [odd]
    assert forecast[odd].nunique() > 1
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "mixed"])
def test_both_ends_of_every_search_range_are_valid_settings(name):
    cohort, search = as_cohort(declining_table(3)), read_recipe(f"models/{name}")[SEARCH]
    for end in (0, -1):
        values = {key: (span.get("choices") or [span["low"], span["high"]])[end] for key, span in search.items()}
        settings = pd.json_normalize(unfitted(name, cohort, "paper", values).settings.model_dump()).iloc[0]
        assert settings[list(values)].to_dict() == values
