"""Network weights on disk, as safetensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from cogfuse.core.errors import InputError
from cogfuse.core.models.manifest import WEIGHTS_FILE


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw torch's CPU random numbers from `seed`, and leave the caller's stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def copy_of_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: value.detach().cpu().contiguous().clone() for name, value in module.state_dict().items()}


def write_weights(module: torch.nn.Module, folder: Path) -> None:
    (folder / WEIGHTS_FILE).write_bytes(save(copy_of_weights(module)))


def read_weights(module: torch.nn.Module, folder: Path) -> None:
    try:
        module.load_state_dict(load_file(folder / WEIGHTS_FILE))
    except RuntimeError as error:
        raise InputError(f"{folder} is damaged: its weights do not fit its settings. Copy it again.") from error
    module.eval()
