"""Reads one subject folder of FreeSurfer or FastSurfer."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cogfuse.core.errors import InputError
from cogfuse.preprocess.freesurfer.regions import REGIONS, region_key, volumes_of
from cogfuse.preprocess.scans.reading.subjects import freesurfer_volume

ASEG = "stats/aseg.stats"
FASTSURFER_ASEGS = ("stats/aseg+DKT.stats", "stats/aseg+DKT.VINN.stats")
# FastSurfer has only the second atlas.
APARC, FASTSURFER_APARC = "stats/{}.aparc.stats", "stats/{}.aparc.DKTatlas.mapped.stats"
LONGITUDINAL = ".long."
_key = cache(region_key)


@dataclass(frozen=True)
class Measured:
    volumes: dict[str, float]  # all seven, NaN where missing
    version: str | None  # such as '7.4' or 'FastSurfer'
    longitudinal: bool = False


def is_subject(folder: Path) -> bool:
    return has_image(folder) or any((folder / name).is_file() for name in (ASEG, *FASTSURFER_ASEGS))


def has_image(folder: Path) -> bool:
    return freesurfer_volume(folder) is not None


def read_subject(folder: Path) -> Measured:
    """A stats file that is absent leaves its volumes missing; one that is damaged is an error."""
    regions: dict[str, float] = {}
    notes = ""
    for side, choices in (
        ("lh", (APARC.format("lh"), FASTSURFER_APARC.format("lh"))),
        ("rh", (APARC.format("rh"), FASTSURFER_APARC.format("rh"))),
        ("", (ASEG, *FASTSURFER_ASEGS)),
    ):
        if path := next((folder / name for name in choices if (folder / name).is_file()), None):
            notes = _text(path)
            regions |= _regions(path, notes, side)
    longitudinal = LONGITUDINAL in folder.name or bool(re.search(r"(?m)^# subjectname \S+\.long\.", notes))
    return Measured(volumes_of(regions), _version(folder, notes) if regions else None, longitudinal)


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _regions(path: Path, text: str, side: str) -> dict[str, float]:
    found: dict[str, float] = {}
    headers: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        try:
            if words[:2] == ["#", "Measure"]:
                # Read from the right: one such line of version 6.0 lacks a comma.
                fields = line.split(",")
                found[_key(fields[1])] = float(fields[-2])
            elif words[:2] == ["#", "ColHeaders"]:
                headers = words[2:]
            elif words and not line.lstrip().startswith("#"):
                row = dict(zip(headers, words, strict=True))
                found[_key(side + row["StructName"])] = float(row["GrayVol" if side else "Volume_mm3"])
        except (ValueError, LookupError):
            raise InputError(
                f"{path}, line {number}: this is not a whole line of a FreeSurfer stats file. "
                "Copy the file again, or delete it to import the subject without it."
            ) from None
    return {key: value for key, value in found.items() if key in REGIONS}


def _version(folder: Path, stats: str) -> str | None:
    """To two places, as studies give it. FastSurfer's files claim the version of the FreeSurfer that it calls."""
    if any((folder / name).is_file() for name in (*FASTSURFER_ASEGS, FASTSURFER_APARC.format("lh"))):
        return "FastSurfer"
    stamp = folder / "scripts" / "build-stamp.txt"
    stated = re.search(r"(?m)^# cvs_version v?(\d+\.\d+)", stats)
    if match := stated or re.search(r"-v?(\d+\.\d+)\.\d", _text(stamp) if stamp.is_file() else ""):
        return match[1]
    if "cvs_version $Id" in stats:  # up to 6.0, which renamed the white matter
        return "6.0" if "CerebralWhiteMatterVol" in stats else "5"
    return None
