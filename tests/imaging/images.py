"""Images for tests."""

import locale

import nibabel as nib
import numpy as np
import pandas as pd
import SimpleITK as sitk


def rows(*paths):
    return pd.DataFrame({"subject": [f"s{i}" for i in range(len(paths))], "month": 0.0, "scan": list(map(str, paths))})


def save(path, voxels=None, affine=None, kind=nib.Nifti1Image):
    voxels = np.random.default_rng(0).integers(0, 255, (20, 21, 22)).astype(np.uint8) if voxels is None else voxels
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(kind(voxels, np.diag([2.0, 2, 2, 1]) if affine is None else affine), path)
    return path


def reoriented(image, codes):
    turn = nib.orientations.ornt_transform(nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(codes))
    return image.as_reoriented(turn)


def save_dicom(folder, voxels, mm=3.0, series="1.2.3"):
    """Axial slices of voxels whose axes run right, forward and up, in files whose names are out of order."""
    folder.mkdir(parents=True, exist_ok=True)
    spoken = locale.setlocale(locale.LC_ALL)  # the DICOM writer leaves it as C
    for height in range(voxels.shape[2]):
        picture = sitk.GetImageFromArray(voxels[::-1, ::-1, height].T.astype(np.int16))
        picture.SetSpacing((mm, mm))
        tags = {
            "0008|0060": "MR",
            "0020|000e": series,
            "0020|0032": f"0\\0\\{height * mm}",
            "0020|0037": "1\\0\\0\\0\\1\\0",
        }
        for tag, value in tags.items():
            picture.SetMetaData(tag, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName(str(folder / f"{series}.{height}.dcm"))
        writer.Execute(picture)
    locale.setlocale(locale.LC_ALL, spoken)
    return folder
