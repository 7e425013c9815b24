"""ADNIMERGE.csv, and ADNI's tables by domain with its image folders."""

from pathlib import Path

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.clock import DAYS_A_YEAR
from cogfuse.preprocess.freesurfer import VOLUMES
from cogfuse.preprocess.layouts.anatomy import structures
from cogfuse.preprocess.layouts.timetable import (
    DIAGNOSIS_CODES,
    SEX_CODES,
    alleles,
    copy_scans,
    dated,
    measured,
    save,
    spread,
)

BIRTHDAY = "07-15"
RELEASE = "05Jan2026"
SCREENING_LEAD = pd.Timedelta(days=14)
MERGED_COLUMNS = {
    "FDG": "fdg",
    "AV45": "av45",
    "ABETA": "abeta",
    "TAU": "tau",
    "PTAU": "ptau",
    "CDRSB": "cdrsb",
    "ADAS11": "adas11",
    "ADAS13": "adas13",
    "MMSE": "mmse",
    "RAVLT_immediate": "ravlt_immediate",
    "RAVLT_learning": "ravlt_learning",
    "RAVLT_forgetting": "ravlt_forgetting",
    "RAVLT_perc_forgetting": "ravlt_percent_forgetting",
    "FAQ": "faq",
    "MOCA": "moca",
    "Ventricles": "ventricles",
    "Hippocampus": "hippocampus",
    "WholeBrain": "whole_brain",
    "Entorhinal": "entorhinal",
    "Fusiform": "fusiform",
    "MidTemp": "middle_temporal",
    "ICV": "icv",
}
PLASMA_TABLES = {
    "UPENN_PLASMA_FUJIREBIO_QUANTERIX": {
        "pT217_F": "plasma_ptau217",
        "AB42_AB40_F": "plasma_abeta_ratio",
        "NfL_Q": "plasma_nfl",
        "GFAP_Q": "plasma_gfap",
    },
    "UGOTPTAU181": {"PLASMAPTAU181": "plasma_ptau181"},
}
# The left column of each pair; the right one is numbered 59 higher, apart from the last two.
LEFT_COLUMNS = {
    "Accumbens-area": (11, "SV"),
    "Amygdala": (12, "SV"),
    "Caudate": (16, "SV"),
    "Cerebellum-Cortex": (17, "SV"),
    "Cerebellum-White-Matter": (18, "SV"),
    "entorhinal": (24, "CV"),
    "fusiform": (26, "CV"),
    "Hippocampus": (29, "SV"),
    "Inf-Lat-Vent": (30, "SV"),
    "Lateral-Ventricle": (37, "SV"),
    "middletemporal": (40, "CV"),
    "Pallidum": (42, "SV"),
    "Putamen": (53, "SV"),
    "Thalamus": (61, "SV"),
    "VentralDC": (65, "SV"),
    "Cerebral-Cortex": (147, "SV"),
    "Cerebral-White-Matter": (150, "SV"),
}


def write_adnimerge(visits: pd.DataFrame, folder: Path) -> None:
    visits = _enrolled(visits)
    first = visits[visits["visit"] == 0].set_index("number").loc[visits["number"]].set_axis(visits.index)
    columns = {
        "RID": visits["number"],
        "COLPROT": visits["phase"],
        "ORIGPROT": first["phase"],
        "PTID": visits["ptid"],
        "SITE": visits["site_number"].replace(0, np.nan),
        "VISCODE": visits["code"],
        "EXAMDATE": visits["date"],
        "DX_bl": first["dx"].map({"CN": "CN", "MCI": "LMCI", "DEM": "AD"}),
        "AGE": visits["entry_age"],
        "PTGENDER": visits["sex"].map({"male": "Male", "female": "Female"}),
        "PTEDUCAT": first["education"],
        "PTMARRY": first["married"].map({1: "Married", 0: "Widowed"}).fillna("Unknown"),
        "APOE4": visits["apoe4"],
        **{column: visits[name] for column, name in MERGED_COLUMNS.items()},
        "FSVERSION": pd.Series("Cross-Sectional FreeSurfer (6.0)", visits.index).where(visits["icv"].notna()),
        "DX": visits["dx"].replace("DEM", "Dementia"),
        "EXAMDATE_bl": visits["entry"],
        **{f"{column}_bl": first[name] for column, name in MERGED_COLUMNS.items()},
        "Years_bl": visits["day"] / DAYS_A_YEAR,
        "Month_bl": visits["day"] / 30.5,
        "M": visits["nominal"],
    }
    save(folder / f"ADNIMERGE_{RELEASE}.csv", columns)
    _copy_images(visits, folder)


