"""Plain arrays on disk, as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save


def write_arrays(arrays: Mapping[str, np.ndarray], folder: Path, name: str) -> None:
    # safetensors writes an array's memory as it lies, so a transposed view would come back scrambled.
    content = save({key: np.array(array, order="C") for key, array in arrays.items()})
    (folder / f"{name}.safetensors").write_bytes(content)


def read_arrays(folder: Path, name: str) -> dict[str, np.ndarray]:
    return load_file(folder / f"{name}.safetensors")
