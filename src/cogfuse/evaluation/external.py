"""One model's scores on one cohort, beside carry-forward's."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cogfuse.core.carry_forward import CarryForward
from cogfuse.core.cohort import Cohort
from cogfuse.core.forecaster import Forecaster
from cogfuse.evaluation.protocol import Split, forecast_beside_truth
from cogfuse.evaluation.scores import scores
from cogfuse.evaluation.shift import Comparison


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    comparison: Comparison
    rows: pd.DataFrame
    carried_rows: pd.DataFrame

    @classmethod
    def of(cls, forecaster: Forecaster[Any], cohort: Cohort, split: Split, comparison: Comparison) -> "Evaluation":
        carry_forward = CarryForward(forecaster.settings, forecaster.schema)
        return cls(cohort, comparison, *(forecast_beside_truth(model, split) for model in (forecaster, carry_forward)))

    def summary(self) -> dict[str, Any]:
        return {
            "simulated": self.cohort.simulated,
            "people": self.rows["subject"].nunique(),
            "visits": len(self.rows),
            "scores": scores(self.rows),
            "carry_forward": scores(self.carried_rows),
            "remarks": self.comparison.remarks,
        }