def write_adni(visits: pd.DataFrame, folder: Path) -> None:
    visits = _enrolled(visits)
    # The MMSE, the CDR and the first scan are taken at screening.
    screened = visits.assign(
        code=visits["code"].replace("bl", "sc"),
        date=visits["date"].mask(visits["visit"] == 0, visits["date"] - SCREENING_LEAD),
    )

    def table(name: str, rows: pd.DataFrame, date: str = "VISDATE", **values: object) -> None:
        keys = {"PHASE": "phase", "PTID": "ptid", "RID": "number", "VISCODE": "code", "VISCODE2": "code", date: "date"}
        own = {key: value.loc[rows.index] if isinstance(value, pd.Series) else value for key, value in values.items()}
        save(folder / f"{name}_{RELEASE}.csv", {key: rows[column] for key, column in keys.items()} | own)

    people = screened[screened["visit"] == 0]
    table("REGISTRY", visits, "EXAMDATE", RGCONDCT=1)
    table("DXSUM", measured(visits, "dx"), "EXAMDATE", DIAGNOSIS=visits["dx"].map(DIAGNOSIS_CODES))
    table(
        "PTDEMOG",
        people,
        PTGENDER=visits["sex"].map(SEX_CODES),
        PTDOB=visits["birth"].dt.strftime("%m/%Y"),
        PTEDUCAT=visits["education"].fillna(-4),
        PTMARRY=visits["married"].map({1: 1, 0: 2}).fillna(5),
    )
    one, other = alleles(people["apoe4"].dropna())
    genotypes = {"RID": people["number"][one.index], "GENOTYPE": one.astype(str) + "/" + other.astype(str)}
    save(folder / f"APOERES_{RELEASE}.csv", genotypes)
    table("MMSE", measured(screened, "mmse"), MMSCORE=visits["mmse"])
    table("CDR", measured(screened, "cdr", "cdrsb"), CDGLOBAL=visits["cdr"].fillna(-1), CDRSB=visits["cdrsb"])
    table("ADAS", measured(visits, "adas11", "adas13"), TOTSCORE=visits["adas11"], TOTAL13=visits["adas13"])
    table("FAQ", measured(visits, "faq"), FAQTOTAL=visits["faq"])
    table("MOCA", measured(visits, "moca"), MOCA=visits["moca"])
    table("NEUROBAT", measured(visits, "ravlt_immediate"), **_ravlt_trials(visits))
    scanned = measured(screened.assign(date=visits["scan_date"]), *VOLUMES)
    table("UCSFFSX7", scanned, "EXAMDATE", FSVER="7.4.1", OVERALLQC="Pass", ST10CV=visits["icv"], **_regions(visits))
    fluids = {"ABETA42": visits["abeta"], "TAU": visits["tau"], "PTAU": visits["ptau"]}
    table("UPENNBIOMK_ROCHE_ELECSYS", measured(visits, "abeta", "tau", "ptau"), "EXAMDATE", **fluids)
    tracer = visits["av45"].notna().map({True: "FBP", False: "FBB"})
    amyloid = {"TRACER": tracer, "SUMMARY_SUVR": visits["av45"], "CENTILOIDS": visits["centiloid"]}
    table("UCBERKELEY_AMY_6MM", measured(visits, "av45", "centiloid"), "SCANDATE", **amyloid)
    for name, columns in PLASMA_TABLES.items():
        if len(sampled := measured(visits, *columns.values())):
            table(name, sampled, "EXAMDATE", **{column: visits[own] for column, own in columns.items()})
    glucose = measured(visits, "fdg")
    regions = [
        glucose.assign(roi="MetaROI", mean=glucose["fdg"] * 1.25),
        glucose.assign(roi="Top50PonsVermis", mean=1.25),
    ]
    long = pd.concat(regions, ignore_index=True)
    table("UCBERKELEYFDG_8mm", long, "EXAMDATE", ROINAME=long["roi"], MEAN=long["mean"])
    died = measured(visits, "death_date").drop_duplicates("number")
    save(folder / f"RECADV_{RELEASE}.csv", {"RID": died["number"], "AEHDTHDT": died["death_date"]})
    _copy_images(visits, folder)


