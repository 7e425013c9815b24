"""The forecasters by name, and their way to and from a model folder."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from inspect import getfile
from pathlib import Path
from typing import Any

from cogfuse.core.cohort import Cohort
from cogfuse.core.errors import InputError
from cogfuse.core.forecaster import Forecaster, ForecasterSettings
from cogfuse.core.manifest import Manifest, read_roster, write_manifest
from cogfuse.core.outputs import digest_of
from cogfuse.core.roster import Roster, people_of
from cogfuse.core.schema import Schema
from cogfuse.core.settings import validated

DEFAULT_MODEL = "profuse-tta"
# Named by path so that a model's libraries load only when it is used. Its recipe is configs/models/NAME.yaml.
BUILT_IN = {
    "carry-forward": "cogfuse.core.carry_forward:CarryForward",
    "mixed": "cogfuse.tabular.mixed:Mixed",
    "l2c-xgb": "cogfuse.tabular.l2c.xgb:L2CXGB",
    "l2c-fnn": "cogfuse.tabular.l2c.fnn:L2CFNN",
    "l2c-mice": "cogfuse.tabular.l2c.mice:L2CMICE",
    "l2c-pfn": "cogfuse.tabular.l2c.pfn:L2CPFN",
    "minimal-rnn": "cogfuse.tabular.minimal_rnn.forecaster:MinimalRNN",
    "ad-map": "cogfuse.tabular.ad_map.forecaster:ADMap",
    "profuse": "cogfuse.tabular.profuse.forecaster:ProFuse",
    "profuse-tta": "cogfuse.tabular.profuse.adapted:ProFuseTTA",
    "fusion": "cogfuse.fusion.forecaster:Fusion",
}
SCAN_MODELS = frozenset({"fusion"})
# Another installed package adds a model under this entry-point group, with NAME.yaml beside its module.
PLUGIN_GROUP = "cogfuse.forecasters"


def _entry_points() -> dict[str, EntryPoint]:
    built_in = {name: EntryPoint(name, path, PLUGIN_GROUP) for name, path in BUILT_IN.items()}
    return built_in | {entry.name: entry for entry in entry_points(group=PLUGIN_GROUP) if entry.name not in built_in}


def model_names() -> list[str]:
    return list(_entry_points())


def model_class(name: str) -> type[Forecaster[Any]]:
    entries = _entry_points()
    if name not in entries:
        raise InputError(f"There is no forecaster '{name}'. Choose one of: {', '.join(entries)}.")
    kind: type[Forecaster[Any]] = entries[name].load()
    return kind


def recipe_of(name: str) -> str | Path:
    return f"models/{name}" if name in BUILT_IN else Path(getfile(model_class(name))).with_name(f"{name}.yaml")


@dataclass(frozen=True)
class TrainedModel:
    """A forecaster with its manifest and who it has seen. An exported model has no roster."""

    forecaster: Forecaster[Any]
    manifest: Manifest
    roster: Roster | None

    def write(self, folder: Path) -> None:
        self.forecaster.write(folder)
        write_manifest(folder, self.manifest, self.roster)


def checked_settings(name: str, settings: dict[str, Any]) -> ForecasterSettings:
    return validated(model_class(name).settings_type, settings, f"Settings of {name}")


def new_forecaster(name: str, settings: dict[str, Any], cohort: Cohort) -> Forecaster[Any]:
    """An unfitted model for `cohort`, or an input error if the settings or the targets do not suit."""
    checked = checked_settings(name, settings)
    return model_class(name)(checked, Schema.learn(cohort, checked.targets))


def fit_model(name: str, forecaster: Forecaster[Any], cohort: Cohort, checkpoints: Path | None = None) -> TrainedModel:
    settings = forecaster.settings.model_dump(mode="json")
    forecaster.fit(cohort, checkpoints and checkpoints / digest_of(name, settings, cohort.digest)[:16])
    manifest = Manifest(
        model=name,
        settings=settings,
        simulated=cohort.simulated or forecaster.also_simulated,
        trained_on={
            "name": cohort.name,
            "digest": cohort.digest,
            "people": len(cohort.people),
            "visits": len(cohort.visits),
        },
        features=forecaster.schema,
    )
    return TrainedModel(forecaster, manifest, Roster.of(people_of(cohort).values()) | forecaster.also_seen)


def schema_of(manifest: Manifest, folder: Path) -> Schema:
    if manifest.features is None:
        raise InputError(f"{folder} holds a {manifest.model}, not a forecaster. Give a folder from `cogfuse train`.")
    return manifest.features


def load_model(folder: Path, manifest: Manifest) -> TrainedModel:
    kind = model_class(manifest.model)
    settings = validated(kind.settings_type, manifest.settings, f"{folder} is damaged")
    forecaster = kind(settings, schema_of(manifest, folder))
    forecaster.read(folder)
    return TrainedModel(forecaster, manifest, read_roster(folder))
