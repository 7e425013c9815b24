"""OASIS-2's one table, and OASIS-3's nested download."""

from pathlib import Path

import pandas as pd

from cogfuse.core.errors import InputError
from cogfuse.preprocess.freesurfer import VOLUMES
from cogfuse.preprocess.layouts.anatomy import GYRI, structures
from cogfuse.preprocess.layouts.timetable import SEX_CODES, alleles, copy_scans, measured, save, spread
from cogfuse.preprocess.layouts.uds import FAQ_ITEMS, marital_codes

MOST_PEOPLE = 9999
ATLAS_CM3 = 1755


def write_oasis2(visits: pd.DataFrame, folder: Path) -> None:
    ids = _ids(visits, "OAS2_")
    impaired = visits["cdr"].groupby(ids)
    group = (impaired.transform("max") > 0).map({True: "Converted", False: "Nondemented"})
    columns = {
        "Subject ID": ids,
        "MRI ID": ids + "_MR" + (visits["visit"] + 1).astype(str),
        "Group": group.mask(impaired.transform("first") > 0, "Demented"),
        "Visit": visits["visit"] + 1,
        "MR Delay": visits["day"],
        "M/F": visits["sex"].map({"male": "M", "female": "F"}),
        "Hand": "R",
        "Age": visits["age"].round(),
        "EDUC": visits["education"],
        "SES": None,
        "MMSE": visits["mmse"],
        "CDR": visits["cdr"],
        "eTIV": visits["icv"] / 1000,
        "nWBV": visits["whole_brain"] / visits["icv"],
        "ASF": ATLAS_CM3 * 1000 / visits["icv"],
    }
    save(folder / "oasis_longitudinal.csv", columns)


def write_oasis3(visits: pd.DataFrame, folder: Path) -> None:
    ids = _ids(visits, "OAS3")
    visits = visits.assign(id=ids, session=visits["scan_day"].map("d{:04.0f}".format))

    def table(name: str, columns: dict[str, object]) -> None:
        save(folder / "OASIS3_data_files" / name.split("_")[0] / "csv" / f"OASIS3_{name}.csv", columns)

    def form(name: str, **values: pd.Series) -> None:
        label = ids + f"_{name.split('_')[0]}_" + visits["day"].map("d{:04.0f}".format)
        keys = {"OASISID": ids, "OASIS_session_label": label, "days_to_visit": visits["day"]}
        table(name, keys | {"age at visit": visits["age"].round(2)} | values)

    people = visits[visits["visit"] == 0]
    one, other = alleles(people["apoe4"])
    demographics = {
        "OASISID": people["id"],
        "AgeatEntry": people["entry_age"],
        "AgeatDeath": people["entry_age"] + people["death_month"] / 12,
        "GENDER": people["sex"].map(SEX_CODES),
        "EDUC": people["education"],
        "APOE": 10 * one + other,
    }
    table("demographics", demographics)
    words = {"CN": "Cognitively normal", "MCI": "uncertain dementia", "DEM": "AD Dementia"}
    form("UDSb4_cdr", MMSE=visits["mmse"], CDRSUM=visits["cdrsb"], CDRTOT=visits["cdr"], dx1=visits["dx"].map(words))
    flags = {"NORMCOG": "CN", "MCIAMEM": "MCI", "DEMENTED": "DEM"}
    form(
        "UDSd1_diagnoses",
        **{f: (visits["dx"] == dx).astype(int).where(visits["dx"].notna()) for f, dx in flags.items()},
    )
    form("UDSa1_participant_demo", MARISTAT=marital_codes(visits))
    form("UDSb7_faq_fas", **spread(visits["faq"], FAQ_ITEMS))
    # The form holds the raw MoCA, before the point for 12 years of education or fewer.
    form("UDSc1_cognitive_assessments", mocatots=(visits["moca"] - (visits["education"] <= 12)).clip(lower=0))
    if len(imaged := measured(visits, "centiloid")):
        tracer = imaged["av45"].notna().map({True: "AV45", False: "PIB"})
        session = imaged["id"] + "_" + tracer + imaged["day"].map("_d{:04.0f}".format)
        keys = {"subject_id": imaged["id"], "oasis_session_id": session, "tracer": tracer}
        table("amyloid_centiloid", keys | {"Centiloid_fSUVR_TOT_CORTMEAN": imaged["centiloid"]})
    table("Freesurfer_output", _freesurfer_columns(measured(visits, *VOLUMES)))
    stems = ids + "_MR_" + visits["session"] + "/anat1/sub-" + ids + "_ses-" + visits["session"] + "_T1w"
    copy_scans(visits, folder, stems)


def _ids(visits: pd.DataFrame, prefix: str) -> pd.Series:
    if visits["number"].max() > MOST_PEOPLE:
        raise InputError(f"OASIS ids have room for {MOST_PEOPLE:,} people. Ask for fewer, or for another layout.")
    return visits["number"].map(f"{prefix}{{:04}}".format)


def _freesurfer_columns(visits: pd.DataFrame) -> dict[str, object]:
    parts = structures(visits)
    columns = {
        "Subject": visits["id"],
        "MR_session": visits["id"] + "_MR_" + visits["session"],
        "FS QC Status": "Passed",
        "version": "5.3.0-HCP",
        "IntraCranialVol": visits["icv"],
    }
    for side, hemisphere in (("Left", "lh"), ("Right", "rh")):
        columns[f"{hemisphere}CortexVol"] = parts.pop(f"{side}-Cerebral-Cortex")
        columns[f"{hemisphere}CorticalWhiteMatterVol"] = parts.pop(f"{side}-Cerebral-White-Matter")
        columns |= {f"{hemisphere}_{gyrus}_volume": parts.pop(f"{side}-{gyrus}") for gyrus in GYRI.values()}
    return columns | {f"{name.replace('Thalamus', 'Thalamus-Proper')}_volume": parts[name] for name in parts}
