"""`simulate`, and the cohort that commands use when they are given no data."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.cohorts.files import read_cohort, write_cohort
from cogfuse.core.errors import InputError
from cogfuse.core.outputs import result_folder
from cogfuse.core.settings import Config, Overrides, load_settings, resolve_settings, validated, with_overrides
from cogfuse.preprocess.layouts import check_layout, write_layout
from cogfuse.preprocess.simulation.cohort import SimulationSettings, simulate_cohort


def simulate(
    out: str | Path | None = None,
    *,
    people: int | None = None,
    seed: int | None = None,
    external: bool = False,
    scans: bool = False,
    layout: str | None = None,
    config: Config = None,
    overrides: Overrides = (),
    overwrite: bool = False,
) -> Cohort:
    """Simulate a cohort, to try things on.

    Parameters
    ----------
    out : path, optional
        The folder to write it in.
    people : int, optional
        How many people.
    seed : int, optional
        The seed of all its random draws.
    external : bool, default False
        Simulate another site, with other people and fewer features.
    scans : bool, default False
        Also write simulated T1 scans. This needs `out`.
    layout : str, optional
        Write a study's download, such as "adni", or a "clinic" sheet, in place of a cohort folder. Its scans are then
        found by importing it, and not in the cohort that is returned.
    config : str or path, optional
        A section of the recipe, such as "paper", or a YAML file of settings.
    overrides : dict or list of str, optional
        Single settings, as `{"seed": 1}` or `["seed=1"]`.
    overwrite : bool, default False
        Replace an earlier result at `out`.

    Returns
    -------
    Cohort
        It is marked as simulated, and so is any model trained on it.

    Examples
    --------
    >>> len(cogfuse.simulate(people=20, seed=1).people)
    20
    """
    given = {"people": people, "seed": seed, "external": external or None}
    values = resolve_settings("simulation", config, overrides)
    values = with_overrides(values, {key: value for key, value in given.items() if value is not None})
    settings = validated(SimulationSettings, values, "Settings")
    if scans and out is None:
        raise InputError("Simulated scans are written into a folder: give --out.")
    if layout:
        check_layout(layout, scans)
    if out is None:
        return simulate_cohort(settings)
    with result_folder(Path(out), overwrite) as workspace:
        if layout:
            with TemporaryDirectory() as scratch:
                cohort = simulate_cohort(settings, Path(scratch) if scans else None)
                write_layout(cohort, layout, workspace.folder)
            return replace(cohort, visits=cohort.visits.drop(columns="scan", errors="ignore"))
        cohort = simulate_cohort(settings, workspace.folder / "scans" if scans else None)
        write_cohort(cohort, workspace.folder)
    return read_cohort(out) if scans else cohort


def demo_cohort() -> Cohort:
    """Its scans always get the same paths, by which a stopped run finds its checkpoints."""
    from cogfuse.preprocess.scans.cache import cache_folder

    folder = cache_folder().with_name(f"demo-{version('cogfuse')}").resolve()
    return simulate_cohort(load_settings(SimulationSettings, "simulation", "demo"), folder)
