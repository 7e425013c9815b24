"""Cortical parcels for a label map that has none, from the CerebrA atlas warped onto it."""

from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from cogfuse.imaging.synthesis.sources import ATLAS_FILES
from cogfuse.imaging.synthesis.tissues import NAMES
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.reading.images import Volume
from cogfuse.preprocess.scans.template import blurred, itk_image

# The atlas numbers the right hemisphere from 1, and the left from 52.
SIDE = 51
PARCEL_CODES = {"entorhinal": 36, "fusiform": 24, "middle_temporal": 28}
NOT_CORTEX = (2, 4, 5, 11, 17, 19, 20, 21, 25, 26, 27, 29, 37, 39, 40, 41, 46, 48, 49, 50)
TEMPORAL = Grid(2, (84, 76, 52), (0, -32, -12))
STEPS = {4: 40, 2: 25}  # of the demons, at each voxel size
STIFFNESS = 1.5  # voxels


def parcels(brain: Volume, atlas: Path) -> sitk.Image:
    """The tissue that cortex is at each place of `brain`, a T1 image without skull in template space."""
    nearest, template = _atlas(atlas)
    field: sitk.Image | None = None
    for mm, steps in STEPS.items():
        grid = Grid(mm, tuple(side * 2 // mm for side in TEMPORAL.shape), TEMPORAL.centre)
        fixed, moving = (grid.image(grid.sample(blurred(volume, mm + 1))) for volume in (brain, template))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(steps)
        demons.SetStandardDeviations(STIFFNESS)
        start = [sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True)] if field else []
        field = demons.Execute(fixed, sitk.HistogramMatching(moving, fixed, 256, 7, False), *start)
    fine = Grid(1, tuple(2 * side for side in TEMPORAL.shape), TEMPORAL.centre)
    warp = sitk.DisplacementFieldTransform(field)
    return sitk.Resample(nearest, fine.image(np.zeros(fine.shape, np.uint8)), warp, sitk.sitkNearestNeighbor)


@cache
def _atlas(folder: Path) -> tuple[sitk.Image, Volume]:
    """The tissue of the nearest cortex everywhere, and the atlas's own T1 image."""
    labels, template = (nib.load(folder / name) for name in ATLAS_FILES)
    codes = labels.get_fdata().round().astype(int)
    codes[codes > SIDE] -= SIDE
    tissues = np.full(SIDE + 1, NAMES.index("cortex"), np.uint8)
    for name, code in PARCEL_CODES.items():
        tissues[code] = NAMES.index(name)
    nearest = ndimage.distance_transform_edt(np.isin(codes, (0, *NOT_CORTEX)), None, False, True)
    filled = Volume(tissues[codes[tuple(nearest)]], labels.affine)
    return itk_image(filled), Volume(template.get_fdata(dtype=np.float32), template.affine)
