"""Hides inputs at random in training, so that the network copes with a site that never collected them."""

import numpy as np
import pandas as pd

from cogfuse.core.features import STATIC
from cogfuse.core.schema import Schema, Variable
from cogfuse.tabular.profuse.histories import scalar_names
from cogfuse.tabular.profuse.settings import MaskingSettings

VALIDATION_RATIOS = (0.1, 0.4)
ONE_PROCEDURE = ("mri", "csf")
ONE_TEST = ("adas", "ravlt")


def collected_with(variable: Variable) -> str:
    """A name shared by the features that come from one scan, one sample or one test."""
    if variable.modality in ONE_PROCEDURE:
        return f"modality {variable.modality}"
    return next((f"test {test}" for test in ONE_TEST if variable.name.startswith(test)), variable.name)


class Masker:
    def __init__(self, schema: Schema, settings: MaskingSettings, validating: bool = False) -> None:
        variables = [schema.variables[name] for name in schema.series + scalar_names(schema)]
        modalities = [variable.name if variable.modality == STATIC else variable.modality for variable in variables]
        self.groups, self.modalities = (
            pd.factorize(pd.Series([*names, "extra tokens"]))[0]
            for names in (map(collected_with, variables), modalities)
        )
        spread = settings.ratio * settings.vary_ratio
        self.ratios = VALIDATION_RATIOS if validating else (settings.ratio - spread, settings.ratio + spread)
        self.whole_modality = settings.whole_modality

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The `hidden` argument of `Histories.batch`."""
        shape = (count, len(self.groups))
        by_group = rng.random(shape)[:, self.groups] < rng.uniform(*self.ratios, (count, 1))
        return by_group | (rng.random(shape)[:, self.modalities] < self.whole_modality)
