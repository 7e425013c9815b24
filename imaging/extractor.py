"""What turns scans into features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.left_out import FAIL_CONTROL, note_left_out
from cogfuse.core.models.manifest import Model

Adjustment = Callable[[Cohort, pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class FeatureExtractor(Model):
    """It owns the preparation of its scans, so new ones are always prepared as those that it learned from."""

    adjustment: Adjustment | None = field(default=None, kw_only=True)  # a model's own, and no part of the extractor

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def extract(self, scans: pd.DataFrame) -> pd.DataFrame:
        """The rows of `scans` with `qc_pass` and the `columns`."""

    def features(self, cohort: Cohort) -> pd.DataFrame:
        """The `columns` of each scan that passes quality control, under the row number of its visit.

        Failures are reported once, among the scans of the cohort in which they are first met.
        """
        from cogfuse.preprocess.scans.reading.headers import scan_digest

        scans = cohort.visits.reindex(columns=["subject", "month", "scan"]).dropna()
        digests, known = scans["scan"].map(scan_digest), self._by_digest
        if len(new := scans[~digests.isin(known.keys()) & ~digests.duplicated()]):
            found = self.extract(new.reset_index(drop=True))
            for digest, values, passed in zip(
                digests[new.index], found[self.columns].to_numpy(float), found["qc_pass"], strict=True
            ):
                known[digest] = values if passed else None
            if not found["qc_pass"].all():
                note_left_out(cohort.visits, scans["scan"][[known[digest] is None for digest in digests]], FAIL_CONTROL)
        usable = {row: known[digest] for row, digest in digests.items() if known[digest] is not None}
        table = pd.DataFrame(list(usable.values()), pd.Index(usable, int), self.columns, float)
        return self.adjustment(cohort, table) if self.adjustment else table

    def adjusted(self, adjustment: Adjustment | None) -> Self:
        """A copy whose `features` pass through `adjustment`. It shares what has been extracted."""
        changed = replace(self, adjustment=adjustment)
        vars(changed)["_by_digest"] = self._by_digest
        return changed

    @cached_property
    def _by_digest(self) -> dict[str, np.ndarray | None]:
        """What has been extracted so far; None where quality control failed."""
        return {}
