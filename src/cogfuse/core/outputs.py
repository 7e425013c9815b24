"""Results appear whole or not at all, and replace nothing unless told to."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from cogfuse.core.errors import InputError, some
from cogfuse.core.progress import is_main_process

# Lists what cogfuse wrote in a folder, so that --overwrite can tell a result from a user's own files.
CONTENTS_FILE = ".cogfuse"
FORMULA_START = r"^(?='*[=+\-@\t\r])(?![+-]?[\d.]+$)"


@dataclass(frozen=True)
class Workspace:
    """`folder` becomes the result. `checkpoints` outlives a killed run and goes once the result is whole."""

    folder: Path
    checkpoints: Path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*parts: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def files_under(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def check_folder_is_free(out: Path, overwrite: bool) -> None:
    """Refuse an `out` whose contents would be lost. Call it before any slow work."""
    _check_parent(out)
    if out.is_file():
        raise InputError(f"{out} is a file, but this result is a folder. Choose another --out.")
    present = set(files_under(out)) if out.is_dir() else set()
    if not present:
        return
    ours = set(json.loads((out / CONTENTS_FILE).read_text("utf-8"))) if CONTENTS_FILE in present else set()
    if foreign := present - ours - {CONTENTS_FILE}:
        raise InputError(
            f"{out} holds files that cogfuse did not write ({some(sorted(foreign), 3)}). Choose another --out."
        )
    if not overwrite:
        raise InputError(f"{out} already holds a result. Choose another --out, or pass --overwrite to replace it.")


def check_file_is_free(out: Path, overwrite: bool) -> None:
    _check_parent(out)
    if out.is_dir():
        raise InputError(f"{out} is a folder, but this result is a file. Give --out a file name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another --out, or pass --overwrite to replace it.")


def _check_parent(out: Path) -> None:
    nearest = next((folder for folder in out.resolve().parents if folder.exists()), out)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"{out} cannot be written, because {nearest} is not a folder open to you. Choose another --out."
        )


@contextmanager
def result_folder(out: Path, overwrite: bool) -> Iterator[Workspace]:
    """Build a result beside `out` and move it there when the block ends without an error."""
    target, work = out.resolve(), _work_folder(out)
    if not is_main_process():
        with tempfile.TemporaryDirectory() as discarded:
            yield Workspace(Path(discarded), work / "checkpoints")
        return
    check_folder_is_free(out, overwrite)
    workspace = Workspace(work / "result", work / "checkpoints")
    with _locked(work, out):
        shutil.rmtree(workspace.folder, ignore_errors=True)
        workspace.folder.mkdir()
        try:
            yield workspace
            (workspace.folder / CONTENTS_FILE).write_text(json.dumps(files_under(workspace.folder)), "utf-8")
            check_folder_is_free(out, overwrite)
            shutil.rmtree(work / "replaced", ignore_errors=True)
            if target.exists():
                target.rename(work / "replaced")
            workspace.folder.rename(target)
            shutil.rmtree(work / "replaced", ignore_errors=True)
            shutil.rmtree(workspace.checkpoints, ignore_errors=True)
        finally:
            shutil.rmtree(workspace.folder, ignore_errors=True)


@contextmanager
def growing_folder(out: Path, marker: str) -> Iterator[None]:
    """Hold a folder that runs add to in place. One that has no `marker` file from an earlier run must be empty."""
    _check_parent(out)
    if out.is_file() or (out.is_dir() and files_under(out) and not (out / marker).exists()):
        raise InputError(f"{out} already holds something else. Choose another --out.")
    with _locked(_work_folder(out), out):
        out.mkdir(exist_ok=True)
        (out / marker).touch()
        yield


def _work_folder(out: Path) -> Path:
    return out.resolve().with_name(f".{out.resolve().name}.partial")


@contextmanager
def _locked(work: Path, out: Path) -> Iterator[None]:
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing {out}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):  # the folder stays while it holds checkpoints
            (work / "lock").unlink(missing_ok=True)
            work.rmdir()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path with the same ending, which becomes `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        yield Path(folder) / path.name
        (Path(folder) / path.name).replace(path)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    safe = table.set_axis(table.columns.astype(str).str.replace(FORMULA_START, "'", regex=True), axis=1)
    for name in safe.select_dtypes(["object", "string"]):
        safe[name] = safe[name].map(_as_text)
    with whole_file(path) as temporary:
        safe.to_csv(temporary, index=False, float_format="%.10g", lineterminator="\n")


def _as_text(cell: object) -> object:
    return re.sub(FORMULA_START, "'", cell) if isinstance(cell, str) else cell


def write_json(content: object, path: Path) -> None:
    with whole_file(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", "utf-8")
