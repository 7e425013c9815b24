"""Writes a cohort in a study's own layout, to try `cogfuse import` without access to the study."""

from pathlib import Path

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.errors import InputError
from cogfuse.preprocess.importing import SIMULATED_MARKER
from cogfuse.preprocess.layouts.adni import write_adni, write_adnimerge
from cogfuse.preprocess.layouts.aibl import write_aibl
from cogfuse.preprocess.layouts.bids import write_bids, write_caps
from cogfuse.preprocess.layouts.clinic import write_clinic
from cogfuse.preprocess.layouts.oasis import write_oasis2, write_oasis3
from cogfuse.preprocess.layouts.timetable import timetable
from cogfuse.preprocess.layouts.uds import write_nacc

WRITERS = {
    "adnimerge": write_adnimerge,
    "adni": write_adni,
    "aibl": write_aibl,
    "oasis2": write_oasis2,
    "oasis3": write_oasis3,
    "nacc": write_nacc,
    "bids": write_bids,
    "caps": write_caps,
    "clinic": write_clinic,
}
WITHOUT_SCANS = ("oasis2", "nacc")
LAYOUTS = tuple(WRITERS)


def check_layout(layout: str, scans: bool = False) -> None:
    if layout not in WRITERS:
        raise InputError(f"There is no layout '{layout}'. Choose one of: {', '.join(LAYOUTS)}.")
    if scans and layout in WITHOUT_SCANS:
        raise InputError(f"The layout '{layout}' has no place for scans. Leave out --scans, or choose another.")


def write_layout(cohort: Cohort, layout: str, folder: Path) -> None:
    """Write into `folder` whichever of the cohort's columns that study holds."""
    check_layout(layout)
    WRITERS[layout](timetable(cohort), folder)
    if cohort.simulated:
        note = "These files are simulated. Keep this one beside them: `cogfuse import` stamps the cohort by it.\n"
        (folder / SIMULATED_MARKER).write_text(note, "utf-8")
