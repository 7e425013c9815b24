"""OASIS-3, whose clock is days from entry."""

import re

import pandas as pd

from cogfuse.core.cohorts.clock import DAYS_A_MONTH
from cogfuse.core.errors import InputError
from cogfuse.core.sheets import Sheet
from cogfuse.preprocess.freesurfer import volumes_from_regions
from cogfuse.preprocess.freesurfer.regions import REGIONS, region_key
from cogfuse.preprocess.importing import (
    MEASURED_BY,
    Column,
    Download,
    Draft,
    Reader,
    dx_from_cdr,
    join_scans,
    read_column,
)
from cogfuse.preprocess.scans.reading.names import is_bids_t1
from cogfuse.preprocess.studies.calendar import of_people, stacked, timed
from cogfuse.preprocess.studies.cells import checked_ids, extracted, numbers_of, text_of
from cogfuse.preprocess.studies.oasis_diagnosis import from_flags, from_words
from cogfuse.preprocess.studies.people import (
    corrected_moca,
    death_months,
    latest,
    note_marriage,
    note_unseen,
    unchanging,
)
from cogfuse.preprocess.studies.settings import settings_of
from cogfuse.preprocess.studies.tables import Shelf, study

LABELS = ("OASIS_session_label", "ADRC_ADRCCLINICALDATA ID", "MR_session", "FS_FSDATA ID", "oasis_session_id")
T1_FILE = re.compile(r"sub-(OAS3\d{4})_sess?-d(-?\d+)(_.*)?_T1w\.nii(\.gz)?")
EARLIEST_MONTH = -60  # a day long before entry is a typing error, and would become the person's first visit
# Totals of both sides, which stand in where a table lacks the sides.
TOTALS = {"totalhippocampus": "hippocampus", "cortex": "cortex", "cerebralwhitematter": "cerebralwhitematter"}


def _recognises(download: Download) -> bool:
    shelf = Shelf(download, study("oasis3"))
    return bool(shelf.releases) or shelf.has("cdr")


def _read(download: Download) -> Draft:
    shelf, audit = Shelf(download, study("oasis3")), download.audit
    if not any(map(shelf.has, ("cdr", "diagnosis", "freesurfer"))):
        raise InputError(f"{download.path} has no OASIS3_UDSb4_cdr.csv, which holds the visits. Add it to the folder.")
    forms = _forms(shelf)
    scans, versions = _scans(shelf)
    visits = join_scans(_on_visit_days(forms, download), scans, download.settings.scan_window_days, audit)
    visits = visits.reindex(columns=visits.columns.union(["age", "entry_age", "education", "raw_moca"], sort=False))
    subjects = visits["subject"]
    entry_age = visits["entry_age"].groupby(subjects).transform("first")
    if sheet := shelf.sheet("demographics"):
        people = shelf.study.tables["demographics"].values(sheet, download, _subjects(sheet))
        note_unseen(people["subject"], visits, audit)
        for name in ("sex", "education", "apoe4"):
            if people[name].notna().any():
                visits[name] = of_people(subjects, unchanging(people, name, audit))
        entry_age = of_people(subjects, unchanging(people, "entry_age", audit)).fillna(entry_age)
        deaths = people.assign(month=(people["death_age"] - people["entry_age"]) * 12, error=12)
        visits["death_month"] = death_months(visits, deaths, audit)
    entry_age = entry_age.fillna((visits["age"] - visits["month"] / 12).groupby(subjects).transform("first"))
    visits["age"] = entry_age + visits["month"] / 12
    visits["moca"] = corrected_moca(visits["raw_moca"], visits["education"], audit)
    if sheet := shelf.sheet("marriage"):
        visits["married"] = latest(
            visits, _on_visit_days([_rows(shelf, "marriage", sheet)], download, forms), "married"
        )
        note_marriage(audit)
    return Draft(visits, "oasis3", "oasis3", freesurfer=versions)


def _forms(shelf: Shelf) -> list[pd.DataFrame]:
    """The clinical forms, with the diagnosis from one source for the whole cohort."""
    download, forms = shelf.download, []
    asked, cdr_sheet = settings_of(download).oasis3.diagnosis, shelf.sheet("cdr")
    available = {"d1": shelf.has("diagnosis"), "dx1": cdr_sheet is not None and "dx1" in cdr_sheet}
    if asked != "auto" and not available[asked]:
        needed = "OASIS3_UDSd1_diagnoses.csv" if asked == "d1" else "the column dx1 in OASIS3_UDSb4_cdr.csv"
        raise InputError(f"{download.path} lacks {needed}, which studies.oasis3.diagnosis={asked} needs. Add it.")
    source = next((name for name, there in available.items() if there and asked in (name, "auto")), "cdr")
    if cdr_sheet:
        rows = _rows(shelf, "cdr", cdr_sheet)
        if source == "dx1":
            rows["dx"] = from_words(cdr_sheet, _subjects(cdr_sheet), download)
        elif source == "cdr" and download.settings.diagnosis == "auto":
            rows["dx"] = dx_from_cdr(rows["cdr"], download.audit)
        forms.append(rows)
    if source == "d1" and (sheet := shelf.sheet("diagnosis")):
        rows = _rows(shelf, "diagnosis", sheet)
        forms.append(rows[["subject", "month", "age"]].assign(dx=from_flags(rows, download, sheet.name)))
    for role in ("faq", "moca", "amyloid"):
        if sheet := shelf.sheet(role):
            forms.append(_rows(shelf, role, sheet).dropna())
    return forms or [pd.DataFrame({"subject": pd.Series(dtype=object), "month": pd.Series(dtype=float)})]


