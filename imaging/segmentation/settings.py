"""The settings of the recipe `segmenter`."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cogfuse.core.settings import Settings
from cogfuse.imaging.synthesis.tissues import STRUCTURES
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.training.settings import TrainingSettings

Span = tuple[int, int]
GREY = 0.62  # over white matter's intensity, as the networks are shown it


class NetworkSettings(Settings):
    voxel_mm: PositiveInt
    box: tuple[Span, Span, Span]
    structures: tuple[str, ...] = Field(min_length=2)  # the first stands for all that are not listed
    outlines: tuple[str, ...]
    filters: tuple[PositiveInt, ...] = Field(min_length=3)
    patch: tuple[PositiveInt, PositiveInt, PositiveInt]
    steps: PositiveInt

    @property
    def grid(self) -> Grid:
        shape = np.ptp(self.box, axis=1) // self.voxel_mm
        return Grid(self.voxel_mm, tuple(shape.tolist()), tuple(np.mean(self.box, axis=1).tolist()))

    @property
    def both_sides(self) -> Grid:
        """The box and its mirror image."""
        _, *shape = self.grid.shape
        return Grid(self.voxel_mm, (-2 * self.box[0][0] // self.voxel_mm, *shape), (0.0, *self.grid.centre[1:]))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not set(self.outlines) <= set(self.structures) <= set(STRUCTURES):
            raise ValueError(f"outlines must be among structures, and those among {', '.join(STRUCTURES)}")
        step = 2 ** (len(self.filters) - 1)
        if any(side % step for side in (*self.patch, *self.grid.shape)) or np.any(
            np.greater(self.patch, self.grid.shape)
        ):
            raise ValueError(f"patch must fit in box, and their sides must be multiples of {step} voxels")
        return self


class SegmenterSettings(Settings):
    seed: NonNegativeInt
    held_out_every: int = Field(ge=2)
    training: TrainingSettings
    networks: dict[str, NetworkSettings]

    @property
    def field(self) -> Grid:
        """All that the networks see, at 1 mm."""
        grid = self.networks["brain"].both_sides
        return Grid(1, tuple(int(side * grid.voxel_mm) for side in grid.shape), grid.centre)
