import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import cogfuse
from tests.evaluation.noise import BY_HEART, NOISE_FEATURES, noise
from tests.evaluation.trials import course, finished, trained_model, true_incidence
from tests.reports.reading import Written

MMSE, DEMENTIA = {"endpoint": "mmse", "months": 24}, {"endpoint": "dementia", "months": 24}


@pytest.fixture(scope="module")
def model():
    return trained_model()


@pytest.fixture(scope="module")
def cohort():
    visits = course(400, 12, 36)
    amyloid = visits["subject"].str[1:].astype(int).mod(4).map({0: "Positive", 1: "positive", 2: "Negative"})
    return visits.assign(amyloid=amyloid.where(visits["month"] == 0))


@pytest.fixture(scope="module")
def trial():
    return finished(300)


def test_the_command_writes_a_design_and_a_page_that_names_nobody(run, model, cohort, tmp_path):
    model.write(tmp_path / "model")
    cohort.assign(subject="patient-" + cohort["subject"]).to_csv(tmp_path / "visits.csv", index=False)
    words = ["--endpoint", "MMSE", "--months", 24, "--allocation", "2:1", "--power", 0.9, "--eligible", "age >= 70"]
    assert run("trial", tmp_path / "model", tmp_path / "visits.csv", *words, "--out", tmp_path / "out")[0] == 0
    design = pd.read_csv(tmp_path / "out" / "design.csv")
    assert list(design)[:3] == ["analysis", "people", "power"]
    assert list(design["analysis"]) == ["unadjusted", "baseline-adjusted", "prognostic"]
    assert design["power"].between(0.9, 0.905).all()
    assert (design["treated"] - 2 * design["control"]).abs().max() <= 1
    assert ((design["people_lo95"] < design["people"]) & (design["people"] < design["people_hi95"])).all()
    eligible = cohort.query("month == 0")["age"] >= 70
    assert list(design["to_screen"]) == list(np.ceil(design["people"] / eligible.mean()))
    assert f"{eligible.sum()} meet age >= 70" in Written(tmp_path / "out" / "report.html").text
    assert not any(b"patient-" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


def test_a_change_is_sized_as_worked_by_hand_from_the_visits(model, cohort):
    first = cohort.query("month == 0").set_index("subject")
    last = cohort[cohort["month"].between(23, 25)].set_index("subject")
    change, alive = (last["mmse"] - first["mmse"]).dropna(), 1 - (first["death_month"] <= 24).mean()
    by_hand = (4 * 7.849 * change.var() / (0.3 * change.mean()) ** 2 + 1.92) / alive / 0.8
    assert cogfuse.trial(model, cohort, **MMSE, dropout=0.2)["people"][0] == pytest.approx(by_hand, rel=0.005)


@pytest.mark.parametrize(
    ("condition", "same_as"),
    [
        ("Amyloid = POSITIVE", "amyloid.str.lower() == 'positive'"),  # undeclared, and missing for some
        ("amyloid!=positive", "amyloid == 'Negative'"),
        (["mmse<=21", "dx=mci,dementia"], "mmse <= 21"),  # later visits have lower scores, and do not count
    ],
)
def test_eligibility_is_by_any_column_as_it_was_at_baseline(model, cohort, condition, same_as):
    chosen = cohort[cohort["subject"].isin(cohort.query("month == 0").query(same_as)["subject"])]
    by_rule, by_hand = cogfuse.trial(model, cohort, **MMSE, eligible=condition), cogfuse.trial(model, chosen, **MMSE)
    assert by_rule["people"][0] == by_hand["people"][0]
    assert by_rule["to_screen"][0] == np.ceil(by_rule["people"][0] * 400 / chosen["subject"].nunique())


def test_tighter_eligibility_enrols_fewer_and_screens_more_for_each(model, cohort, tmp_path):
    everyone = cogfuse.trial(model, cohort, tmp_path, **MMSE).iloc[0]
    steps = pd.read_csv(tmp_path / "enrolment.csv").query("analysis == 'unadjusted'")
    half = steps[steps["eligible"].between(195, 205)].iloc[0]
    assert half["people"] < everyone["people"] / 2
    assert half["to_screen"] == pytest.approx(2 * half["people"], rel=0.03)
    assert cogfuse.trial(model, cohort, **MMSE, min_worsening=half["threshold"] - 1e-7)["people"][0] == half["people"]


def test_people_who_were_trained_on_are_left_out(model, cohort, caplog):
    mixed = pd.concat([cohort, course(400, 12, 48, seed=99, name="t").iloc[:300]])
    pd.testing.assert_frame_equal(cogfuse.trial(model, mixed, **MMSE), cogfuse.trial(model, cohort, **MMSE))
    assert "who are left out" in caplog.text


def test_the_training_cohort_is_forecast_by_fits_that_never_saw_each_person(tmp_path):
    """Deep trees learn noise by heart, so their own forecasts would seem to explain much of it."""
    visits = noise(300)
    model = cogfuse.train(visits, model="l2c-xgb", features=NOISE_FEATURES, overrides=BY_HEART)
    own_people = cogfuse.trial(cogfuse.export(model, tmp_path / "exported"), visits, **MMSE).iloc[-1]
    held_out = cogfuse.trial(model, visits, tmp_path / "out", **MMSE).iloc[-1]
    assert own_people["saving_over_baseline_adjusted"] > 0.3
    assert abs(held_out["saving_over_baseline_adjusted"]) < 0.03
    assert "a fit that never saw them" in Written(tmp_path / "out" / "report.html").text


def test_no_size_is_given_where_people_do_not_worsen(model, cohort, tmp_path, caplog):
    improving = cohort.assign(mmse=(42 - cohort["mmse"]).clip(0, 30))
    assert cogfuse.trial(model, improving, tmp_path, **MMSE)["people"].isna().all()
    assert "do not worsen" in caplog.text
    assert "do not worsen" in Written(tmp_path / "report.html").text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": 30}, "such as 0.3 for 30%"),
        ({"allocation": 0.5}, "treated to control"),
        ({"endpoint": "CDR-SB"}, "not among those that the model forecasts: dementia, mmse"),
        ({"months": 18, "window": 2}, r"Most were seen around months 12 \(\d+ people\), 24"),
        ({"endpoint": "dementia", "months": 100}, "Only 0 eligible people"),
        ({"eligible": "65<age<80"}, "not one condition"),
        ({"eligible": "age>=65 and mmse>20"}, "not one condition"),
        ({"eligible": "age>sixty"}, "holds numbers"),
        ({"eligible": "amyloid=postive"}, "holds the categories Negative, Positive"),
        ({"eligible": "height>2"}, "no column height"),
        ({"eligible": "death_month>24"}, "not known at baseline"),
        ({"min_risk": 0.999}, "Only 0 of the 400"),
        ({"control": "placebo"}, "--arm"),
    ],
)
def test_a_slip_is_refused_with_its_cause(model, cohort, options, message):
    with pytest.raises(cogfuse.InputError, match=message):
        cogfuse.trial(model, cohort, **(MMSE | options))