def _enrolled(visits: pd.DataFrame) -> pd.DataFrame:
    visits = dated(visits, BIRTHDAY)
    phases = pd.cut(visits["date"].dt.year, [0, 2010, 2016, 2022, 9999], labels=["ADNI1", "ADNI2", "ADNI3", "ADNI4"])
    ptids = visits["site_number"].map("{:03}".format) + visits["number"].map("_S_{:04}".format)
    return visits.assign(phase=phases, ptid=ptids)


def _regions(visits: pd.DataFrame) -> dict[str, pd.Series]:
    parts = structures(visits)
    columns = {"ST128SV": parts["WM-hypointensities"]}
    for name, (left, kind) in LEFT_COLUMNS.items():
        right = left + (59 if left < 100 else 1)
        columns |= {f"ST{left}{kind}": parts[f"Left-{name}"], f"ST{right}{kind}": parts[f"Right-{name}"]}
    return columns


def _ravlt_trials(visits: pd.DataFrame) -> dict[str, pd.Series]:
    """Trials that give the four scores back. Each possible fifth trial is tried, since the scores need not fix it."""
    total, learning, forgetting, percent = (
        visits[[f"ravlt_{name}"]].to_numpy(float)
        for name in ("immediate", "learning", "forgetting", "percent_forgetting")
    )
    fifth = np.arange(16.0)
    first, middle = fifth - learning, total - 2 * fifth + learning
    possible = (first >= 0) & (first <= 15) & (middle >= 0) & (middle <= 45)
    possible &= ~(fifth - forgetting < 0) & ~(fifth - forgetting > 15)
    misfit = np.abs(100 * forgetting / np.where(fifth > 0, fifth, np.nan) - percent)
    misfit = np.where(np.isnan(percent), (fifth > 0) & ~np.isnan(forgetting), np.nan_to_num(misfit, nan=1e3))
    best = np.where(possible, 1e3 * misfit + np.abs(fifth - total / 5 - learning / 2), np.inf).argmin(axis=1)
    last = pd.Series(best, visits.index).where(possible.any(axis=1))
    opening = last - visits["ravlt_learning"]
    return {
        "AVTOT1": opening,
        **spread(visits["ravlt_immediate"] - opening - last, ["AVTOT2", "AVTOT3", "AVTOT4"]),
        "AVTOT5": last,
        "AVDEL30MIN": last - visits["ravlt_forgetting"],
    }


def _copy_images(visits: pd.DataFrame, folder: Path) -> None:
    visits = measured(visits, "scan")
    stems = [
        f"ADNI/{ptid}/MPRAGE/{date:%Y-%m-%d}_09_00_00.0/I{row + 1}/ADNI_{ptid}_MR_MPRAGE_br_raw_S{row + 1}_I{row + 1}"
        for row, ptid, date in visits[["ptid", "scan_date"]].itertuples()
    ]
    copy_scans(visits, folder, pd.Series(stems, visits.index, dtype=object))
