"""OASIS-3's two clinical diagnoses: the flags of form D1 and the words of `dx1`."""

import re

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.features import DIAGNOSES
from cogfuse.core.sheets import Sheet
from cogfuse.core.sheets.cells import each_distinct
from cogfuse.preprocess.importing import Download
from cogfuse.preprocess.studies.people import IMPAIRED, settled_impairment
from cogfuse.preprocess.studies.settings import settings_of
from cogfuse.preprocess.studies.tables import description

MCI_FLAGS = ["amnestic", "amnestic_plus", "other_one", "other_several"]


def from_flags(rows: pd.DataFrame, download: Download, source: str) -> pd.Series:
    ticks = {"CN": ["normal"], "MCI": MCI_FLAGS, "DEM": ["demented"], IMPAIRED: ["impaired"]}
    ticked = pd.DataFrame({name: (rows[flags] == 1).any(axis=1) for name, flags in ticks.items()})
    count = ticked.sum(axis=1)
    dx = pd.Series(ticked.columns[ticked.to_numpy().argmax(axis=1)], rows.index, object)
    download.audit.blanked(dx[count > 1], "the flags of form D1 contradict each other", source, "dx", rows["subject"])
    download.audit.rule("diagnosis", "From form D1: NORMCOG is CN, any MCI flag is MCI, and DEMENTED is DEM.")
    return settled_impairment(dx.where(count == 1), rows["subject"], download, source)


def from_words(sheet: Sheet, subjects: pd.Series, download: Download) -> pd.Series:
    uncertain, text = settings_of(download).oasis3.uncertain, sheet.text("dx1")
    kinds = pd.Series(each_distinct(text, _kind), text.index, object)
    dx = kinds.mask(kinds == "uncertain", uncertain or np.nan)
    dx = dx.where(dx.isin(DIAGNOSES))
    download.audit.blanked(
        text[text.notna() & dx.isna()], "not CN, MCI or DEM by the rule", sheet.name, "dx1", subjects
    )
    download.audit.rule(
        "diagnosis",
        "From dx1: 'Cognitively normal' and 'No dementia' are CN, dementia of any cause is DEM, and "
        f"'uncertain dementia' and its like are {uncertain or 'missing'}.",
    )
    return dx


def _kind(words: str) -> str:
    plain = re.sub(r"[\W_]+", " ", words.lower()).strip()
    return next(
        (kind for kind, pattern in description("oasis3-dx1").items() if re.fullmatch(pattern, plain)), "unknown"
    )
