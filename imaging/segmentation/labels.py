"""A label image in FreeSurfer's codes, on the scan's own grid."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine
from scipy import ndimage

from cogfuse.imaging.segmentation.outlines import TRUSTED_PARCELS, Maps
from cogfuse.imaging.synthesis.tissues import CORTEX, OUTSIDE, PARCELS, WHITE
from cogfuse.preprocess.scans.reading.images import MILLIMETRES, files_of, is_image

# Left and right. The lateral ventricle includes its temporal horn and choroid plexus, and the caudate the accumbens.
CODES = {
    "fluid": (24, 24),
    "ventricles": (4, 43),
    "white": (2, 41),
    "cortex": (3, 42),
    "middle_temporal": (1015, 2015),
    "hippocampus": (17, 53),
    "amygdala": (18, 54),
    "thalamus": (10, 49),
    "caudate": (11, 50),
    "putamen": (12, 51),
    "pallidum": (13, 52),
    "diencephalon": (28, 60),
    "brainstem": (16, 16),
    "cerebellar_white": (7, 46),
    "cerebellar_cortex": (8, 47),
}
FAINT = 0.1  # a share that wins no voxel
Box = tuple[slice, ...]


def label_voxels(found: Mapping[str, Maps], to_voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each soft map is taken to the scan's grid before a label is chosen, so that no edge is rounded twice."""
    brain, *finer = found.values()
    outlined = {name: maps for maps in finer for name in maps.structures}
    numbers = {name: number for number, name in enumerate(CODES, 1)}
    labels, best, right = np.zeros(shape, np.uint8), np.zeros(shape, np.float32), np.zeros(shape, bool)

    def on_scan(maps: Maps, share: np.ndarray, where: np.ndarray | None = None) -> tuple[Box, np.ndarray]:
        return _on_scan(share, share > FAINT if where is None else where, to_voxels @ maps.grid.affine, shape)

    rough = {name: brain.of(name) for name in brain.structures if name in CODES and name not in PARCELS}
    rough |= {"cortex": brain.of(*CORTEX), "white": brain.of(*WHITE)}
    for name, maps in outlined.items():
        rough[name][brain.part(maps.grid)] = 0
    for name, share in rough.items():
        box, values = on_scan(brain, share)
        np.copyto(labels[box], numbers[name], where=values > best[box])
        np.maximum(best[box], values, out=best[box])
    for name in TRUSTED_PARCELS:
        box, values = on_scan(brain, brain.of(name))
        np.copyto(labels[box], numbers[name], where=(labels[box] == numbers["cortex"]) & (2 * values > best[box]))
    inside = 1 - brain.of(OUTSIDE)
    head, values = on_scan(brain, inside)
    right[head] = on_scan(brain, brain.left, inside > FAINT)[1] < 0.5
    labels[head] = np.maximum(labels[head], numbers["fluid"]) * (values > 0.5)  # the lowest number fills only gaps
    for name, maps in outlined.items():
        share = maps.of(name)
        box, values = on_scan(maps, share)
        np.copyto(labels[box], numbers[name], where=values > 0.5)
        np.copyto(right[box], on_scan(maps, maps.left, share > FAINT)[1] < 0.5, where=values > 0.5)
    codes = np.zeros(shape, np.int16)
    codes[head] = np.array([(0, 0), *CODES.values()], np.int16).take(2 * labels[head] + right[head])
    return codes


def as_stored(labels: np.ndarray, affine: np.ndarray, scan: Path) -> nib.Nifti1Image:
    """`labels` and `affine` are upright, as a scan is read. DICOM has no order of its own, and stays so."""
    file, units = files_of(scan)[0], 0
    if is_image(file):
        image = nib.load(file)
        affine = image.affine
        turn = nib.orientations.ornt_transform(nib.orientations.axcodes2ornt("RAS"), nib.io_orientation(affine))
        labels = nib.apply_orientation(labels, turn)
        units = int(image.header["xyzt_units"]) % 8 if isinstance(image, nib.Nifti1Pair) else units
    stored = nib.Nifti1Image(labels, affine)
    stored.header.set_xyzt_units(units if units in MILLIMETRES else "mm")
    stored.header.set_intent("label")
    return stored


def _on_scan(
    share: np.ndarray, where: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]
) -> tuple[Box, np.ndarray]:
    """The part of the scan that holds `where`, and `share` there. `matrix` takes its indices to the scan's."""
    (own,) = ndimage.find_objects(where.view(np.uint8)) or [(slice(0, 0),) * 3]
    corners = apply_affine(matrix, list(itertools.product(*((side.start - 1, side.stop) for side in own))))
    start = corners.min(0).clip(0, np.subtract(shape, 1)).astype(int)
    stop = np.maximum(np.minimum(corners.max(0) + 1, shape).astype(int), start + 1)
    # ITK numbers its axes from the last, and untransposed arrays save it a copy.
    back = np.linalg.inv(matrix)
    transform = sitk.AffineTransform(back[2::-1, 2::-1].ravel(), back[2::-1, 3])
    size, origin = (stop - start)[::-1].tolist(), start[::-1].astype(float).tolist()
    values = sitk.Resample(sitk.GetImageFromArray(share), size, transform, sitk.sitkLinear, origin)
    return tuple(map(slice, start, stop)), sitk.GetArrayFromImage(values)
