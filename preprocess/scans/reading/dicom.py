"""DICOM series, one to a folder, through SimpleITK."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cogfuse.preprocess.scans.reading.geometry import BadScan, check_affine, check_shape

MAGIC = slice(128, 132)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
POSITION, ORIENTATION, SERIES = "0020|0032", "0020|0037", "0020|000e"
UNEVEN_GAP = 0.1  # of the usual gap between slices


def is_dicom(path: Path) -> bool:
    """By its ending or, as slices often have none, by its first bytes."""
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        return file.read(MAGIC.stop)[MAGIC] == b"DICM"


def series_files(folder: Path) -> list[Path]:
    """The slices in the order in which they lie."""
    files = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and is_dicom(path)]
    if not files:
        raise BadScan("is neither a FreeSurfer subject with mri/orig.mgz nor a DICOM series. Name the image itself")
    headers = {path: _header(path) for path in files}
    series = {header.GetMetaData(SERIES) for header in headers.values() if header.HasMetaDataKey(SERIES)}
    if len(series) > 1:
        raise BadScan(f"holds {len(series)} DICOM series. Put the T1 series in a folder of its own")
    normal = np.reshape(headers[files[0]].GetDirection(), (3, 3))[:, 2]
    return sorted(files, key=lambda path: float(normal @ headers[path].GetOrigin()))


def series_affine(files: list[Path]) -> np.ndarray:
    """From voxel indices to millimetres right, forward and up, after checking that the slices make one volume."""
    if not is_dicom(files[0]):
        raise BadScan("is not NIfTI, MGZ, Analyze or DICOM. Convert it to NIfTI")
    headers = [_header(path) for path in files]
    first = headers[0]
    if len(files) == 1 and first.GetSize()[2] == 1:
        raise BadScan("is a single DICOM slice. Give the folder of a whole series")
    shape = (*first.GetSize()[:2], first.GetSize()[2] * len(files))
    check_shape(shape)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.reshape(first.GetDirection(), (3, 3)) * first.GetSpacing(), first.GetOrigin()
    if len(files) > 1:
        affine[:3, 2] = _step_between(headers)
    check_affine(affine, shape)
    for path in files:  # a slice that is cut short has a sound header
        _voxels(path)
    return LPS_TO_RAS @ affine


def series_voxels(files: list[Path]) -> np.ndarray:
    return np.concatenate([_voxels(path) for path in files]).T


def _step_between(headers: list[sitk.ImageFileReader]) -> np.ndarray:
    first = headers[0]
    if not all(header.HasMetaDataKey(tag) for header in headers for tag in (POSITION, ORIENTATION)):
        raise BadScan("has slices with no position or orientation, so left and right are unknown. Export it again")
    for header in headers:
        parallel = np.allclose(header.GetDirection(), first.GetDirection(), atol=1e-3)
        if not parallel or header.GetSize() != (*first.GetSize()[:2], 1):
            raise BadScan("has slices of different sizes or directions. Give a whole T1 series")
    steps = np.diff([header.GetOrigin() for header in headers], axis=0)
    step = steps.mean(axis=0)
    if np.linalg.norm(steps - step, axis=1).max() >= UNEVEN_GAP * np.linalg.norm(step):
        raise BadScan("has missing or repeated slices. Copy the series again")
    return step


@contextmanager
def _reader(path: Path) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    try:
        yield reader
    except RuntimeError as error:
        raise BadScan(f"has a DICOM file that is damaged or cut short ({path.name}). Copy it again") from error


def _header(path: Path) -> sitk.ImageFileReader:
    with _reader(path) as reader:
        reader.ReadImageInformation()
    return reader


def _voxels(path: Path) -> np.ndarray:
    with _reader(path) as reader:
        voxels = sitk.GetArrayFromImage(reader.Execute())
    if voxels.ndim != 3:
        raise BadScan("holds colour pictures. Give the T1 series")
    return voxels.astype(np.float32)
