"""Baseline scans as features."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.progress import log

if TYPE_CHECKING:
    from cogfuse.imaging.encoder import Encoder

# With a space, which no column's key has, so that an embedding cannot clash with a declared feature.
PREFIX = "scan "


def baseline_embeddings(encoder: "Encoder", baseline: Cohort) -> pd.DataFrame:
    """By subject, the latest scan known at baseline that passes quality control."""
    table = encoder.embed(baseline.scans)
    if failed := int((~table["qc_pass"]).sum()):
        log.warning("Left out %d of %d baseline scans, which fail quality control.", failed, len(table))
    latest = table[table["qc_pass"]].sort_values(["scan_month", "month"]).drop_duplicates("subject", keep="last")
    return latest.set_index("subject")[encoder.columns].add_prefix(PREFIX).astype(np.float32)
