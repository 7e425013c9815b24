import nibabel as nib
import numpy as np
import pytest

from cogfuse.imaging.synthesis.sources import ATLAS_FILES, label_map_files, load_anatomies
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.template import distance_from_brain, distance_from_ventricles, tissue

GRID = Grid(1, (176, 212, 180))


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """A folder with a whole-head label map made from the template, twice, and a folder with an atlas to match."""
    maps, atlas = tmp_path_factory.mktemp("maps"), tmp_path_factory.mktemp("atlas")
    (x, y, z), depth = GRID.coordinates(), distance_from_brain(GRID)
    grey, white = (tissue(kind, GRID) > 0.5 for kind in ("grey", "white"))
    hippocampus = ((abs(x) - 27) / 7) ** 2 + ((y + 21) / 19) ** 2 + ((z + 15 + 0.45 * (y + 21)) / 7) ** 2 < 1
    regions = [hippocampus, distance_from_ventricles(GRID) < 0, white, grey, depth < 3, depth < 8, depth < 14]
    left, right = (np.select(regions, [*codes, 24, 515, 507]) for codes in ((17, 4, 2, 3), (53, 43, 41, 42)))
    labels = nib.Nifti1Image(np.where(x < 0, left, right).astype(np.int16), GRID.affine)
    for name in ("a.nii", "b.nii"):
        nib.save(labels, maps / name)
    parcels = np.where((abs(x) > 50) & (z < 0), 28, 38) * grey
    for name, voxels in zip(ATLAS_FILES, (parcels, 100 * tissue("t1", GRID)), strict=True):
        nib.save(nib.Nifti1Image(voxels.astype(np.uint8), GRID.affine).slicer[::2, ::2, ::2], atlas / name)
    return maps, atlas


@pytest.fixture(scope="session")
def anatomy(sources):
    return load_anatomies(label_map_files(sources[0]), sources[1])[0]
