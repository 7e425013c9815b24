"""What is measured at the simulated visits, on each instrument's own grid."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from cogfuse.core.cohorts.features import DIAGNOSES

# For each score: its value at stages 0 to 5, the noise of one sitting, its step and its top.
SCORES = {
    "mmse": ((29.6, 28.9, 25.6, 19.5, 12, 5), 1.1, 1, 30),
    "moca": ((27, 25, 20.5, 14, 7, 2), 1.6, 1, 30),
    "cdrsb": ((-0.9, 0.4, 2.8, 7.5, 12.5, 17), 0.45, 0.5, 18),
    "adas11": ((5, 7.5, 14.5, 26, 42, 58), 2.0, 1 / 3, 70),
    "faq": ((-2, 0.5, 7.5, 19, 26, 29), 1.8, 1, 30),
}
# For each region: its share of intracranial volume in health, the log change a stage, and the spread between people.
REGIONS = {
    "hippocampus": (0.0052, -0.125, 0.09),
    "entorhinal": (0.00272, -0.14, 0.13),
    "fusiform": (0.0126, -0.065, 0.09),
    "middle_temporal": (0.0142, -0.075, 0.09),
    "ventricles": (0.018, 0.2, 0.4),
    "whole_brain": (0.7, -0.025, 0.04),
}
# For each marker: its level at 73 without amyloid or symptoms; its log change with all of the amyloid, a stage with
# it, a stage whatever the cause, and a year of age; and its spread between people and between samples.
PLASMA = {
    "plasma_abeta_ratio": (0.113, (-0.36, 0, 0, -0.001), 0.06, 0.04),
    "plasma_gfap": (180, (0.7, 0.1, 0.03, 0.025), 0.35, 0.1),
    "plasma_ptau217": (0.095, (1.3, 0.4, 0, 0.005), 0.3, 0.12),
    "plasma_ptau181": (1.45, (0.85, 0.22, 0, 0.008), 0.32, 0.14),
    "plasma_nfl": (15.5, (0.2, 0, 0.19, 0.03), 0.33, 0.1),
}
CENTILOIDS_A_SUVR, CENTILOID_ZERO = 188, 1.005  # so ADNI's florbetapir threshold of 1.11 is 20 Centiloids


def measure(visits: pd.DataFrame, external: bool, rng: np.random.Generator) -> pd.DataFrame:
    """The measured columns. Whole modalities are missing together, about as often as in ADNI."""
    yearly = (visits["planned_month"] % 12 == 0).to_numpy()
    sometimes, some_people = partial(_sometimes, visits, rng), partial(_some_people, visits, rng)
    clinical = sometimes(1, 0.98 if external else np.where(yearly, 0.87, 0.38))
    imaged = sometimes(0.92, np.where(clinical, 0.42, 1 if external else 0.8))
    scores = _scores(visits, external, rng)
    scores["moca"] = scores["moca"].where(some_people(0.62))
    parts = [scores.loc[clinical], _volumes(visits, external, rng).loc[imaged]]
    if external:
        parts[0] = parts[0][["dx", "mmse", "cdrsb", "cdr", "moca"]]
    else:
        markers, florbetapir = _markers(visits, rng), some_people(0.6)
        scanned = sometimes(0.9, 0.25)
        # A stream of their own, so that a seed gives the same other columns with and without these.
        (own,) = rng.spawn(1)
        any_tracer = florbetapir | _some_people(visits, own, 0.4)
        sampled = _some_people(visits, own, 0.5) & _sometimes(visits, own, 0.9, np.where(yearly, 0.5, 0))
        parts += [
            markers.loc[florbetapir & scanned, ["av45"]],
            markers.loc[(some_people(0.7) & sometimes(0.9, 0.15)) | ~(clinical | imaged), ["fdg"]],
            markers.loc[some_people(0.6) & sometimes(0.95, 0.15), ["abeta", "tau", "ptau"]],
            (CENTILOIDS_A_SUVR * (markers["av45"] - CENTILOID_ZERO)).round(1).rename("centiloid")[any_tracer & scanned],
            _plasma(visits, own).loc[sampled],
        ]
    return pd.concat(parts, axis=1).reindex(visits.index)


def _by_person(visits: pd.DataFrame, draw: Callable[..., np.ndarray]) -> pd.Series:
    codes, people = pd.factorize(visits["subject"])
    return pd.Series(draw(size=len(people))[codes], visits.index)


def _sometimes(
    visits: pd.DataFrame, rng: np.random.Generator, at_baseline: float, later: float | np.ndarray
) -> np.ndarray:
    return rng.random(len(visits)) < np.where(visits["month"] == 0, at_baseline, later)


def _some_people(visits: pd.DataFrame, rng: np.random.Generator, share: float) -> np.ndarray:
    return (_by_person(visits, rng.random) < share).to_numpy()


def _varied(visits: pd.DataFrame, rng: np.random.Generator, between_people: float, between_visits: float) -> pd.Series:
    return np.exp(between_people * _by_person(visits, rng.normal) + rng.normal(0, between_visits, len(visits)))


def _scores(visits: pd.DataFrame, external: bool, rng: np.random.Generator) -> pd.DataFrame:
    count, stage = len(visits), visits["stage"].to_numpy()
    tested = stage - 0.16 * visits["reserve"].to_numpy() - 0.02 * (visits["education"].to_numpy() - 16)
    scores = pd.DataFrame({"dx": np.array(DIAGNOSES)[np.digitize(stage + rng.normal(0, 0.06, count), [1, 2])]})
    shifts = {"mmse": -1.5, "moca": -2.0} if external else {}
    for name, (curve, noise, step, top) in SCORES.items():
        level = np.interp(stage if name in ("cdrsb", "faq") else tested, range(6), curve) + shifts.get(name, 0)
        value = level + rng.normal(0, noise * (0.7 + 0.3 * stage))
        scores[name] = ((value / step).round() * step).clip(0, top).round(2) + 0.0
    scores["cdrsb"] = scores["cdrsb"].replace({16.5: 16, 17.5: 17})  # no boxes add up to these
    scores["cdr"] = np.array([0, 0.5, 1, 2, 3])[np.digitize(scores["cdrsb"], [0.5, 4.5, 9.5, 16])]
    scores["adas13"] = (scores["adas11"] + rng.binomial(15, expit(1.1 * tested - 1.9))).round(2)
    trials = rng.binomial(
        15, expit(np.array([-0.45, 0.3, 0.8, 1.15, 1.4]) - np.outer(tested, [0.3, 0.5, 0.65, 0.75, 0.8]))
    )
    forgotten = trials[:, 4] - rng.binomial(trials[:, 4], expit(1.6 - 1.5 * tested))
    return scores.assign(
        ravlt_immediate=trials.sum(axis=1),
        ravlt_learning=trials[:, 4] - trials[:, 0],
        ravlt_forgetting=forgotten,
        ravlt_percent_forgetting=(100 * forgotten / np.where(trials[:, 4], trials[:, 4], np.nan)).round(4),
    )


def _volumes(visits: pd.DataFrame, external: bool, rng: np.random.Generator) -> pd.DataFrame:
    icv = (1.45e6 + 1.6e5 * (visits["sex"] == "male") + 1.2e5 * visits["head_size"].clip(-3.5, 3.5)).to_numpy()
    wear = visits["stage"] + 0.06 * (visits["age"] - 73)
    volumes = pd.DataFrame(index=visits.index)
    for name, (share, change, spread) in REGIONS.items():
        build = (0.6 * np.sign(-change) * visits["brain_size"] + 0.8 * _by_person(visits, rng.normal)).clip(-3, 3)
        scanner = 0.03 if external else 0
        volumes[name] = icv * share * np.exp(change * wear + spread * build + scanner + rng.normal(0, 0.015, len(icv)))
    volumes["ventricles"] = volumes["ventricles"].clip(upper=250_000)
    return volumes.assign(icv=icv * rng.normal(1, 0.005, len(icv))).round()


def _markers(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    amyloid, stage = visits["amyloid"], visits["stage"]
    varied = partial(_varied, visits, rng)
    tau = (190 + 110 * amyloid + 30 * stage) * varied(0.28, 0.06)
    return pd.DataFrame(
        {
            "av45": ((0.95 + 0.45 * amyloid + 0.02 * stage) * varied(0.06, 0.02)).round(4),
            "fdg": ((1.35 - 0.1 * stage) * varied(0.07, 0.03)).round(4),
            "abeta": ((1500 - 950 * amyloid) * varied(0.22, 0.07)).clip(201, 1699).round(1),
            "tau": tau.clip(81, 1299).round(1),
            "ptau": (tau * (0.087 + 0.014 * amyloid) * varied(0.06, 0.03)).clip(8.1, 119).round(2),
        }
    )


def _plasma(visits: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The amyloid ratio has fallen before any symptom, p-tau goes on rising with them, and NfL follows any decline."""
    amyloid, stage = visits["amyloid"], visits["stage"]
    causes = np.column_stack([amyloid, amyloid * stage.clip(upper=3), stage, visits["age"] - 73])
    levels = {
        name: level * np.exp(causes @ changes) * _varied(visits, rng, *spreads)
        for name, (level, changes, *spreads) in PLASMA.items()
    }
    return pd.DataFrame(levels).round(4)
