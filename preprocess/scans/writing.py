"""Writes an image as a NIfTI file."""

import gzip
from pathlib import Path

from nibabel import Nifti1Image


def write_image(image: Nifti1Image, path: Path) -> None:
    """nibabel's own `save` leaves its gzip stream open on a full disk, and Python 3.13 then prints a traceback."""
    content = image.to_bytes()
    path.write_bytes(gzip.compress(content, compresslevel=1, mtime=0) if path.suffix == ".gz" else content)
