"""Which samples each step takes, and how they are loaded.

Every process draws the same global batches and takes its share of each, and all randomness is seeded by the
epoch and step. So the number of processes does not change the batches, and a resumed run ends as an unbroken one.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from cogfuse.training.devices import processes
from cogfuse.training.settings import TrainingSettings
from cogfuse.training.task import Batch, Task


class Step(NamedTuple):
    indices: np.ndarray  # of the global batch
    epoch: int
    number: int
    validating: bool


class Batches(Dataset[Batch]):
    def __init__(self, task: Task, settings: TrainingSettings, seed: int) -> None:
        self.training, self.validation, self.settings, self.seed = task.training, task.validation, settings, seed
        self.rank, self.processes = processes().process_index, processes().num_processes

    def training_steps(self, epoch: int) -> list[Step]:
        count = len(self.training)
        wanted = max(count, self.settings.fewest_samples_an_epoch)
        passes = math.ceil(wanted / count)
        order = np.random.default_rng([self.seed, epoch]).permutation(count * passes)[:wanted] % count
        return self._steps(order[: self.settings.samples_an_epoch], epoch, validating=False)

    def validation_steps(self, epoch: int) -> list[Step]:
        return self._steps(np.arange(len(self.validation)), epoch, validating=True) if self.validation else []

    def share(self, step: Step) -> np.ndarray:
        """Validation batches are dealt whole, so that their draws, and the best epoch, are those of one process."""
        if step.validating:
            return step.indices if step.number % self.processes == self.rank else step.indices[:0]
        return step.indices[self.rank :: self.processes]

    def __getitem__(self, step: Step) -> Batch:
        """A process with no share still has to take part in the step, on a sample that must not count."""
        indices = share if len(share := self.share(step)) else step.indices[:1]
        if step.validating and self.validation:
            return self.validation.batch(indices, np.random.default_rng([self.seed, 2, step.number, 0]))
        return self.training.batch(indices, np.random.default_rng([self.seed, 1, step.epoch, step.number, self.rank]))

    def loaded(self, epochs: range) -> Generator[Batch, None, None]:
        """Each epoch's training and validation batches. Workers start once, and read ahead from one to the next."""
        yield from DataLoader(
            self,
            batch_size=None,
            sampler=(step for epoch in epochs for step in self.training_steps(epoch) + self.validation_steps(epoch)),
            num_workers=self.settings.loader_workers,
            collate_fn=dict,
            pin_memory=processes().device.type == "cuda",
            generator=torch.Generator(),  # it would otherwise take a number from dropout's stream
        )

    def _steps(self, order: np.ndarray, epoch: int, validating: bool) -> list[Step]:
        batches = np.array_split(order, math.ceil(len(order) / self.settings.batch_size))
        return [Step(indices, epoch, number, validating) for number, indices in enumerate(batches)]
