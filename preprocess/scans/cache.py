"""Prepares many scans side by side, each at most once. The cache knows a scan by its content and the settings."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from joblib import Parallel, delayed
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from cogfuse.core.errors import InputError
from cogfuse.core.outputs import digest_of, whole_file
from cogfuse.core.progress import log, track
from cogfuse.preprocess.scans.exclusions import lists_for
from cogfuse.preprocess.scans.preparation import METHOD_VERSION, PreparationSettings, one_thread_each, prepare_head
from cogfuse.preprocess.scans.quality import Quality
from cogfuse.preprocess.scans.reading.headers import excluded_scans, scan_digest
from cogfuse.preprocess.scans.reading.images import read_scan
from cogfuse.preprocess.scans.reading.subjects import freesurfer_volume, talairach
from cogfuse.preprocess.scans.template import load_template

MAX_LISTED = 10


@dataclass(frozen=True)
class PreparedScan:
    """A handle to a brain in the cache, so that memory does not grow with the number of scans."""

    entry: Path
    quality: Quality

    def voxels(self) -> np.ndarray:
        return load_file(self.entry)["voxels"].astype(np.float32)


def cache_folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("COGFUSE_CACHE") or f"{user_cache}/cogfuse").expanduser() / "scans"


def prepare_scans(
    paths: Iterable[str], settings: PreparationSettings, lists: Iterable[Path] = ()
) -> list[PreparedScan]:
    """One for each path, in order. The scans must be readable; those that fail quality control are named in a note.

    `lists` are exclusion lists beyond those that every command finds.
    """
    paths = list(paths)
    entries = {path: _entry(path, settings) for path in paths}
    prepared = {entry: _cached(entry) for entry in entries.values()}
    missing = {entry: path for path, entry in entries.items() if prepared[entry] is None}
    if missing:
        _open_cache()
        log.info("Preparing %d scans; %d more are in the cache.", len(missing), len(prepared) - len(missing))
        with one_thread_each():
            load_template()
            # Threads are enough, because ITK lets go of the interpreter's lock.
            jobs = Parallel(n_jobs=-1, require="sharedmem", return_as="generator_unordered")
            results = jobs(delayed(_prepare)(path, entry, settings) for entry, path in missing.items())
            prepared |= {scan.entry: scan for scan in track(results, "Preparing scans", len(missing))}
    scans = {path: scan for path, entry in entries.items() if (scan := prepared[entry])}
    for path in excluded_scans(list(scans), [*lists_for(scans), *lists]):
        scans[path] = PreparedScan(scans[path].entry, scans[path].quality.model_copy(update={"excluded": True}))
    if failed := [
        f"  {path}: {'; '.join(scan.quality.problems)}" for path, scan in scans.items() if scan.quality.problems
    ]:
        lines = failed[:MAX_LISTED] + ["  `cogfuse prepare` shows them all."] * (len(failed) > MAX_LISTED)
        log.warning("%d of %d scans fail quality control:\n%s", len(failed), len(scans), "\n".join(lines))
    return [scans[path] for path in paths]


def _entry(path: str, settings: PreparationSettings) -> Path:
    placement = talairach(Path(path))
    content = scan_digest(freesurfer_volume(Path(path)) or path), None if placement is None else placement.tolist()
    key = digest_of(content, settings.model_dump(), METHOD_VERSION)
    return cache_folder() / key[:2] / f"{key}.safetensors"


def _open_cache() -> None:
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds people's brains
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        raise InputError(
            f"The cache {folder} cannot be written: {error.strerror}. Set COGFUSE_CACHE to another folder."
        ) from error


def _cached(entry: Path) -> PreparedScan | None:
    """None if the entry is absent or damaged."""
    try:
        with safe_open(entry, framework="np") as file:
            return PreparedScan(entry, Quality.model_validate_json(file.metadata()["quality"]))
    except (OSError, SafetensorError):
        return None


def _prepare(path: str, entry: Path, settings: PreparationSettings) -> PreparedScan:
    entry.parent.mkdir(exist_ok=True)
    # The processes of a distributed run all ask for the same scans: one prepares each, and the others wait.
    with FileLock(entry.parent / "lock"):
        if done := _cached(entry):
            return done
        voxels, quality = prepare_head(read_scan(Path(path)), settings, talairach(Path(path)))
        with whole_file(entry) as temporary:
            stored = {"voxels": np.ascontiguousarray(voxels, np.float16)}
            temporary.write_bytes(save(stored, metadata={"quality": quality.model_dump_json()}))
    return PreparedScan(entry, quality)
