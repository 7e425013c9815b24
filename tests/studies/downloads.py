"""Writes made-up downloads and imports them."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.settings import load_settings
from cogfuse.preprocess.importing import Download, ImportSettings
from cogfuse.preprocess.importing.finish import finish
from cogfuse.preprocess.studies import READERS


@dataclass
class Imported:
    cohort: Cohort
    audit: pd.DataFrame

    def column(self, name, subject=None):
        """The values as a list, with None where missing and numbers to two places."""
        visits = self.cohort.visits
        visits = visits if subject is None else visits[visits["subject"] == subject]
        values = visits.reindex(columns=[name])[name]
        return [None if pd.isna(value) else round(value, 2) if isinstance(value, float) else value for value in values]

    def noted(self, action, column="reason"):
        return list(self.audit.loc[self.audit["action"] == action, column])

    def ignored(self, name):
        """Why that file was not used."""
        rows = self.audit[(self.audit["action"] == "file ignored") & self.audit["file"].str.endswith(name)]
        return rows["reason"].item()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return folder


def imported(folder, files, *overrides, config=None, wide=False):
    download = Download(write(folder, files), load_settings(ImportSettings, "import", config, overrides), wide=wide)
    reader = next(reader for reader in READERS if reader.recognises(download))
    return Imported(finish(reader.read(download), download.audit), download.audit.table())


def table(**columns):
    """CSV text. A single value fills its column."""
    return pd.DataFrame(columns).to_csv(index=False)
