"""AIBL as LONI releases it."""

from pathlib import Path

import pandas as pd

from cogfuse.preprocess.layouts.timetable import DIAGNOSIS_CODES, SEX_CODES, alleles, copy_scans, dated, measured, save

BIRTHDAY = "07-01"


def write_aibl(visits: pd.DataFrame, folder: Path) -> None:
    visits = dated(visits, BIRTHDAY)
    people = visits[visits["visit"] == 0]

    def table(name: str, rows: pd.DataFrame, **values: pd.Series) -> None:
        keys = {"RID": rows["number"], "SITEID": rows["site_number"].replace(0, -4), "VISCODE": rows["code"]}
        save(folder / "Data_extract_3.3.0" / f"aibl_{name}_01-Jun-2018.csv", keys | values, "-4", "%m/%d/%Y")

    table("ptdemog", people, PTGENDER=people["sex"].map(SEX_CODES), PTDOB=people["birth"].dt.strftime("/%Y"))
    table("apoeres", people, **dict(zip(("APGEN1", "APGEN2"), alleles(people["apoe4"]), strict=True)))
    table("pdxconv", visits, DXCURREN=visits["dx"].map(DIAGNOSIS_CODES))
    table("mmse", visits, EXAMDATE=visits["date"], MMSCORE=visits["mmse"])
    table("cdr", visits, EXAMDATE=visits["date"], CDGLOBAL=visits["cdr"])
    scanned = measured(visits, "scan")
    stems = [
        f"AIBL/{number}/MPRAGE_ADNI_confirmed/{date:%Y-%m-%d}_09_00_00.0/I{row + 1}/AIBL_{number}_MR_I{row + 1}"
        for row, number, date in scanned[["number", "scan_date"]].itertuples()
    ]
    copy_scans(scanned, folder, pd.Series(stems, scanned.index, dtype=object))
