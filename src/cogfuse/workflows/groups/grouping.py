"""`trajectories`."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.features import Feature
from cogfuse.core.cohorts.files import CohortSource, read_cohort
from cogfuse.core.errors import InputError
from cogfuse.core.group_sizes import FEWEST_SUMMARISED
from cogfuse.core.models.schema import Schema
from cogfuse.core.outputs import check_folder_is_free, result_folder, write_json, write_table
from cogfuse.core.progress import log
from cogfuse.core.settings import Config, Overrides, Settings, resolve_settings, validated, with_overrides
from cogfuse.evaluation.shift import compare_with_training
from cogfuse.fusion.centres import Centres
from cogfuse.fusion.groups import GroupSettings, Records, TrajectoryGroups, choose_measure, records_of, yearly_slopes
from cogfuse.registry import CENTRES, ModelSource, open_model
from cogfuse.workflows.inputs import refuse_simulated

STABLE_OVERLAP = 0.6  # a group that overlaps less with its resampled selves is not to be trusted


class TrajectorySettings(Settings):
    seed: NonNegativeInt
    groups: GroupSettings
    most_groups: PositiveInt
    resamples: PositiveInt
    resample_share: float = Field(gt=0, le=1)


def trajectories(
    cohort: CohortSource,
    out: str | Path | None = None,
    *,
    measure: str | None = None,
    centres: ModelSource | None = None,
    config: Config = None,
    overrides: Overrides = (),
    allow_simulated: bool = False,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Group people by the course of one measure, with dynamic time warping.

    Parameters
    ----------
    cohort : path, DataFrame or Cohort
        A cohort folder, or visits in the standard columns.
    out : path, optional
        The folder for `groups.csv`, the centres and the report.
    measure : str, optional
        The score whose course is grouped. By default CDR-SB, or else the MMSE.
    centres : path or Centres, optional
        An earlier result, whose groups are assigned without fitting anything.
    config : str or path, optional
        A section of the recipe, such as "paper", or a YAML file of settings.
    overrides : dict or list of str, optional
        Single settings, as `{"seed": 1}` or `["seed=1"]`.
    allow_simulated : bool, default False
        Use a model of simulated data on a real cohort.
    overwrite : bool, default False
        Replace an earlier result at `out`.

    Returns
    -------
    DataFrame
        One row for each person who has two values of the measure: `subject, group, rank, slope_a_year`...

    Examples
    --------
    >>> groups = cogfuse.trajectories(cogfuse.simulate(people=40), measure="mmse", config="tiny")
    >>> "stable" in set(groups["group"])
    True
    """
    folder = None if out is None else Path(out)
    if folder:
        check_folder_is_free(folder, overwrite, [cohort, centres])
    if centres is None:
        settings = validated(TrajectorySettings, group_settings("trajectories", config, overrides, measure), "Settings")
        return _find(read_cohort(cohort), settings, folder, overwrite)
    if measure or config or overrides:
        raise InputError("Saved centres keep their own measure and settings. Leave out --measure, --config and --set.")
    return _assign(cohort, open_model(centres, CENTRES).model, folder, allow_simulated, overwrite)


def group_settings(recipe: str, config: Config, overrides: Overrides, measure: str | None) -> dict[str, Any]:
    return with_overrides(resolve_settings(recipe, config, overrides), {"groups.measure": measure} if measure else {})


def followed_measure(cohort: Cohort, settings: GroupSettings) -> tuple[Feature, Records]:
    """The measure to group by, and the courses of those who can be grouped."""
    variable = choose_measure(cohort, Schema.fit(cohort), settings.measure)
    records = records_of(cohort, variable.name)
    if len(records) < settings.count:
        raise InputError(
            f"Only {len(records)} people in {cohort.name} have two values of {variable.name}, too few for "
            f"{settings.count} groups. Choose another --measure, or lower groups.count."
        )
    if variable.name in cohort.declared and cohort.declared[variable.name].rises is None:
        worse = "higher" if variable.rises else "lower"
        log.info(
            "A %s %s counts as worse, going by these people. State 'rises' to overrule that.", worse, variable.name
        )
    return variable, records


def require_all_groups(groups: TrajectoryGroups, who: str) -> None:
    if (found := len(groups.centres)) < groups.settings.count:
        raise InputError(
            f"The courses of {groups.variable.name} among {who} fall into only {found} distinct "
            f"group{'s' * (found > 1)}, not {groups.settings.count}. Choose another --measure, or lower groups.count."
        )


