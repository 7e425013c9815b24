"""The last step of every import: from a reader's draft to a checked cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cogfuse.core.cohort import Cohort
from cogfuse.core.cohort_files import cohort_from_table
from cogfuse.core.errors import InputError
from cogfuse.core.features import CONTEXT_COLUMNS, KEY_COLUMNS, SPELLINGS, STANDARD_FEATURES, STATIC, Feature
from cogfuse.core.visits import CLOCKS, UNCHANGING, outside_scale, scale_text
from cogfuse.preprocess.importing.audit import Audit
from cogfuse.preprocess.importing.download import Draft
from cogfuse.preprocess.importing.timing import visit_dates

KEYS = list(KEY_COLUMNS)
MONTH_DECIMALS = 4  # a few minutes


def finish(draft: Draft, audit: Audit) -> Cohort:
    """Blank what is out of scale, merge each visit's rows, drop empty ones, and start everyone at month 0."""
    scales, edit = STANDARD_FEATURES | draft.declared, _Editor(draft, audit)
    known = {*KEY_COLUMNS, *CONTEXT_COLUMNS, *scales}
    visits = draft.visits[[name for name in draft.visits if name in known]].reset_index(drop=True)
    days = visit_dates(draft.visits).dt.strftime("%Y-%m-%d").reset_index(drop=True).rename("visit_date")
    visits = pd.concat([visits.drop(columns="visit_date", errors="ignore"), days], axis=1)
    everyone = set(visits["subject"].dropna())
    visits = edit.dropped(visits, visits["subject"].isna(), "no subject")
    visits = edit.dropped(visits, ~np.isfinite(visits["month"].astype(float)), "no date or time")
    visits = _within_scales(visits, scales, edit)
    visits = _one_value_a_person(visits, edit)
    visits = _without_empty_rows(visits, scales, edit)
    audit.dropped_people(everyone - set(visits["subject"]), "no visit with a time and a measurement")
    if visits.empty:
        raise InputError(f"{draft.name} has no row with a subject, a time and a measurement. Check its columns.")
    visits = _one_row_a_visit(_rebased(visits, edit), edit)
    filled = visits.columns[visits.notna().any()]
    declared = {name: draft.declared[name] for name in sorted(draft.declared) if name in filled}
    # Declared columns may number tens of thousands and are numbers already, so they skip the trip through text.
    cohort = cohort_from_table(visits[[name for name in filled if name not in declared]], draft.name)
    extra = visits[list(declared)].astype(float)
    table = pd.concat([cohort.visits, extra], axis=1)
    context = [name for name in CONTEXT_COLUMNS if name in table]
    return replace(
        cohort,
        visits=table[[name for name in table if name not in context] + context],
        study=draft.study,
        simulated=draft.simulated,
        declared=declared,
        freesurfer=tuple(sorted(set(draft.freesurfer))),
        notes={"rules": dict(audit.rules)} if audit.rules else {},
    )


@dataclass(frozen=True, eq=False)
class _Editor:
    """Changes visits, whose index holds positions in the draft, and records each change with its line."""

    draft: Draft
    audit: Audit

    def dropped(self, visits: pd.DataFrame, drop: pd.Series, reason: str) -> pd.DataFrame:
        self.audit.dropped_rows(self._by_line(visits.loc[drop, "subject"]), reason, self.draft.lines_of)
        return visits[~drop] if drop.any() else visits

    def blanked(self, visits: pd.DataFrame, name: str, blank: pd.Series, reason: str) -> pd.DataFrame:
        if not blank.any():
            return visits
        self.note(visits.loc[blank, ["subject", name]], name, reason)
        return visits.assign(**{name: visits[name].mask(blank)})

    def note(self, rows: pd.DataFrame, name: str, reason: str) -> None:
        values, subjects = self._by_line(rows[name]), self._by_line(rows["subject"])
        self.audit.blanked(values, reason, self.draft.lines_of, name, subjects)

    def _by_line(self, values: pd.Series) -> pd.Series:
        return values.set_axis(self.draft.visits.index[values.index])


