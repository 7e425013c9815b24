"""The Optuna search for the trees' settings."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import optuna
from pydantic import BaseModel

from cogfuse.core.outputs import write_json
from cogfuse.core.progress import track
from cogfuse.tabular.survival.inner_folds import InnerFolds
from cogfuse.tabular.survival.settings import Range, TreeSettings

Record = TypeVar("Record", bound=BaseModel)
MOST_RANDOM_TRIALS = 10


class Trial(BaseModel):
    merit: float


def remembered(kind: type[Record], folder: Path | None, name: str, compute: Callable[[], Record]) -> Record:
    """A step's result from the checkpoints in `folder`, or else computed and left there."""
    if folder is None:
        return compute()
    path = folder / f"{name}.json"
    if not path.exists():
        write_json(compute().model_dump(mode="json"), path)
    return kind.model_validate_json(path.read_bytes())


def tuned(folds: InnerFolds, columns: Sequence[np.ndarray], checkpoints: Path | None = None) -> TreeSettings:
    """The best of the trials, the first of which is the settings as given. One trial or none leaves them so."""
    start, tuning = folds.settings.trees, folds.settings.tuning
    if tuning.trials < 2:
        return start

    def run(trees: TreeSettings) -> Trial:
        return Trial(merit=folds.attempt(columns, trees).merit)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    random_trials = min(MOST_RANDOM_TRIALS, tuning.trials // 2)
    sampler = optuna.samplers.TPESampler(seed=folds.settings.seed, n_startup_trials=random_trials)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    merits = {start: remembered(Trial, checkpoints, "trial-0", partial(run, start)).merit}
    numbers = range(1, tuning.trials)
    # Only an unscreened search is slow enough to need a bar of its own.
    for number in numbers if folds.settings.screen else track(numbers, "Tuning", len(numbers)):
        trial = study.ask()
        trees = start.model_copy(update={name: _drawn(trial, name, span) for name, span in tuning.ranges.items()})
        merits[trees] = remembered(Trial, checkpoints, f"trial-{number}", partial(run, trees)).merit
        study.tell(trial, merits[trees])
    return max(merits, key=merits.__getitem__)


def _drawn(trial: optuna.Trial, name: str, span: Range) -> float:
    if span.step:
        return trial.suggest_int(name, int(span.low), int(span.high), step=span.step)
    return trial.suggest_float(name, span.low, span.high, log=span.log)
