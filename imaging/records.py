"""What can be known of an encoder without loading torch: its manifest, and how its pretraining went."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cogfuse.core.errors import InputError
from cogfuse.core.models.manifest import Manifest, read_manifest
from cogfuse.preprocess.scans.preparation import METHOD_VERSION

MODEL_NAME = "vit-v-net"
PREPARATION_KEY = "preparation_method"


@dataclass(frozen=True)
class PretrainingRecord:
    """It names nobody. `example` is the held-out `brain` as seen, and rebuilt from its own and another's tokens."""

    metrics: dict[str, float]
    history: list[dict[str, float]]
    brain: np.ndarray
    example: tuple[np.ndarray, ...]


def read_encoder_manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest.model != MODEL_NAME:
        raise InputError(
            f"{folder} holds the model '{manifest.model}', not an image encoder. "
            "Give a folder written by `cogfuse pretrain-vit`."
        )
    if manifest.trained_on.get(PREPARATION_KEY) != METHOD_VERSION:
        raise InputError(
            f"{folder} was trained on scans prepared by another version of cogfuse, so its embeddings would be wrong. "
            f"Pretrain it again, or install cogfuse {manifest.libraries.get('cogfuse', 'as it was then')}."
        )
    return manifest