def _within_scales(visits: pd.DataFrame, scales: Mapping[str, Feature], edit: _Editor) -> pd.DataFrame:
    for name in visits.columns.intersection(list(scales)).difference(list(SPELLINGS)):
        feature = scales[name]
        if not feature.levels and np.isinf([feature.low, feature.high]).all():
            continue
        values = visits[name].astype(float)
        outside = outside_scale(values, feature)
        # One repeated value is a missing code. Many different ones are another unit, which blanking would hide.
        if outside.sum() > values.count() / 2 and (values[outside].nunique() > 2 or outside.sum() == values.count()):
            raise InputError(
                f"{edit.draft.lines_of or edit.draft.name}: most values of '{name}', such as {values[outside].iloc[0]:.10g}, are outside its scale "
                f"({scale_text(feature)}). Give its 'unit', 'codes' or 'missing' codes in a file passed as --mapping."
            )
        visits = edit.blanked(visits, name, outside, f"outside its scale ({scale_text(feature)})")
    return visits


def _one_value_a_person(visits: pd.DataFrame, edit: _Editor) -> pd.DataFrame:
    for name in visits.columns.intersection(UNCHANGING):
        differs = visits.groupby("subject")[name].transform("nunique") > 1
        visits = edit.blanked(visits, name, differs & visits[name].notna(), "differs between one person's rows")
        known = visits.dropna(subset=name).drop_duplicates("subject").set_index("subject")[name]
        visits = visits.assign(**{name: visits["subject"].map(known)})
    return visits


def _without_empty_rows(visits: pd.DataFrame, scales: Mapping[str, Feature], edit: _Editor) -> pd.DataFrame:
    """A row with only demographics is no visit, but what it says of the person passes to their next one."""
    static = [name for name in visits if name in scales and scales[name].modality == STATIC]
    measured = [name for name in visits if name == "scan" or (name in scales and name != "age")]
    measured = list(pd.Index(measured).difference(static))
    if not measured:
        return visits
    empty = visits[measured].isna().all(axis=1)
    if not empty.any():
        return visits
    in_order = visits.sort_values(KEYS, kind="stable")
    lasting = static + [name for name in ("site", "death_month") if name in visits]
    # Rows up to and including each kept one form a run.
    runs = [in_order["subject"], (~empty[in_order.index]).shift(fill_value=False).cumsum()]
    passed = in_order[lasting].groupby(runs).transform("last").reindex(visits.index) if lasting else visits[[]]
    visits = pd.concat([visits.drop(columns=lasting), passed], axis=1)
    return edit.dropped(visits, empty, "nothing was measured")


def _rebased(visits: pd.DataFrame, edit: _Editor) -> pd.DataFrame:
    start = visits["month"].astype(float).groupby(visits["subject"]).transform("min")
    clocks = [name for name in CLOCKS if name in visits]
    visits = visits.assign(**{name: (visits[name].astype(float) - start).round(MONTH_DECIMALS) for name in clocks})
    for name in clocks[1:]:
        visits = edit.blanked(visits, name, outside_scale(visits[name], CLOCKS[name]), "not a possible time")
    late = visits["month"] > CLOCKS["month"].high
    if late.any():
        row = visits[late].iloc[0]
        raise InputError(
            f"Subject {row['subject']} has visits {row['month'] / 12:,.0f} years apart. "
            "Correct the dates, or give the 'unit' of time in a file passed as --mapping."
        )
    return visits


def _one_row_a_visit(visits: pd.DataFrame, edit: _Editor) -> pd.DataFrame:
    repeated = visits.duplicated(KEYS, keep=False)
    if repeated.any():
        rows = visits[repeated]
        winners = rows.groupby(KEYS).transform("first")
        losers = rows[winners.columns].notna() & (rows[winners.columns] != winners)
        for name in losers.columns[losers.any()].drop(["visit_date", "age"], errors="ignore"):
            reason = "an earlier row of the same visit has another value"
            edit.note(rows.loc[losers[name], ["subject", name]], name, reason)
        visits = visits.groupby(KEYS, as_index=False).first()
    return visits.sort_values(KEYS, ignore_index=True)