def _on_visit_days(
    forms: list[pd.DataFrame], download: Download, visits: list[pd.DataFrame] | None = None
) -> pd.DataFrame:
    """The forms' rows, each moved to the nearest day of the first form if that is close."""
    days, rows = settings_of(download).visit_days, stacked(forms)
    anchors = (visits or forms)[0].assign(visit=lambda first: first["month"])
    download.audit.rule("visits", f"A form belongs to the nearest clinical visit within {days:g} days.")
    return rows.assign(month=latest(rows, anchors, "visit", days / DAYS_A_MONTH).fillna(rows["month"]))


def _subjects(sheet: Sheet) -> pd.Series:
    names = ("OASISID", "Subject", "subject_id", *LABELS)
    ids = extracted(text_of(sheet, *names), r"(OAS\d{5})").map(str.upper, na_action="ignore")
    return checked_ids(sheet, ids, *names)


def _rows(shelf: Shelf, role: str, sheet: Sheet) -> pd.DataFrame:
    if not sheet.first_of(["days_to_visit", *LABELS]):
        raise InputError(f"{sheet.name} has no column days_to_visit, and no session label with the day. Add one.")
    rows = shelf.study.tables[role].values(sheet, shelf.download, _subjects(sheet))
    days = numbers_of(sheet, "days_to_visit").fillna(extracted(text_of(sheet, *LABELS), r"_d(-?\d+)$").astype(float))
    months = days / DAYS_A_MONTH
    return timed(rows.assign(month=months.where(months >= EARLIEST_MONTH)), sheet.name, shelf.download.audit)


def _scans(shelf: Shelf) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """One row for each T1 image and each FreeSurfer result, and FreeSurfer's versions."""
    download = shelf.download
    found = [(match, path) for path in download.files if (match := T1_FILE.fullmatch(path.name))]
    found = [(match, path) for match, path in found if is_bids_t1(path.name)]
    found.sort(key=lambda item: ("acq-" in item[1].name, item[1].name))  # the first run of the standard sequence wins
    rows = [(match[1], int(match[2]) / DAYS_A_MONTH, str(path.absolute())) for match, path in found]
    images = pd.DataFrame(rows, columns=["subject", "month", "scan"]).astype({"month": float})
    for scan in images.loc[images.duplicated(["subject", "month"]), "scan"]:
        download.audit.ignored(scan, "another T1 image of that session was used")
    sheet = shelf.sheet("freesurfer", _is_region)
    if sheet is None:
        return images, ()
    results = _rows(shelf, "freesurfer", sheet)
    failed = extracted(text_of(sheet, "FS QC Status"), "(fail|quarantin)").notna()[results.index]
    download.audit.dropped_rows(results.loc[failed, "subject"], "failed FreeSurfer's quality control", sheet.name)
    results = results[~failed]
    again = results.duplicated(["subject", "month"])
    download.audit.dropped_rows(results.loc[again, "subject"], "an earlier row has that session's results", sheet.name)
    results = results[~again]
    keys = filter(_is_region, sheet.cells.columns)
    regions = {region_key(key): read_column(sheet, key, Column.model_validate(key), download) for key in keys}
    for total, region in TOTALS.items():
        if total in regions and f"lh{region}" not in regions:
            regions[f"lh{region}"] = regions[f"rh{region}"] = regions[total] / 2
    volumes = volumes_from_regions(pd.DataFrame(regions, sheet.cells.index))
    versions = extracted(text_of(sheet, "version")[results.index], r"(\d+\.\d+)")
    download.audit.rule("volumes", "From OASIS-3's FreeSurfer table, both sides summed as in ADNIMERGE.")
    return stacked([results.join(volumes).assign(**{MEASURED_BY: versions}), images]), tuple(versions.dropna().unique())


def _is_region(key: str) -> bool:
    return region_key(key) in REGIONS or region_key(key) in TOTALS


OASIS3 = Reader("OASIS-3", _recognises, _read)