def test_only_columns_that_the_trial_does_not_read_are_called_left_out(model, trial, caplog):
    table = trial.assign(centre=1, Start=0, unused=2)
    cogfuse.trial(model, table, **MMSE, arm="Arm", randomised="Start", eligible="centre=1")
    assert "left out unused, which" in caplog.text


def test_a_finished_trial_gives_the_ancova_that_a_statistician_would_fit(run, model, trial, tmp_path):
    model.write(tmp_path / "model")
    trial.to_csv(tmp_path / "trial.csv", index=False)
    words = ["--endpoint", "mmse", "--months", 24, "--arm", "Arm", "--out", tmp_path / "out"]
    assert run("trial", tmp_path / "model", tmp_path / "trial.csv", *words)[0] == 0
    first = trial.query("month == 0").set_index("subject")
    forecast = cogfuse.forecast(model, trial.query("month == 0").iloc[:, :6], months=[24]).set_index("subject")
    change = trial[trial["month"].between(23, 25)].set_index("subject")["mmse"] - first["mmse"]
    people = first.assign(change=change, forecast=forecast["mmse"], drug=1 * (first["arm"] == "drug"))
    found = pd.read_csv(tmp_path / "out" / "analysis.csv")
    for row, terms in zip(found.itertuples(), ("", "+ mmse + age", "+ mmse + age + forecast"), strict=True):
        fit = smf.ols(f"change ~ drug {terms}", people).fit(cov_type="HC2", use_t=True)
        expected = fit.nobs, fit.params["drug"], *fit.conf_int().loc["drug"], fit.pvalues["drug"]
        assert (row.people, row.difference, row.low, row.high, row.p) == pytest.approx(expected, rel=1e-5)
    arms = pd.read_csv(tmp_path / "out" / "arms.csv")
    assert list(arms["arm"]) == ["placebo", "drug"]
    assert list(arms["died"] + arms["lost"] + arms["analysed"]) == list(arms["randomised"]) == [150, 150]


