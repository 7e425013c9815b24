"""The settings of augmentation: how often each effect is applied, and how strongly."""

from typing import Annotated

from pydantic import Field, PositiveInt

from cogfuse.core.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Millimetres = Annotated[float, Field(gt=0, le=20)]
ANATOMY = ("mirror", "pose", "elastic")  # the other effects are a scanner's artifacts


class Chances(Settings):
    """In the order in which the effects are applied."""

    mirror: Share
    pose: Share
    elastic: Share
    contrast: Share
    bias_field: Share
    blur: Share
    ringing: Share
    ghosting: Share
    speckle: Share
    noise: Share


class AugmentationSettings(Settings):
    chances: Chances
    rotation_degrees: float = Field(ge=0, le=45)
    shift_mm: float = Field(ge=0, le=20)
    elastic_mm: Millimetres
    contrast: Share
    bias_field: Share
    blur_mm: Millimetres
    ringing_lines: tuple[PositiveInt, PositiveInt]
    ghosting: tuple[Share, Share]
    noise: Share
