"""Gives a cohort what a study's files have and a cohort lacks: numbers, birth dates and visit dates."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase

import pandas as pd

from cogfuse.core.cohorts.clock import DAY, DAYS_A_MONTH, DAYS_A_YEAR
from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import CONTEXT_COLUMNS, STANDARD_FEATURES
from cogfuse.core.outputs import digest_of

FIRST_YEAR = 2006
SEX_CODES = {"male": 1, "female": 2}
DIAGNOSIS_CODES = {"CN": 1, "MCI": 2, "DEM": 3}


def timetable(cohort: Cohort) -> pd.DataFrame:
    """The visits in every standard column, with person and visit numbers, visit codes and days since entry."""
    visits = cohort.visits.reindex(columns=["subject", "month", *STANDARD_FEATURES, *CONTEXT_COLUMNS])
    subject = visits["subject"]
    numbered = subject.str.fullmatch(r"[1-9]\d{0,5}").all()
    visits["number"] = subject.astype(int) if numbered else pd.factorize(subject)[0] + 1
    # Three letters that keep one study's ids apart from another's.
    digest = digest_of(cohort.study or cohort.name)
    visits["study_code"] = "".join(ascii_uppercase[int(digest[at : at + 2], 16) % 26] for at in (0, 2, 4))
    visits["visit"] = visits.groupby("subject").cumcount()
    visits["entry_age"] = (visits["age"] - visits["month"] / 12).groupby(subject).transform("first")
    for name in ("sex", "apoe4"):
        visits[name] = visits.groupby("subject")[name].transform("first")
    visits["site_number"] = pd.Series(pd.factorize(visits["site"], sort=True)[0] + 1)
    for clock in ("", "scan_", "death_"):
        visits[f"{clock}day"] = (visits[f"{clock}month"] * DAYS_A_MONTH).round()
    visits["scan_day"] = visits["scan_day"].fillna(visits["day"])
    # Visit codes name whole months and must differ within a person.
    visits["nominal"] = (visits["month"].round() - visits["visit"]).groupby(subject).cummax() + visits["visit"]
    visits["code"] = visits["nominal"].map("m{:02.0f}".format).where(visits["visit"] > 0, "bl")
    return visits


def dated(visits: pd.DataFrame, birthday: str) -> pd.DataFrame:
    """Adds dates. Everyone has the `birthday` (MM-DD) that a reader assumes for this study, so ages are exact."""
    years = visits["entry_age"].fillna(70)
    birth = pd.to_datetime((FIRST_YEAR - years // 1).astype(int).astype(str) + f"-{birthday}")
    entry = birth + (years * DAYS_A_YEAR).round() * DAY
    dates = {f"{clock}date": entry + visits[f"{clock}day"] * DAY for clock in ("", "scan_", "death_")}
    return visits.assign(birth=birth.where(visits["entry_age"].notna()), entry=entry, **dates)


def alleles(apoe4: pd.Series) -> tuple[pd.Series, pd.Series]:
    return apoe4.map({0: 3, 1: 3, 2: 4}), apoe4.map({0: 3, 1: 4, 2: 4})


def spread(total: pd.Series, names: list[str]) -> dict[str, pd.Series]:
    """Whole-number items, as even as can be, that add up to `total`."""
    return {name: (total + len(names) - 1 - position) // len(names) for position, name in enumerate(names)}


def measured(visits: pd.DataFrame, *names: str) -> pd.DataFrame:
    return visits.dropna(subset=list(names), how="all")


def save(path: Path, columns: Mapping[str, object], missing: str = "", dates: str = "%Y-%m-%d") -> None:
    """Write one of a study's tables as the study does. Values are numbers and fixed words, never a user's text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    separator = "\t" if path.suffix == ".tsv" else ","
    pd.DataFrame(columns).to_csv(
        path, sep=separator, index=False, na_rep=missing, float_format="%.10g", date_format=dates, lineterminator="\n"
    )


def copy_scans(visits: pd.DataFrame, folder: Path, stems: pd.Series) -> pd.Series:
    """Copy each visit's image to `folder`, at its stem and with its own ending. Returns the paths from `folder`."""
    names = {}
    for row, scan in visits["scan"].dropna().map(Path).items():
        names[row] = stems[row] + "".join(scan.suffixes[-2 if scan.suffix == ".gz" else -1 :])
        (folder / names[row]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(scan, folder / names[row])
    return pd.Series(names, dtype=object)
