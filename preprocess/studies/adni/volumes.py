"""The seven volumes from UCSF's FreeSurfer tables, with their quality ratings and ADNIMERGE's rule for duplicates."""

import pandas as pd

from cogfuse.core.sheets import Sheet
from cogfuse.preprocess.freesurfer import VOLUMES, volumes_from_regions
from cogfuse.preprocess.importing import MEASURED_BY, Audit, Download, join_scans
from cogfuse.preprocess.studies.adni.clock import KEYS, Clock
from cogfuse.preprocess.studies.adni.forms import read_form
from cogfuse.preprocess.studies.adni.quality import FAILED, failed_overall, failed_regions, regional_ratings
from cogfuse.preprocess.studies.calendar import stacked
from cogfuse.preprocess.studies.cells import dates_of, extracted, text_of
from cogfuse.preprocess.studies.settings import settings_of
from cogfuse.preprocess.studies.tables import Shelf, has_code

NEWEST = "freesurfer 7"
OVERALL_RANKS = {"Pass": 0, "Partial": 1, "Hippocampus Only": 2, "Fail": 4}
UNRATED = 3
# The numbers of the regions in each sum. As in ADNIMERGE, the whole brain follows the overall rating alone.
RATED_PARTS = {
    "hippocampus": (29, 88),
    "entorhinal": (24, 83),
    "fusiform": (26, 85),
    "middle_temporal": (40, 99),
    "ventricles": (30, 37, 89, 96),
}
PREFERENCE = ["table", "rank", "failures", "slow", "run"]


def read_scans(shelf: Shelf) -> dict[str, pd.DataFrame]:
    """By file: the keys, volumes, `image`, `version` and `PREFERENCE` of each processed scan."""
    download = shelf.download
    stream = "longitudinal" if download.settings.longitudinal else "freesurfer"
    roles = [role for role in shelf.study.tables if role.startswith(stream) and shelf.has(role)]
    if stream == "longitudinal" and roles:
        download.audit.rule("stream", "FreeSurfer's longitudinal stream, whose values draw on later scans.")
    roles = roles or [role for role in shelf.study.tables if role.startswith("freesurfer") and shelf.has(role)]
    if NEWEST in roles and not settings_of(download).adni.mix_freesurfer:
        for path in (path for role in roles[1:] for path in shelf.candidates(role)):
            download.audit.ignored(path, "the FreeSurfer 7 table is used alone, since versions measure differently")
        roles = [NEWEST]
    if roles:
        download.audit.rule(
            "volumes", f"UCSF's tables ({', '.join(roles)}), summed as in ADNIMERGE, less what failed QC."
        )
    sheets = {role: sheet for role in roles if (sheet := shelf.sheet(role))}
    return {sheet.name: _scans(shelf, role, sheet).assign(table=roles.index(role)) for role, sheet in sheets.items()}


def _scans(shelf: Shelf, role: str, sheet: Sheet) -> pd.DataFrame:
    rows, audit = read_form(shelf, role, sheet), shelf.download.audit
    volumes = _checked(
        volumes_from_regions(rows[list(shelf.study.tables[role].columns)]), sheet, rows["subject"], audit
    )
    rank = pd.Series(UNRATED, rows.index)
    for rating, position in OVERALL_RANKS.items():
        rank[has_code(sheet, "OVERALLQC", rating)] = position
    version = extracted(text_of(sheet, "FSVER"), r"(\d+\.\d+)")
    version = version.where(version.notna(), role.split()[1])
    tesla = extracted(text_of(sheet, "FIELD_STRENGTH"), r"(1\.5|3)")  # FreeSurfer 7 was run on the scans of both
    return rows[[*KEYS, "site"]].assign(
        **volumes,
        **{MEASURED_BY: version + tesla.map(" at {} T".format).where(tesla.notna(), "")},
        image=extracted(text_of(sheet, "IMAGEUID"), r"^I?(\d+)").astype(float),
        version=version,
        rank=rank,
        failures=sum(has_code(sheet, name, "Fail") for name in regional_ratings()),
        slow=~has_code(sheet, "IMAGETYPE", "Accelerated T1"),
        run=dates_of(sheet, audit, "RUNDATE"),
    )


def _checked(volumes: pd.DataFrame, sheet: Sheet, subjects: pd.Series, audit: Audit) -> pd.DataFrame:
    regions = failed_regions(sheet)
    failures = {name: sum(regions[number] for number in numbers) > 0 for name, numbers in RATED_PARTS.items()}
    failures["whole_brain"] = failed_overall(sheet)
    for name, bad in failures.items():
        audit.blanked(volumes.loc[bad, name].dropna(), FAILED, sheet.name, subjects=subjects)
        volumes[name] = volumes[name].mask(bad)
    return volumes


def with_volumes(
    visits: pd.DataFrame, tables: list[pd.DataFrame], clock: Clock, download: Download
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """`visits` with the best scan of each, and the versions that measured them. A scan with no code joins by date."""
    scans = stacked(tables).dropna(subset=list(VOLUMES), how="all")
    visit = clock.months(scans)
    taken = clock.calendar.months_at(scans["subject"], scans["date"]).fillna(visit).where(visit.notna())
    scans = scans.assign(visit=visit, month=taken).sort_values(PREFERENCE, ascending=[n != "run" for n in PREFERENCE])
    copies = scans.duplicated(["subject", "visit"]) & scans["visit"].notna()
    download.audit.dropped_rows(scans.loc[copies, "subject"], "another FreeSurfer result of that visit was preferred")
    scans = scans[~copies]
    scheduled = scans[clock.calendar.holds(scans["subject"], scans["visit"])]
    slots = pd.DataFrame(
        {"subject": scheduled["subject"], "month": scheduled["visit"], "scan_month": scheduled["month"]}
    )
    measured = scans[["subject", "month", *VOLUMES, "image", MEASURED_BY]]
    joined = join_scans(stacked([visits, slots]), measured, download.settings.scan_window_days, download.audit)
    return joined, tuple(scans["version"].unique())
