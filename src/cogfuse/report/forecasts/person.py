"""A page for each person: their history, their forecast, and what it rests on."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cogfuse.core.cohorts.clock import DAYS_A_MONTH
from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import RISKS, SEXES, STANDARD_FEATURES, modality_of
from cogfuse.core.errors import some
from cogfuse.core.models.horizon import past_follow_up
from cogfuse.core.models.manifest import Manifest
from cogfuse.core.models.schema import Schema
from cogfuse.core.progress import track
from cogfuse.report.forecasts.course import RISK_LABELS, CourseFigure, diagnosis_chances, diagnosis_names
from cogfuse.report.page import Page
from cogfuse.report.tables import Link
from cogfuse.report.wording import (
    NO_VALUE,
    Number,
    counted,
    decimals_for,
    estimate,
    feature_name,
    in_words,
    measure_label,
    modality_name,
    people,
    percent,
)

if TYPE_CHECKING:
    from cogfuse.report.scans.regions import PersonsScan

SHOWN_MONTHS = (12, 24, 36, 60, 120)
RISK_MONTHS = (12, 36, 60)
MOST_OTHER_SCORES = 18
MOST_EXPLAINED = 12
LEVELS = {"sex": SEXES, "married": ("no", "yes")}


@dataclass(frozen=True)
class PersonPages:
    """`risks` are the forecast's, at `RISK_MONTHS`."""

    manifest: Manifest
    schema: Schema
    history: Cohort
    forecast: pd.DataFrame
    risks: pd.DataFrame
    influence: pd.DataFrame
    influence_months: int
    cautions: list[str]
    scan_of: "Callable[[str], PersonsScan | None] | None" = None

    def write(self, folder: Path) -> None:
        """`index.html` and the pages. Files are numbered, since an id may be no fit name for one."""
        history = self.history
        inputs = self.schema.variables | {name: history.inputs[name] for name in self._scores}
        tables = history.numeric(inputs).assign(date=self._dates).groupby("subject")
        forecasts, risks, rows = self.forecast.groupby("subject"), self.risks.groupby("subject"), []
        for number, subject in enumerate(track(history.people, "Writing pages", len(history.people)), 1):
            file = re.sub(r"[^A-Za-z0-9]+", "-", f"{number}-{subject}")[:48].strip("-") + ".html"
            visits, own = tables.get_group(subject), risks.get_group(subject)
            self._page(subject, visits, forecasts.get_group(subject), own).write(folder / file)
            rows.append({"Person": Link(subject, file), **self._index_row(visits, own)})
        index = self._new_page(
            f"Forecasts for {history.name}", "everyone's id and risks, with a link to their own page"
        )
        index.text(f"{people(len(rows))}, each forecast from their last visit by the model {self.manifest.model}.")
        for caution in self.cautions:
            index.notice(caution)
        index.table(pd.DataFrame(rows), "Click a heading to sort by it.", sortable=True)
        index.write(folder / "index.html")

    @cached_property
    def _scores(self) -> list[str]:
        """The cohort's tests and scales, whether or not the model knows them. A yes or no is not one."""
        features = self.history.inputs.items()
        scores = [
            name
            for name, f in features
            if f.is_series and name != "dx" and f.kind != "nominal" and not modality_of(f.modality).biomarker
        ]
        return [
            name
            for name in scores
            if name not in self.schema.targets
            and (name in STANDARD_FEATURES or not self.history.visits[name].dropna().isin((0, 1)).all())
        ][:MOST_OTHER_SCORES]

    @property
    def _dates(self) -> pd.Series:
        return pd.to_datetime(self.history.visits.reindex(columns=["visit_date"])["visit_date"])

    def _index_row(self, visits: pd.DataFrame, risks: pd.DataFrame) -> dict[str, object]:
        row: dict[str, object] = {"Last visit": _last_visit(visits.iloc[-1])}
        if "dx" in visits:
            row["Latest diagnosis"] = next(iter(self._in_words("dx", visits["dx"].dropna()[-1:])), NO_VALUE)
        for name in risks.columns.intersection(RISKS):
            shown = (
                zip(RISK_MONTHS, risks[name], strict=True)
                if name == "risk_dem"
                else [(RISK_MONTHS[-1], risks[name].iloc[-1])]
            )
            row |= {f"{RISK_LABELS[name]} in {counted(months // 12, 'year')}": percent(risk) for months, risk in shown}
        return row

    def _new_page(self, title: str, participant_data: str) -> Page:
        manifest = self.manifest
        page = Page(
            title,
            seeds={"training": manifest.settings["seed"]},
            digests={f"model {manifest.model}": manifest.digest, f"cohort {self.history.name}": self.history.digest},
            simulated=manifest.simulated or self.history.simulated,
            participant_data=participant_data,
        )
        page.notice(
            "For research use only. This is not a diagnosis, and must not guide anyone's care."
            + " The model learned from simulated data, so it says nothing about real people." * manifest.simulated
        )
        return page

    def _page(self, subject: str, visits: pd.DataFrame, forecast: pd.DataFrame, risks: pd.DataFrame) -> Page:
        scan = self.scan_of(subject) if self.scan_of else None
        page = self._new_page(
            f"Forecast for {subject}", f"one person's id, visits{', brain' * bool(scan)} and forecast"
        )
        dated = visits.dropna(subset="date")
        start = dated["date"].iloc[-1] - _days(dated["month"].iloc[-1]) if len(dated) else None
        self._risks(page, visits, risks, start)
        others = tuple(name for name in self._scores if visits[name].notna().any())
        course = CourseFigure(self.schema, visits, forecast, other_scores=others, start=start)
        page.heading("The course")
        page.charts(
            "The forecast starts at the dotted line, the last visit. Scores and diagnoses hold if the person is alive.",
            course.charts,
        )
        if caution := past_follow_up(self.manifest, forecast["months_ahead"].max()):
            page.notice(caution)
        has_intervals = any(column.endswith("_lo90") for column in forecast)
        page.table(
            self._in_numbers(forecast, start),
            "The forecast, if the person is alive then." + " Beneath a value is its 90% interval." * has_intervals,
        )
        self._influence(page, subject)
        if scan:
            from cogfuse.report.scans.regions import add_persons_scan  # loads the image libraries

            add_persons_scan(page, scan)
        self._history(page, subject, visits)
        return page

    def _risks(self, page: Page, visits: pd.DataFrame, risks: pd.DataFrame, start: pd.Timestamp | None) -> None:
        if "risk_dem" not in risks:
            return
        last = visits.iloc[-1]
        page.heading("Risks")
        if (risks["risk_dem"] == 1).all():
            page.text("This person has been diagnosed with dementia.")
        by = [
            counted(months // 12, "year")
            + ("" if start is None else f" ({start + _days(last['month'] + months):%b %Y})")
            for months in RISK_MONTHS
        ]
        rows = [(RISK_LABELS[name], *risks[name].map(percent)) for name in risks.columns.intersection(RISKS)]
        competing = " The risk of dementia allows for dying first." * ("risk_death" in risks)
        page.table(pd.DataFrame(rows, columns=["Within", *by]), f"From the last visit: {_when(last)}.{competing}")
        for caution in self.cautions:
            page.notice(caution)

    def _in_numbers(self, forecast: pd.DataFrame, start: pd.Timestamp | None) -> pd.DataFrame:
        rows = forecast[forecast["months_ahead"].isin([*SHOWN_MONTHS, forecast["months_ahead"].max()])]
        table = pd.DataFrame({"Months ahead": rows["months_ahead"]})
        if start is not None:
            table["Date"] = [f"{start + _days(month):%b %Y}" for month in rows["month"]]
        for label, (_, chances) in diagnosis_chances(self.schema, rows).items() if self.schema.classes else ():
            table[label] = chances.map(percent)
        for name in self.schema.measures:
            cells = rows.filter([name, f"{name}_lo90", f"{name}_hi90"]).to_numpy()
            table[measure_label(name)] = [estimate(value, limits, self._decimals(name)) for value, *limits in cells]
        return table

    def _history(self, page: Page, subject: str, visits: pd.DataFrame) -> None:
        page.heading("History")
        used = visits.drop(columns=["subject", "month", "date"]).dropna(axis=1, how="all")
        rows = [
            (measure_label(name), *(Number(in_words(value)) for value in self._in_words(name, values)))
            for name, values in used.items()
        ]
        months = [_when(visit) for _, visit in visits.iterrows()]
        page.table(pd.DataFrame(rows, columns=["Input", *months]), "What was measured, by visit.")
        if self.schema.uses_scans:
            dates = self.history.scans["scan_month"][self.history.scans["subject"] == subject]
            taken = f"Scans were taken at month {some(dates.round().astype(int), 30)}."
            page.text(f"{taken} Those that pass quality control are used." if len(dates) else "There is no scan.")
        missing = [feature_name(name) for name in self.schema.variables if name not in used]
        page.text(f"Inputs missing: {some(missing, 60) or 'none'}.")

    def _influence(self, page: Page, subject: str) -> None:
        page.heading("What moved the forecast")
        moves = self.influence[self.influence["subject"] == subject].drop(columns="subject").set_index("feature")
        spreads = [self.schema.variables[name].std if name in self.schema.measures else 0.25 for name in moves]
        moves = moves.loc[(moves.abs() / spreads).sum(axis=1).nlargest(MOST_EXPLAINED).index]
        columns = {variable.column: variable.label for variable in self.schema.variables.values()}
        table = pd.DataFrame(
            {
                "Feature": [
                    STANDARD_FEATURES[name].label
                    if name in STANDARD_FEATURES
                    else columns.get(name) or modality_name(name)
                    for name in moves.index
                ]
            }
        )
        for name, column in moves.items():
            if name in self.schema.measures:
                table[measure_label(name)] = [Number(f"{move:+z.{self._decimals(name)}f}") for move in column]
            else:
                table["Dementia (percentage points)"] = [Number(f"{100 * move:+z.1f}") for move in column]
        page.table(
            table,
            f"The forecast {self.influence_months} months ahead, minus that made without each feature, largest first. "
            "Features overlap, so the rows do not add up, and they are not causes.",
        )

    def _in_words(self, name: str, values: pd.Series) -> pd.Series:
        levels = diagnosis_names(self.schema) if name == "dx" else LEVELS.get(name)
        return values.map(dict(enumerate(levels))) if levels else values

    def _decimals(self, name: str) -> int:
        variable = self.schema.variables[name]
        return decimals_for(max(abs(variable.mean), variable.std))


def _days(months: float) -> pd.Timedelta:
    return pd.Timedelta(days=months * DAYS_A_MONTH)


def _when(visit: pd.Series) -> str:
    return f"Month {round(visit['month'], 1):g}" if pd.isna(visit["date"]) else f"{visit['date']:%Y-%m-%d}"


def _last_visit(visit: pd.Series) -> Number:
    return Number(_when(visit), exact=visit["month"] if pd.isna(visit["date"]) else visit["date"].toordinal())
