"""Runs independent jobs. Each is kept in a folder named by all that it depends on, so finished work is never redone."""

import json
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from joblib import Parallel, delayed

from cogfuse.core.errors import CogfuseError
from cogfuse.core.outputs import Workspace, digest_of, result_folder, write_json
from cogfuse.core.progress import log, track
from cogfuse.registry import model_class

DONE, FAILED, NOT_APPLICABLE = "done", "failed", "not applicable"


class NotApplicable(Exception):
    """This job cannot apply to this cohort, which is no fault."""


@dataclass(frozen=True)
class Outcome:
    status: str
    cpu_seconds: float = 0
    reason: str = ""


@dataclass(frozen=True)
class Job(ABC):
    store: Path
    model: str
    fold: int

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def depends_on(self) -> object:
        """Everything that decides the result, as JSON can hold it."""

    @abstractmethod
    def run(self, workspace: Workspace) -> None: ...

    @property
    def folder(self) -> Path:
        return self.store / digest_of(version("cogfuse"), self.title, self.depends_on)[:20]


def run_jobs(jobs: Sequence[Job], processes: int, description: str) -> list[Outcome]:
    outcomes = {number: _kept(job) for number, job in enumerate(jobs) if job.folder.exists()}
    waiting = [number for number in range(len(jobs)) if number not in outcomes]
    log.info("%s: %d jobs, of which %d were already finished.", description, len(jobs), len(outcomes))
    models = sorted({job.model for job in jobs})
    pool = Parallel(processes, return_as="generator_unordered", batch_size=1, initializer=_load, initargs=(models,))
    results = pool(delayed(_attempt)(number, jobs[number]) for number in waiting)
    for number, outcome in track(results, description, len(waiting)):
        outcomes[number] = outcome
        if outcome.status == FAILED:
            log.error("Failed: %s. %s", jobs[number].title, outcome.reason)
    return [outcomes[number] for number in range(len(jobs))]


def _load(models: list[str]) -> None:
    """joblib takes a worker that grows after its first job for a leak, and restarts it. So libraries load first."""
    for name in models:
        model_class(name)


def _kept(job: Job) -> Outcome:
    return Outcome(DONE, json.loads((job.folder / "job.json").read_bytes())["cpu_seconds"])


def _attempt(number: int, job: Job) -> tuple[int, Outcome]:
    start = time.process_time()
    try:
        with result_folder(job.folder, overwrite=False) as workspace:
            job.run(workspace)
            write_json({"job": job.title, "cpu_seconds": time.process_time() - start}, workspace.folder / "job.json")
    except NotApplicable as reason:
        return number, Outcome(NOT_APPLICABLE, reason=str(reason))
    except CogfuseError as error:
        return number, Outcome(FAILED, reason=str(error))
    except Exception as error:  # whatever one model does wrong must not lose the others' work
        job.folder.with_suffix(".error.txt").write_text(traceback.format_exc(), "utf-8")
        return number, Outcome(FAILED, reason=f"{error!r}. The traceback is in jobs/{job.folder.name}.error.txt.")
    return number, _kept(job)
