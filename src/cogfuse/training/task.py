"""What the training loop needs from a model."""

from abc import ABC, abstractmethod
from typing import Literal, Protocol

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cogfuse.core.settings import Settings

Batch = dict[str, torch.Tensor]


class TrainingSettings(Settings):
    epochs: PositiveInt
    samples_an_epoch: PositiveInt | None  # at most; a fresh sample each epoch bounds the time on large cohorts
    fewest_samples_an_epoch: PositiveInt  # a small cohort is gone through again, so that it gets enough steps
    batch_size: PositiveInt  # over all processes
    optimizer: Literal["adamw", "adam", "sgd"]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    momentum: float = Field(ge=0, lt=1)  # of sgd
    schedule: Literal["cosine", "restarts", "constant"]
    clip_norm: PositiveFloat | None
    keep: Literal["last", "best"]  # the epoch whose weights are kept; `best` is by validation loss
    patience: PositiveInt | None  # stop after this many epochs without a lower validation loss
    precision: Literal["auto", "bf16", "fp32"]  # `auto` is bf16 on a GPU; `bf16` also on a CPU that has it
    loader_workers: NonNegativeInt


class Samples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """These samples on the CPU. All randomness comes from `rng`."""


class Task(ABC):
    """A module, its samples and its loss. The loop owns devices, precision, checkpoints and progress."""

    def __init__(self, module: torch.nn.Module, training: Samples, validation: Samples | None = None) -> None:
        self.module = module
        self.training = training
        self.validation = validation

    @abstractmethod
    def measures(self, module: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        """One value a sample under each name; 'loss' is minimised. Call `module` once: it may be a wrapper."""
