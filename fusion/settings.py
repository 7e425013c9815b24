"""The settings of the models `fusion` and `ensemble`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from cogfuse.core.models.forecaster import ForecasterSettings
from cogfuse.fusion.groups import GroupSettings
from cogfuse.imaging.settings import EncoderSettings
from cogfuse.tabular.l2c.settings import FNNSettings, XGBSettings
from cogfuse.tabular.profuse.settings import AdaptedSettings
from cogfuse.tabular.settings import MixedSettings, PairSettings

Member = Literal["network", "trees", "dense", "mixed", "line", "carried"]


class FusionSettings(AdaptedSettings):
    scan_components: NonNegativeInt
    component_scale: NonNegativeFloat
    group_weight: NonNegativeFloat
    groups: GroupSettings
    pretraining: EncoderSettings
    scan_columns: PositiveInt | None = None

    scans = "required"

    @property
    def encoder_settings(self) -> EncoderSettings:
        return self.pretraining


class EnsembleSettings(ForecasterSettings):
    even_weights_prior: NonNegativeFloat
    network: FusionSettings
    trees: XGBSettings
    dense: FNNSettings
    mixed: MixedSettings
    line: PairSettings | None = None
    carried: ForecasterSettings | None = None
    small_cohort: NonNegativeInt = 0
    share_readings: bool = False
    members: tuple[Member, ...] = Field(("network", "trees", "dense", "mixed"), min_length=1)

    scans = "optional"

    @property
    def encoder_settings(self) -> EncoderSettings:
        return self.network.pretraining

    @field_validator("members")
    @classmethod
    def _once_each(cls, members: tuple[Member, ...]) -> tuple[Member, ...]:
        return tuple(dict.fromkeys(members))
