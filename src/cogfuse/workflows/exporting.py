"""`export`."""

import shutil
from pathlib import Path

from cogfuse.core.errors import InputError
from cogfuse.core.models.manifest import MANIFEST_FILE, read_manifest
from cogfuse.core.outputs import result_folder
from cogfuse.registry import model_class


def export(model: str | Path, out: str | Path, *, overwrite: bool = False) -> Path:
    """Copy a forecaster or an encoder without the record of who it was trained on."""
    folder = Path(model)
    manifest = read_manifest(folder)
    if manifest.features is not None and model_class(manifest.model).holds_training_rows:
        raise InputError(
            f"{folder} is a {manifest.model} model, which works by holding its training rows, so it cannot be shared. "
            "Train another model to export."
        )
    if folder.resolve() == Path(out).resolve():
        raise InputError(f"--out is the model itself, {folder}. Choose another folder for the copy.")
    with result_folder(Path(out), overwrite) as workspace:
        for name in [MANIFEST_FILE, *manifest.files]:
            (workspace.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, workspace.folder / name)
    return Path(out)
