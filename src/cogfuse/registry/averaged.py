"""A model of several cohorts: the mean of one model of each.

Pooled rows would teach a model what differs between the cohorts as if it were biology. Apart, each keeps its own
features, classes and clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import RISKS
from cogfuse.core.models.carry_forward import CarryForward
from cogfuse.core.models.forecaster import Forecaster
from cogfuse.core.models.intervals import interval_ends
from cogfuse.core.models.manifest import Manifest, as_saved, read_manifest, read_roster
from cogfuse.core.progress import log
from cogfuse.registry.names import settings_class
from cogfuse.registry.trained import COHORTS, TrainedModel, schema_of

SMALL_COHORT = 50  # people. One of this size counts half as much as a large one


@dataclass(frozen=True)
class AveragedModel(TrainedModel):
    """Its own `forecaster` only holds the settings and the schema of all the cohorts together."""

    parts: tuple[TrainedModel, ...] = ()

    @classmethod
    def of(cls, manifest: Manifest, whole: Forecaster[Any], parts: Sequence[TrainedModel]) -> Self:
        rosters = [part.roster for part in parts if part.roster]
        intervals = {name: own for part in parts for name, own in part.calibration.intervals.items()}
        calibration = parts[0].calibration.model_copy(update={"intervals": intervals})
        return cls(manifest, reduce(or_, rosters) if rosters else None, whole, calibration, parts=tuple(parts))

    @property
    def risks(self) -> list[str]:
        return [name for name in RISKS if any(name in part.risks for part in self.parts)]

    @property
    def cautions(self) -> list[str]:
        own = [part.cautions for part in self.parts if part.risks]
        return [caution for caution in own[0] if all(caution in others for others in own)] if own else []

    def announce(self, cohort: Cohort) -> None:
        for remark in dict.fromkeys(remark for part in self.parts for remark in part.preprocessing.remarks(cohort)):
            log.warning("%s: %s", cohort.name, remark)

    def at_site(self, local: Cohort) -> Self:
        return replace(self, parts=tuple(part.at_site(local) for part in self.parts), folds=())

    def forecast(self, history: Cohort, at: pd.DataFrame) -> pd.DataFrame:
        """Each column is the mean of the parts that can speak of it, by how many people like this one each has."""
        tables = [part.forecast(history, at) for part in self.parts]
        sizes = np.array([_people_like(part, history).reindex(tables[0]["subject"]) for part in self.parts])

        def mean(columns: Sequence[pd.Series | None], *knowing: str) -> pd.Series:
            given = np.array([column is not None for column in columns])
            knows = given & [set(knowing) <= set(part.schema.classes) for part in self.parts]
            weights = sizes / (sizes + SMALL_COHORT) * (knows if knows.any() else given)[:, None]
            return sum(
                weight * column
                for weight, column in zip(weights / weights.sum(0), columns, strict=True)
                if column is not None
            )

        found = {}
        if self.schema.classes:
            demented = mean([table.get("p_dem") for table in tables], "DEM")
            # Where a cohort has no MCI, its "normal" means only "no dementia".
            shares = [(t["p_mci"] / (t["p_cn"] + t["p_mci"])).fillna(1) if "p_mci" in t else None for t in tables]
            impaired = mean(shares, "CN", "MCI")
            found = {"p_cn": (1 - demented) * (1 - impaired), "p_mci": (1 - demented) * impaired, "p_dem": demented}
        for name in self.schema.measures:
            found[name] = middle = mean([table.get(name) for table in tables])
            disagreement = mean([(table[name] - middle) ** 2 if name in table else None for table in tables]) ** 0.5
            variable = self.schema.variables[name]
            for column, side, quantile in interval_ends(name):
                if any(column in table for table in tables):
                    width = mean([table[column] - table[name] if column in table else None for table in tables])
                    found[column] = (middle + side * np.hypot(width, quantile * disagreement)).clip(
                        variable.low, variable.high
                    )
        found |= {
            name: mean([table.get(name) for table in tables], *["DEM"] * (name == "risk_dem")) for name in self.risks
        }
        return tables[0][["subject", "month", "months_ahead"]].assign(**found)

    def write_files(self, folder: Path) -> None:
        for number, part in enumerate(self.parts):
            part.write(folder / f"cohort-{number}")

    @classmethod
    def read(cls, folder: Path, manifest: Manifest) -> Self:
        folders = [folder / f"cohort-{number}" for number in range(len(manifest.trained_on[COHORTS]))]
        parts = [TrainedModel.read(own, read_manifest(own)) for own in folders]
        whole = CarryForward(as_saved(settings_class(manifest.model), manifest.settings, folder), schema_of(manifest))
        return replace(cls.of(manifest, whole, parts), roster=read_roster(folder))


def _people_like(part: TrainedModel, history: Cohort) -> pd.Series:
    """By subject: all of the part's training people for one with their usual scores, and fewer the further from those.

    A study of healthy volunteers thus has little say about someone with dementia. The curve is Student's, since
    scores have long tails.
    """
    schema, steps = part.schema, part.preprocessing
    last = schema.table(steps.completed(steps.measured(history))).groupby("subject")[schema.measures].last()
    distances = pd.DataFrame(schema.standardise(last, schema.measures) ** 2, last.index).mean(axis=1).fillna(0)
    return part.manifest.trained_on["people"] / (1 + distances / 2) ** 2
