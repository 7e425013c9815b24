"""The demo's front page: what was run, one forecast, the scores, and the way to the other results."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.models.manifest import Manifest
from cogfuse.core.models.protocol import Forecasts
from cogfuse.evaluation import bootstrap
from cogfuse.report.forecasts.course import CourseFigure
from cogfuse.report.forecasts.evaluation import SCORES_KEY, add_scores
from cogfuse.report.page import Page
from cogfuse.report.tables import Link
from cogfuse.report.wording import people


def demo_page(
    model: Forecasts, manifest: Manifest, cohort: Cohort, external: Cohort, summary: Mapping[str, Any], seed: int
) -> Page:
    """`summary` is the external site's part of metrics.json, and `seed` the simulator's."""
    page = Page(
        "The cogfuse demo",
        seeds={"simulation": seed, "training": manifest.settings["seed"], "resampling": bootstrap.SEED},
        digests={"model": manifest.digest, "training cohort": cohort.digest, "external site": external.digest},
        simulated=True,
        participant_data=None,
    )
    page.text(
        "cogfuse forecasts the course of dementia from a person's visits and brain MRI. This run made up two sites, "
        "trained a model on the first, and tested it on the second."
    )
    page.notice(
        "Every person and scan here is simulated. The figures show that the pipeline runs, and say nothing about how "
        "well it forecasts for real people."
    )
    page.heading("One forecast")
    course = CourseFigure.example(model, external)
    caption = (
        "A simulated person at the second site. The model was given the visits up to the dotted line. Of the well-"
        "measured people who went on to dementia, this one's error is the median. MMSE is a test of cognition, "
        "MCI is mild cognitive impairment, and ICV is the volume inside the skull."
    )
    page.charts(caption, course.charts)
    page.heading("Scores at the second site")
    page.text(f"The first half of each person's visits was given, and the rest were forecast. {SCORES_KEY}")
    add_scores(page, summary)
    page.text(
        "To be quick, the demo trains one small network on few people and fewer scans, and the second site differs on "
        "purpose. So it can lose to carry-forward on a score. The default model is an ensemble."
    )
    page.heading("What was run")
    page.table(_steps(manifest, cohort, external), "Each result lies in this page's folder.")
    page.heading("With your own data")
    page.commands(
        "cogfuse import my-visits.csv --out cohort",
        "cogfuse train cohort --out model",
        "cogfuse import new-people.csv --out new",
        "cogfuse forecast model new --out forecast.csv --report",
        "cogfuse evaluate model other-cohort --out evaluation",
    )
    return page


def _steps(manifest: Manifest, cohort: Cohort, external: Cohort) -> pd.DataFrame:
    def size(site: Cohort) -> str:
        return f"{people(len(site.people))}, {len(site.visits):,} visits and {len(site.scans):,} scans"

    steps = [
        ("simulate", f"The first site: {size(cohort)}", "cohort/visits.csv"),
        ("simulate", f"The second site, with shifted scores and fewer tests: {size(external)}", "external/visits.csv"),
        ("pretrain-vit", "An image encoder, from the first site's scans", "encoder/report.html"),
        ("embed", "A row of numbers for each of the second site's scans", "embeddings.csv"),
        ("train", f"The {manifest.model} model, from the first site's visits and scans", "model/manifest.json"),
        ("forecast", "Monthly forecasts after each last visit at the second site", "forecast.csv"),
        ("evaluate", f"Evaluation of {manifest.model}: calibration, subgroups, model card", "evaluation/report.html"),
    ]
    rows = [(command, made, Link(file, file)) for command, made, file in steps]
    return pd.DataFrame(rows, columns=["Command", "What it made", "Result"])
