"""Measures `cogfuse survival` on simulated data.

python benchmarks/survival.py wide        # the paper's size, beside a few rounds of its literal search
python benchmarks/survival.py noise       # 3,000 columns that tell nothing
python benchmarks/survival.py nonlinear   # a threshold effect and an interaction
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

PEOPLE, EVENTS = 1886, 434
# Each domain's features, and how many of them are informative.
DOMAINS = {"cognition": (143, 7), "mri": (13_196, 4), "biospecimen": (18_664, 2)}
COLUMNS_A_TABLE = 100  # a person has all of a table's columns or none
# The paper's search: 30 trials on 5 folds of 1,357 people, at the middle of its range of rounds.
LITERAL_ROUNDS, LITERAL_PEOPLE, TIMED_ROUNDS = 30 * 5 * 1250, 1357, 4


def follow_up(log_hazard: np.ndarray, events: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Months on a six-month grid, and exactly `events` events."""
    onset = random.exponential(size=len(log_hazard)) / np.exp(log_hazard)
    last_seen = 6 * np.ceil(random.gamma(2, 28, len(onset)) / 6).clip(1, 38)
    onset /= np.sort(onset / last_seen)[events - 1 : events + 1].mean()
    event = onset <= last_seen
    return np.where(event, 6 * np.ceil(onset / 6), last_seen), event


def run(source: Path, folder: Path, *options: str) -> dict:
    """The metrics of the default pipeline, run as a user would run it."""
    start = time.monotonic()
    command = [sys.executable, "-m", "cogfuse", "survival", str(source), "--out", str(folder / "model"), *options]
    subprocess.run(command, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, gigabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{cpu:.0f} CPU seconds, {time.monotonic() - start:.0f} seconds of wall time, {gigabytes:.1f} GB at most")
    return json.loads((folder / "model" / "metrics.json").read_text()) | {"cpu_seconds": cpu}


def run_table(values: np.ndarray, log_hazard: np.ndarray, folder: Path, random: np.random.Generator) -> None:
    months, event = follow_up(log_hazard, int(0.4 * len(values)), random)
    table = pd.DataFrame(values.round(2)).add_prefix("x").assign(months=months, event=event.astype(int))
    table.to_csv(folder / "table.csv", index=False)
    run(folder / "table.csv", folder, "--time", "months", "--event", "event")


def noise(folder: Path, random: np.random.Generator) -> None:
    run_table(random.normal(size=(500, 3000)), np.zeros(500), folder, random)


def nonlinear(folder: Path, random: np.random.Generator) -> None:
    x = random.normal(size=(1000, 20))
    run_table(x, 1.5 * (x[:, 0] > 0.5) + x[:, 1] * x[:, 2] + 0.3 * x[:, 3], folder, random)


def wide(folder: Path, random: np.random.Generator) -> None:
    modalities = {f"{domain}_{n}": domain for domain, (count, _) in DOMAINS.items() for n in range(count)}
    names = pd.Index(modalities)
    informative = [f"{d}_{n}" for d, (count, k) in DOMAINS.items() for n in random.choice(count, k, replace=False)]
    values = random.standard_normal((PEOPLE, len(names)), np.float32)
    for start in range(0, len(names), COLUMNS_A_TABLE):
        values[random.random(PEOPLE) < 0.7, start : start + COLUMNS_A_TABLE] = np.nan
    # Markers of one disease are correlated, here at 0.2.
    signal = np.sqrt(0.2) * random.normal(size=(PEOPLE, 1)) + np.sqrt(0.8) * random.normal(size=(PEOPLE, 13))
    months, event = follow_up(signal @ random.permutation(np.linspace(0.2, 0.5, 13)), EVENTS, random)
    values[:, names.get_indexer(informative)] = np.where(random.random(signal.shape) < 0.1, np.nan, signal)
    write_cohort(folder / "cohort", values, modalities, months, event)
    print(f"{PEOPLE:,} people, {event.sum()} events, {len(names):,} features, {np.isnan(values).mean():.0%} missing")

    metrics = run(folder / "cohort", folder)
    chosen = metrics["selected_features"]
    print(f"It kept {len(chosen)} features, with {len(set(chosen) & set(informative))} of the 13 informative ones")
    print(", ".join(f"{name} C {scores['c_index']:.3f}" for name, scores in metrics["domains"].items()))
    a_round = literal_round(values[:LITERAL_PEOPLE], np.where(event, months, -months)[:LITERAL_PEOPLE])
    literal = a_round * LITERAL_ROUNDS
    print(
        f"A round of the literal search takes {a_round:.2f} CPU seconds, so its {LITERAL_ROUNDS:,} rounds would take "
        f"{literal / 3600:.0f} CPU hours: {literal / metrics['cpu_seconds']:,.0f} times as long"
    )


def write_cohort(folder: Path, values: np.ndarray, modalities: dict, months: np.ndarray, event: np.ndarray) -> None:
    """A baseline row and a last row for each person."""
    folder.mkdir(parents=True)
    features = {name: {"modality": modality} for name, modality in modalities.items()}
    (folder / "cohort.yaml").write_text(json.dumps({"name": "wide", "simulated": True, "features": features}))
    with (folder / "visits.csv").open("w") as file:
        file.write(",".join(["subject", "month", "dx", *modalities]) + "\n")
        for person, row in enumerate(values):
            cells = ",".join([f"{value:.4f}" if value == value else "" for value in row.tolist()])
            last = f"{months[person]:g},{'DEM' if event[person] else 'MCI'}"
            file.write(f"S{person},0,MCI,{cells}\nS{person},{last}{',' * len(row)}\n")


def literal_round(values: np.ndarray, labels: np.ndarray) -> float:
    """CPU seconds of one round on all features, with the paper's best settings."""
    rows = xgboost.QuantileDMatrix(values, labels)
    settings = {"objective": "survival:cox", "max_depth": 3, "eta": 0.01, "subsample": 0.87, "colsample_bytree": 0.95}
    booster = xgboost.Booster(settings | {"lambda": 2.12, "alpha": 0.59}, [rows])
    booster.update(rows, 0)  # the first round also sets up
    start = time.process_time()
    for number in range(TIMED_ROUNDS):
        booster.update(rows, number + 1)
    return (time.process_time() - start) / TIMED_ROUNDS


if __name__ == "__main__":
    cases = {case.__name__: case for case in (wide, noise, nonlinear)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the data and the model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = arguments.keep or Path(scratch)
        place.mkdir(parents=True, exist_ok=True)
        cases[arguments.case](place, np.random.default_rng(0))