@pytest.mark.parametrize("endpoint", [MMSE, DEMENTIA])
@pytest.mark.parametrize("randomised", [None, 7, "day_one"])
def test_nothing_after_randomisation_reaches_a_score(model, trial, endpoint, randomised, tmp_path):
    given, later = trial.assign(day_one=7), trial["month"] > (7 if randomised else 0)
    changed = given.assign(
        mmse=given["mmse"].mask(later, 30 - given["mmse"] / 2),
        ravlt_immediate=given["ravlt_immediate"].mask(later, 5),
        month=given["month"] + 0.3 * later,
        death_month=np.nan,
        alive_month=np.nan,
        arm=given["arm"].map({"drug": "placebo", "placebo": "drug"}),
    )
    scores = []
    for name, visits in (("given", given), ("changed", changed)):
        cogfuse.trial(model, visits, tmp_path / name, **endpoint | {"months": 18}, arm="arm", randomised=randomised)
        scores.append(pd.read_csv(tmp_path / name / "participants.csv")[["subject", "score"]])
    pd.testing.assert_frame_equal(*scores)


def test_a_finished_dementia_trial_finds_the_true_difference(model):
    found = cogfuse.trial(model, finished(4_000, twins=True), **DEMENTIA, arm="arm")
    assert list(found["difference"]) == pytest.approx([-0.3 * true_incidence(24)] * 3, rel=0.12)
    assert found["standard_error"].is_monotonic_decreasing


def test_arms_may_be_coded_given_once_and_more_than_two(model, trial):
    plain = cogfuse.trial(model, trial, **MMSE, arm="arm")
    coded = trial.assign(arm=trial["arm"].map({"placebo": 0, "drug": 1}).where(trial["month"] == 0))
    assert list(cogfuse.trial(model, coded, **MMSE, arm="arm")["p"]) == pytest.approx(list(plain["p"]))
    turned = cogfuse.trial(model, trial, **MMSE, arm="arm", control="Drug")
    assert list(turned["difference"]) == pytest.approx(list(-plain["difference"]))
    doses = trial.assign(arm=trial["arm"].mask(trial["subject"].str.match(r"drug\d*[0-4]$"), "high dose"))
    assert list(cogfuse.trial(model, doses, **MMSE, arm="arm")["arm"]) == ["drug", "high dose"] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.replace({"placebo": "A", "drug": "B"}), "The arms are A, B. Say which"),
        (lambda table: table.assign(arm=table["arm"].mask(table["month"] > 20, "drug")), "differs from this person's"),
        (lambda table: table.assign(arm="placebo"), "from 2 to 8 arms"),
        (lambda table: table.query("month < 15"), "only 0 people in the arm"),
        (
            lambda table: table.assign(subject=table["subject"].str.replace("drug", "t")),
            "trained on 150 of the trial's",
        ),
    ],
)
def test_a_finished_trial_that_cannot_be_trusted_is_refused(model, trial, change, message):
    with pytest.raises(cogfuse.InputError, match=message):
        cogfuse.trial(model, change(trial), **MMSE, arm="arm")
