"""The page that goes with an imported cohort: who is in it, what is missing, and what the import changed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import DIAGNOSES, STANDARD_FEATURES, STATIC, Feature
from cogfuse.core.errors import some
from cogfuse.report.page import NO_VALUE, Page

MOST_FEATURES = 45
MOST_ROWS = 200
MOST_YEARS = 15
# The level whose share is reported, for columns that are not summarised by a mean.
SHARES: dict[str, tuple[str, Sequence[object]]] = {
    "sex": ("Female", ["female"]),
    "married": ("Married", [1]),
    "apoe4": ("APOE e4 carrier", [1, 2]),
}


def write_audit(cohort: Cohort, audit: pd.DataFrame, source: str, path: Path) -> None:
    """`audit` has a row for each rule, file and change, as in audit.csv."""
    page = Page(f"Import of {cohort.name}", {"source": source})
    page.text(f"{len(cohort.people):,} people and {len(cohort.visits):,} visits, from {source}.")
    if cohort.simulated:
        page.notice("These data are simulated.")
    if len(cohort.freesurfer) > 1:
        page.notice(
            f"Volumes come from several FreeSurfer versions ({some(cohort.freesurfer)}), which measure differently."
        )
    shown = dict(list(cohort.features.items())[:MOST_FEATURES])
    others = len(cohort.features) - len(shown)
    page.heading("Table 1")
    caption = "At each person's first visit: mean (SD), or number (share of those with a value)."
    page.table(table_one(cohort, shown), caption + (f" {others:,} more columns are not shown." if others else ""))
    if shown or len(cohort.scans):
        page.heading("What is missing")
        _draw_missing(page, cohort, shown)
    is_rule, is_file = audit["action"] == "rule", audit["action"].str.startswith("file")
    if is_rule.any():
        page.heading("Rules")
        page.table(audit.loc[is_rule, ["column", "reason"]].set_axis(["Topic", "Rule"], axis=1))
    page.heading("Changes")
    _list_changes(page, audit[~is_rule & ~is_file])
    if is_file.any():
        page.heading("Files")
        files = audit.loc[is_file, ["action", "file", "reason"]].sort_values("action", ascending=False, kind="stable")
        _long_table(page, files.set_axis(["", "File", "Role or reason"], axis=1))
    page.write(path)


def table_one(cohort: Cohort, features: dict[str, Feature]) -> pd.DataFrame:
    """A row for each characteristic, and a column for everyone and for each first diagnosis."""
    people = cohort.visits[["subject", "month", *features]].groupby("subject")
    first = people.head(1).set_index("subject").assign(_visits=people.size(), _years=people["month"].max() / 12)
    groups = {"All": first}
    if "dx" in first:
        labelled = first["dx"].fillna("No diagnosis")
        groups |= {name: first[labelled == name] for name in (*DIAGNOSES, "No diagnosis") if (labelled == name).any()}
    rows = [["People", *(f"{len(group):,}" for group in groups.values()), ""]]
    labels = {"_visits": "Visits a person", "_years": "Follow-up, years"}
    labels |= {n: f"{f.label}, {f.unit}" if f.unit else f.label for n, f in features.items() if n != "dx"}
    for name, label in labels.items():
        yes_or_no = name in features and name not in STANDARD_FEATURES and set(first[name].dropna()) == {0, 1}
        label, counted = SHARES.get(name, (label, [1] if yes_or_no else []))
        size = 0 if counted else first[name].abs().mean()
        places = 0 if size >= 200 else 1 if size >= 2 else 2
        cells = [_summary(group[name].dropna(), counted, places) for group in groups.values()]
        rows.append([label, *cells, f"{first[name].isna().sum():,}"])
    return pd.DataFrame(rows, columns=["", *groups, "Missing"])


def _summary(values: pd.Series, counted: Sequence[object], places: int) -> str:
    if values.empty:
        return NO_VALUE
    if counted:
        return f"{values.isin(counted).sum():,} ({values.isin(counted).mean():.0%})"
    return f"{values.mean():,.{places}f}" + (f" ({values.std():,.{places}f})" if len(values) > 1 else "")


def _draw_missing(page: Page, cohort: Cohort, features: dict[str, Feature]) -> None:
    visits = cohort.visits
    labels = {name: feature.label[:40] for name, feature in features.items()}
    labels |= {"scan": "Scan"} if len(cohort.scans) else {}
    absent = visits[list(labels)].isna()
    static = [name for name, feature in features.items() if feature.modality == STATIC]
    absent[static] = absent[static].groupby(visits["subject"]).cummin()  # once known, they stay known
    years = np.ceil(visits["month"] / 12 - 0.25).clip(lower=(visits["month"] > 0) * 1, upper=MOST_YEARS).astype(int)
    shares, counts = absent.groupby(years).mean().T * 100, years.value_counts()
    caption = (
        "The percentage of visits without a value, by year of follow-up, with the number of visits under each year."
    )
    with page.figure(caption, min(9, 3 + 0.55 * shares.shape[1]), 0.9 + 0.24 * len(shares)) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Oranges", vmin=0, vmax=130, aspect="auto")
        names = {0: "First", MOST_YEARS: f"{MOST_YEARS}+"}
        axes.set_xticks(range(shares.shape[1]), [f"{names.get(year, year)}\n{counts[year]:,}" for year in shares])
        axes.set_yticks(range(len(shares)), list(labels.values()))
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
        for (row, column), share in np.ndenumerate(shares):
            text = "<1" if 0 < share < 1 else ">99" if 99 < share < 100 else f"{share:.0f}"
            axes.text(column, row, text, ha="center", va="center", size=7, in_layout=False)


def _list_changes(page: Page, changes: pd.DataFrame) -> None:
    if changes.empty:
        page.text("No value was changed, and nothing was left out.")
        return
    whole_column = changes["action"] == "column left out"
    example = changes["value"].where(changes["value"] != "", changes["subject"]).mask(whole_column, changes["column"])
    kinds = example.groupby([changes["action"], changes["column"].mask(whole_column, ""), changes["reason"]])
    summary = kinds.agg(["size", lambda values: some((str(v)[:40] for v in values.unique() if v != ""), 6)])
    summary = summary.reset_index().set_axis(["Change", "Column", "Reason", "Count", "Values or people"], axis=1)
    page.text("audit.csv lists each change on a row of its own.")
    _long_table(page, summary.sort_values("Count", ascending=False, kind="stable"))


def _long_table(page: Page, table: pd.DataFrame) -> None:
    more = len(table) - MOST_ROWS
    page.table(table.head(MOST_ROWS), f"audit.csv has {more:,} more." if more > 0 else "")
