"""The training loop, for any number of processes.

Every process draws the same global batches and takes its share of each, and all randomness is seeded by the
epoch and step. So the number of processes does not change the batches, and a resumed run ends as an unbroken one.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader, Dataset

from cogfuse.core.errors import TrainingError
from cogfuse.core.outputs import digest_of
from cogfuse.core.progress import log, track
from cogfuse.training.checkpoints import RunState, load_checkpoint, save_checkpoint
from cogfuse.training.devices import uses_bf16
from cogfuse.training.schedules import rate_factor
from cogfuse.training.task import Batch, Samples, Task, TrainingSettings
from cogfuse.training.weights import copy_of_weights

SECONDS_BETWEEN_CHECKPOINTS = 10.0


def fit(
    task: Task, settings: TrainingSettings, seed: int, name: str, checkpoints: Path | None = None
) -> list[dict[str, float]]:
    """Train `task.module` in place, leave it on the CPU in eval mode, and return each epoch's mean measures.

    `checkpoints` must be particular to the data and the model's settings: whatever is found there is resumed.
    """
    run = _Run(task, settings, seed)
    path = checkpoints / f"{digest_of(name, seed, settings.model_dump())[:16]}.safetensors" if checkpoints else None
    state = RunState()
    if path and path.exists():
        state = load_checkpoint(path, task.module, run.optimizer)
        log.info("%s: going on from the checkpoint after epoch %d.", name, len(state.history))
    run.accelerator.wait_for_everyone()
    saved_at = time.monotonic()
    epochs = range(len(state.history), settings.epochs)
    with torch.random.fork_rng(devices=[]):
        for epoch in track(epochs, f"Training {name}", len(epochs)):
            if _has_stalled(state.history, settings.patience):
                break
            measures = run.train_epoch(epoch) | run.validate()
            lowest = min((past.get("validation_loss", math.inf) for past in state.history), default=math.inf)
            if settings.keep == "best" and measures.get("validation_loss", math.inf) < lowest:
                state.best = copy_of_weights(task.module)
            state.history.append(measures)
            if path and run.accelerator.is_main_process and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                save_checkpoint(path, task.module, run.optimizer, state)
                saved_at = time.monotonic()
    run.accelerator.unwrap_model(run.module, keep_fp32_wrapper=False)
    if state.best:
        task.module.load_state_dict(state.best)
    task.module.zero_grad()
    task.module.cpu().eval()
    return state.history


def _has_stalled(history: list[dict[str, float]], patience: int | None) -> bool:
    losses = [epoch["validation_loss"] for epoch in history if "validation_loss" in epoch]
    return bool(patience and losses and len(losses) - 1 - int(np.argmin(losses)) >= patience)


class _Shares(Dataset[tuple[Batch, float]]):
    """This process's share of each global batch, with the weight of each of its samples."""

    def __init__(self, samples: Samples, batches: list[np.ndarray], seed: list[int], accelerator: Accelerator) -> None:
        self.samples, self.batches, self.seed = samples, batches, seed
        self.rank, self.processes = accelerator.process_index, accelerator.num_processes

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, step: int) -> tuple[Batch, float]:
        share = self.batches[step][self.rank :: self.processes]
        rng = np.random.default_rng([*self.seed, step, self.rank])
        # A process with no share still has to take part in the step.
        return self.samples.batch(share if len(share) else self.batches[step][:1], rng), float(len(share) > 0)


class _Run:
    def __init__(self, task: Task, settings: TrainingSettings, seed: int) -> None:
        self.task, self.settings, self.seed = task, settings, seed
        self.accelerator = Accelerator()
        task.module.to(self.accelerator.device)
        self.module, self.optimizer = self.accelerator.prepare(task.module, _optimizer(task.module, settings))
        # A precision given to `accelerate launch` is applied by Accelerate itself.
        self.bf16 = self.accelerator.mixed_precision == "no" and uses_bf16(settings.precision, self.accelerator.device)

    def train_epoch(self, epoch: int) -> dict[str, float]:
        settings, accelerator = self.settings, self.accelerator
        count = len(self.task.training)
        passes = math.ceil(settings.fewest_samples_an_epoch / count)
        order = (
            np.random.default_rng([self.seed, epoch]).permutation(count * passes)[: settings.samples_an_epoch] % count
        )
        batches = self._batches(order)
        torch.manual_seed(
            int(np.random.SeedSequence([self.seed, epoch, accelerator.process_index]).generate_state(1)[0])
        )
        self.module.train()
        totals: dict[str, torch.Tensor] = {}
        for step, sums in enumerate(self._sums(self.task.training, batches, [self.seed, 1, epoch], totals)):
            factor = rate_factor(settings.schedule, epoch * len(batches) + step, len(batches), settings.epochs)
            for group in self.optimizer.param_groups:
                group["lr"] = settings.learning_rate * factor
            self.optimizer.zero_grad()
            # Gradients are averaged over processes, so this makes the mean over the global batch.
            accelerator.backward(sums["loss"] * accelerator.num_processes / len(batches[step]))
            if settings.clip_norm:
                accelerator.clip_grad_norm_(self.module.parameters(), settings.clip_norm)
            self.optimizer.step()
        means = self._means(totals, len(order))
        if not math.isfinite(means["loss"]):
            raise TrainingError(
                f"The loss became {means['loss']} in epoch {epoch + 1}: training diverged at a learning rate of "
                f"{settings.learning_rate:g}. Lower it with --set training.learning_rate=..."
            )
        return means

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        samples = self.task.validation
        if samples is None:
            return {}
        self.module.eval()
        totals: dict[str, torch.Tensor] = {}
        for _ in self._sums(samples, self._batches(np.arange(len(samples))), [self.seed, 2], totals):
            pass
        return {f"validation_{name}": mean for name, mean in self._means(totals, len(samples)).items()}

    def _batches(self, order: np.ndarray) -> list[np.ndarray]:
        return np.array_split(order, math.ceil(len(order) / self.settings.batch_size))

    def _sums(
        self, samples: Samples, batches: list[np.ndarray], seed: list[int], totals: dict[str, torch.Tensor]
    ) -> Iterator[dict[str, torch.Tensor]]:
        """Each measure summed over this process's share of each batch. `totals` gathers them."""
        device = self.accelerator.device
        shares = _Shares(samples, batches, seed, self.accelerator)
        for batch, weight in DataLoader(shares, batch_size=None, num_workers=self.settings.loader_workers):
            with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
                measures = self.task.measures(self.module, send_to_device(batch, device))
            sums = {name: values.float().sum() * weight for name, values in measures.items()}
            for name, value in sums.items():
                totals[name] = totals.get(name, 0) + value.detach()
            yield sums

    def _means(self, totals: dict[str, torch.Tensor], count: int) -> dict[str, float]:
        return {name: self.accelerator.reduce(total, "sum").item() / count for name, total in totals.items()}


def _optimizer(module: torch.nn.Module, settings: TrainingSettings) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=settings.momentum, weight_decay=decay)
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return kind(parameters, rate, weight_decay=decay, fused=True)
