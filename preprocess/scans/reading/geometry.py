"""The sizes that an image of a head can have, checked before any voxel is read."""

import math
from collections.abc import Sequence

import numpy as np

MAX_VOXELS = 2**28  # a head at 0.4 mm
MAX_FIELD_MM = 700
MIN_VOXEL_MM = 0.05


class BadScan(Exception):
    """Why a scan cannot be read, worded to follow its path."""


def check_shape(shape: Sequence[int]) -> None:
    sides = [int(side) for side in shape]
    size = " x ".join(map(str, sides))
    if math.prod(sides) > MAX_VOXELS:
        raise BadScan(f"claims {size} voxels, past the limit of {MAX_VOXELS:,}. Give one T1 volume of a head")
    if len(sides) < 3 or min(sides[:3]) < 2 or math.prod(sides[3:]) != 1:
        raise BadScan(f"is not one 3D volume (it is {size}). Give a whole T1 volume with a single frame")


def check_affine(affine: np.ndarray, shape: Sequence[int]) -> None:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) <= 0.1 * spacing.prod():
        raise BadScan("has an orientation matrix that does not span three dimensions. Convert it again from DICOM")
    if spacing.min() < MIN_VOXEL_MM or (spacing * shape).max() > MAX_FIELD_MM:
        voxel, field = (" x ".join(f"{mm:.3g}" for mm in sizes) for sizes in (spacing, spacing * shape))
        raise BadScan(f"has voxels of {voxel} mm over {field} mm, which is no head. Correct the header's units")
