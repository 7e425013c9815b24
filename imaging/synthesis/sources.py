"""The label maps that synthetic heads are made from: as they are published, or packed for a machine with a GPU."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from cogfuse.core.errors import InputError
from cogfuse.core.outputs import digest_of, file_digest, whole_file
from cogfuse.core.progress import track
from cogfuse.imaging.synthesis.anatomy import Anatomy, LabelMap
from cogfuse.preprocess.scans.folders import cache_folder

VERSION = 3  # raise it with any change to how a label map becomes an anatomy, since that is cached
ATLAS_FILES = ("mni_icbm152_CerebrA_tal_nlin_sym_09c.nii.gz", "mni_icbm152_t1bet_tal_nlin_sym_09c.nii.gz")
PACKED = ".npz"
SUFFIXES = (".nii", ".nii.gz", ".mgz", PACKED)


def label_map_files(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.glob("[!.]*") if file.name.lower().endswith(SUFFIXES))
    if not files:
        raise InputError(f"{folder} holds no label maps. Give a folder of NIfTI or MGZ files in FreeSurfer's codes.")
    return files


def names_of(files: list[Path]) -> list[str]:
    return [file.name.removesuffix(PACKED) for file in files]


def pack(files: list[Path], atlas: Path | None, folder: Path) -> None:
    for file, name in zip(track(files, "Packing label maps", len(files)), names_of(files), strict=True):
        np.savez_compressed(folder / (name + PACKED), **vars(_label_map(file, atlas)))


def load_anatomies(files: list[Path], atlas: Path | None) -> list[Anatomy]:
    """Each takes some ten seconds, once: the result is cached. Packed label maps need no atlas."""
    anatomies = []
    for file in track(files, "Reading label maps", len(files)):
        key = digest_of(VERSION, *map(file_digest, [file, *_atlas_files(file, atlas)]))
        entry = cache_folder().with_name("anatomy") / f"{key}.safetensors"
        if not entry.exists():
            labels = _label_map(file, atlas)
            anatomy = Anatomy.of(labels, np.random.default_rng(np.bincount(labels.tissues.ravel())))
            arrays = {name: np.ascontiguousarray(getattr(anatomy, name)) for name in ("voxels", "to_voxels", "growth")}
            with whole_file(entry) as temporary:
                temporary.write_bytes(save(arrays))
        anatomies.append(Anatomy(**load_file(entry)))
    return anatomies


def digest_of_anatomies(anatomies: list[Anatomy]) -> str:
    return digest_of([hashlib.sha256(anatomy.voxels.data).hexdigest() for anatomy in anatomies])


def _label_map(file: Path, atlas: Path | None) -> LabelMap:
    if not (atlas_files := _atlas_files(file, atlas)):
        with np.load(file) as arrays:
            return LabelMap(**arrays)
    from cogfuse.imaging.synthesis.label_maps import read_label_map

    return read_label_map(file, atlas_files[0].parent)


def _atlas_files(file: Path, atlas: Path | None) -> list[Path]:
    if file.suffix == PACKED:
        return []
    if atlas is None or not all((atlas / name).is_file() for name in ATLAS_FILES):
        raise InputError(f"{file.name} needs the folder of the CerebrA atlas, with {' and '.join(ATLAS_FILES)}.")
    return [atlas / name for name in ATLAS_FILES]