def _find(cohort: Cohort, settings: TrajectorySettings, out: Path | None, overwrite: bool) -> pd.DataFrame:
    variable, records = followed_measure(cohort, settings.groups)
    from cogfuse.fusion.stability import elbow, stability

    log.info("Grouping %d people by their course of %s.", len(records), variable.name)
    groups = TrajectoryGroups.of_records(records, variable, settings.groups, settings.seed)
    require_all_groups(groups, f"the people of {cohort.name}")
    repeated = stability(groups, records, settings.resamples, settings.resample_share, settings.seed)
    people = _people(cohort, groups, records).assign(agreement=repeated.agreement)
    summary = _summary(groups, people).assign(overlap=repeated.overlaps)
    cautions = _cautions(summary)
    for caution in cautions:
        log.warning("%s", caution)
    if out:
        facts = {
            "cautions": cautions,
            "elbow": elbow(groups, records, settings.most_groups, settings.seed).to_dict(),
            "adjusted_rand_indices": repeated.rand_indices,
            "resample_share": settings.resample_share,
        }
        with result_folder(out, overwrite) as workspace:
            # First, since what is written afterwards names people, and is no part of the model.
            manifest = Centres.of(groups, cohort, settings.seed).write(workspace.folder).manifest
            facts |= {"centres": manifest.digest[:12], "seed": settings.seed, "simulated": cohort.simulated}
            _write(cohort, groups, records, people, summary, facts, workspace.folder)
    return people


def _assign(
    source: CohortSource, centres: Centres, out: Path | None, allow_simulated: bool, overwrite: bool
) -> pd.DataFrame:
    groups, manifest = centres.groups, centres.manifest
    name = groups.variable.name
    schema = Schema(variables={name: groups.variable}, measures=[], classes={})
    cohort = read_cohort(source, schema.declared)
    refuse_simulated(manifest.simulated and not allow_simulated, cohort)
    if not (records := records_of(cohort, name)):
        raise InputError(f"The centres are courses of {name}, and nobody in {cohort.name} has two values.")
    compare_with_training(schema, cohort)  # refuses the measure in another unit
    people = _people(cohort, groups, records)
    if out:
        facts = {
            "cautions": [],
            "centres": manifest.digest[:12],
            "seed": manifest.settings["seed"],
            "centres_from": manifest.trained_on["name"],
            "simulated": cohort.simulated or manifest.simulated,
        }
        with result_folder(out, overwrite) as workspace:
            _write(cohort, groups, records, people, _summary(groups, people), facts, workspace.folder)
    return people


def _people(cohort: Cohort, groups: TrajectoryGroups, records: Records) -> pd.DataFrame:
    if left_out := len(cohort.people) - len(records):
        log.warning("Left out %d with fewer than two values of %s.", left_out, groups.variable.name)
    distances = groups.distances(records)
    return pd.DataFrame(
        {
            "subject": list(records),
            "group": [groups.names[rank] for rank in distances.argmin(axis=1)],
            "rank": distances.argmin(axis=1),
            "slope_a_year": yearly_slopes(records).to_numpy(),
            "first_value": [values[0] for _, values in records.values()],
            "visits": [len(values) for _, values in records.values()],
            "follow_up_months": [months[-1] for months, _ in records.values()],
            "distance": distances.min(axis=1),
        }
    )


def _summary(groups: TrajectoryGroups, people: pd.DataFrame) -> pd.DataFrame:
    """Medians, by group. A small group is only counted, since its medians are close to one person's values."""
    members = people.groupby("group")
    summary = members[["slope_a_year", "first_value", "visits", "follow_up_months"]].median().reindex(groups.names)
    slopes, sizes = members["slope_a_year"], members.size().reindex(groups.names, fill_value=0)
    summary = summary.assign(slope_lower_quartile=slopes.quantile(0.25), slope_upper_quartile=slopes.quantile(0.75))
    summary = summary.where(sizes >= FEWEST_SUMMARISED, axis=0)
    summary.insert(0, "people", sizes)
    return summary


def _cautions(summary: pd.DataFrame) -> list[str]:
    faults = {
        f"have fewer than {FEWEST_SUMMARISED} people": summary["people"] < FEWEST_SUMMARISED,
        "change much under resampling": summary["overlap"] < STABLE_OVERLAP,
    }
    return [
        f"These groups {fault}: {', '.join(summary.index[has])}. Try a lower groups.count."
        for fault, has in faults.items()
        if has.any()
    ]


def _write(
    cohort: Cohort,
    groups: TrajectoryGroups,
    records: Records,
    people: pd.DataFrame,
    summary: pd.DataFrame,
    facts: dict[str, Any],
    folder: Path,
) -> None:
    from cogfuse.report.groups.trajectories import write_trajectories_page

    metrics = {
        "cohort": cohort.name,
        "cohort_digest": cohort.digest[:12],
        "measure": groups.variable.name,
        "people": len(people),
        "left_out": len(cohort.people) - len(people),
        "groups": {name: row.dropna().to_dict() for name, row in summary.iterrows()},
        **facts,
    }
    write_table(people, folder / "groups.csv")
    write_json(metrics, folder / "metrics.json")
    write_trajectories_page(metrics, groups, records, people, folder / "report.html")
