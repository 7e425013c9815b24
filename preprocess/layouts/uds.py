"""NACC's investigator file, and what OASIS-3 shares with it."""

from pathlib import Path

import pandas as pd

from cogfuse.preprocess.layouts.timetable import SEX_CODES, dated, save, spread

BIRTHDAY = "07-15"
FAQ_ITEMS = ["BILLS", "TAXES", "SHOPPING", "GAMES", "STOVE", "MEALPREP", "EVENTS", "PAYATTN", "REMDATES", "TRAVEL"]


def marital_codes(visits: pd.DataFrame) -> pd.Series:
    return visits["married"].map({1: 1, 0: 2}).fillna(9)


def nacc_columns(visits: pd.DataFrame) -> dict[str, pd.Series]:
    visits = dated(visits, BIRTHDAY)
    by_person = visits.groupby("number")
    death = by_person["death_date"].transform("first")
    return {
        "NACCID": visits["number"].map("NACC{:06}".format),
        "NACCADC": visits["site_number"].where(visits["site_number"] > 0),
        "PACKET": (visits["visit"] == 0).map({True: "I", False: "F"}),
        "VISITMO": visits["date"].dt.month,
        "VISITDAY": visits["date"].dt.day,
        "VISITYR": visits["date"].dt.year,
        "NACCVNUM": visits["visit"] + 1,
        "NACCFDYS": visits["day"],
        "BIRTHMO": visits["birth"].dt.month,
        "BIRTHYR": visits["birth"].dt.year,
        "NACCAGE": visits["age"] // 1,
        "SEX": visits["sex"].map(SEX_CODES).fillna(9),
        "EDUC": visits["education"].fillna(99),
        "MARISTAT": marital_codes(visits),
        "NACCNE4S": visits["apoe4"].fillna(9),
        "NACCUDSD": visits["dx"].map({"CN": 1, "MCI": 3, "DEM": 4}),
        "NACCMMSE": visits["mmse"],
        "NACCMOCA": visits["moca"],
        "CDRSUM": visits["cdrsb"].fillna(99),
        "CDRGLOB": visits["cdr"].fillna(99),
        **spread(visits["faq"], FAQ_ITEMS),
        # As in the real file, these tell the future on every row.
        "NACCAVST": by_person["visit"].transform("size"),
        "NACCDAYS": by_person["day"].transform("max"),
        "NACCIDEM": (by_person["dx"].transform("last") == "DEM").astype(int),
        "NACCDIED": death.notna().astype(int),
        "NACCMOD": death.dt.month.fillna(88),
        "NACCYOD": death.dt.year.fillna(8888),
    }


def write_nacc(visits: pd.DataFrame, folder: Path) -> None:
    save(folder / "investigator_nacc69.csv", nacc_columns(visits), missing="-4")
