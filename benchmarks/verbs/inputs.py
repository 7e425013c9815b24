"""The simulated inputs, each written when it is first asked for."""

from dataclasses import replace
from pathlib import Path

import cogfuse
from benchmarks.verbs.cases import CACHED_SCANS, MANY_SCANS
from cogfuse.core.cohorts.files import write_cohort

# Earlier releases would leave these out, and so do less.
NEWER_FEATURES = r"^(plasma_|centiloid)"
ONE_SHARP_SCAN = {"scans_a_person": 1, "voxel_mm": 1}
SEEDS = {"training": 11, "strangers": 12, "living": 13, "download": 14, "heads": 15}


def written(name: str, folder: Path) -> Path:
    """`name` is a kind of `SEEDS` and a size, as in training-120."""
    (kind, size), path = name.split("-"), folder / name
    if path.exists():
        return path
    count, seed = int(size), SEEDS[kind]
    if kind == "download":
        cogfuse.simulate(path, people=count, seed=seed, layout="adni")
    elif kind == "heads" and count != CACHED_SCANS:
        cogfuse.simulate(path, people=count, seed=seed + count, scans=True, overrides=ONE_SHARP_SCAN)
    elif kind == "heads":
        heads = cogfuse.read_cohort(written(f"heads-{MANY_SCANS}", folder))
        write_cohort(heads.select(heads.people[:count]), path)
    else:
        cohort = cogfuse.simulate(people=2 * count + 10 if kind == "living" else count, seed=seed)
        if kind == "living":  # the dead get no forecast
            cohort = cohort.select(cohort.visits.groupby("subject")["death_month"].count() == 0)
            cohort = cohort.select(cohort.people[:count])
        write_cohort(
            replace(cohort, visits=cohort.visits.drop(columns=cohort.visits.filter(regex=NEWER_FEATURES))), path
        )
    return path
