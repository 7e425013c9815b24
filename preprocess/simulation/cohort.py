"""A seeded, simulated cohort."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.files import cohort_from_table
from cogfuse.core.progress import track
from cogfuse.core.settings import Settings
from cogfuse.preprocess.simulation.course import draw_people, draw_visits
from cogfuse.preprocess.simulation.measurements import measure

MAX_PEOPLE = 200_000
RECORDED = ["subject", "month", "age", "sex", "education", "married", "apoe4", "site", "death_month"]
ROUTINE = ["dx", "mmse", "cdrsb"]


class SimulationSettings(Settings):
    people: int = Field(ge=1, le=MAX_PEOPLE)
    seed: NonNegativeInt
    external: bool
    scanned_people: PositiveInt | None
    scans_a_person: PositiveInt
    voxel_mm: Literal[1, 2, 3]
    burden_effect: float = Field(ge=0, le=10)
    routine: bool


def simulate_cohort(settings: SimulationSettings, scan_folder: Path | None = None) -> Cohort:
    """With a `scan_folder`, T1 volumes are written there. They change no other value in the table."""
    rng = np.random.default_rng([settings.seed, settings.external])
    visits = draw_visits(draw_people(settings.people, settings.external, settings.burden_effect, rng), rng)
    table = visits[RECORDED].join(measure(visits, settings.external, rng)).round({"age": 4})
    if scan_folder:
        table["scan"] = _write_scans(visits[table["icv"].notna()], settings, scan_folder, rng)
    name = f"simulated-{'external-' if settings.external else ''}{settings.seed}"
    if settings.routine:
        table = table.filter([*RECORDED, *ROUTINE, "scan"]).dropna(
            subset=table.columns.intersection([*ROUTINE, "scan"]), how="all"
        )
    return cohort_from_table(table, name, study=name, simulated=True)


def _write_scans(
    imaged: pd.DataFrame, settings: SimulationSettings, folder: Path, rng: np.random.Generator
) -> pd.Series:
    from cogfuse.preprocess.simulation.heads import Anatomy, write_head  # loads the template, which tables do not need

    people = imaged["subject"].unique()[: settings.scanned_people]
    person_seeds = dict(zip(people, rng.integers(2**31, size=len(people)).tolist(), strict=True))
    scanned = imaged[imaged["subject"].isin(people)].groupby("subject").head(settings.scans_a_person)
    folder.mkdir(parents=True, exist_ok=True)
    paths = {}
    for visit in track(scanned.itertuples(), "Simulating scans", len(scanned)):
        disease, ageing = visit.stage / 4, (visit.age - 55) / 40
        burden, build = visit.hidden_burden, visit.brain_size
        anatomy = Anatomy(
            person_seed=person_seeds[visit.subject],
            hippocampal_atrophy=float(np.clip(disease + 0.1 * ageing - 0.08 * build, 0, 1)),
            ventricle_growth=float(np.clip(0.3 * disease + 0.2 * ageing + 0.9 * burden - 0.04 * build, 0, 1.5)),
            cortical_atrophy=float(np.clip(0.7 * disease + 0.3 * ageing, 0, 1)),
            hidden_burden=burden,
        )
        paths[visit.Index] = folder.resolve() / f"sub-{visit.subject}_ses-M{visit.planned_month:03d}_T1w.nii.gz"
        write_head(paths[visit.Index], anatomy, int(rng.integers(2**31)), settings.voxel_mm)
    return pd.Series(paths, dtype=object).astype(str)
