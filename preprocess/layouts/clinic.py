"""A memory clinic's own sheet, under its own column names, beside a folder of scans."""

from pathlib import Path

import pandas as pd

from cogfuse.preprocess.layouts.timetable import alleles, copy_scans, dated, measured, save

BIRTHDAY = "03-21"
SCORES = {"MMSE /30": "mmse", "CDR sum of boxes": "cdrsb"}


def write_clinic(visits: pd.DataFrame, folder: Path) -> None:
    visits = measured(dated(visits, BIRTHDAY), "dx", "scan", *SCORES.values())
    ids = visits["study_code"] + visits["number"].map("{:04}".format)
    scans = copy_scans(visits, folder, "scans/" + ids + visits["scan_date"].dt.strftime("_%Y-%m-%d_T1"))
    one, other = alleles(visits["apoe4"].dropna())
    columns = {
        "Patient ID": ids,
        "Visit date": visits["date"],
        "Date of birth": visits["birth"],
        "Sex": visits["sex"].map({"female": "F", "male": "M"}),
        "Years of education": visits["education"],
        "APOE": "e" + one.astype(str) + "/e" + other.astype(str),
        "Diagnosis": visits["dx"].map({"CN": "Normal", "MCI": "MCI", "DEM": "Dementia"}),
        **{column: visits[name] for column, name in SCORES.items()},
        "MRI file": scans,
        "MRI date": visits["scan_date"].where(visits["scan"].notna()),
        "Date of death": visits["death_date"],
    }
    save(folder / "visits.csv", columns if len(scans) else {k: v for k, v in columns.items() if "MRI" not in k})
