"""`survival` and `risk`."""

from cogfuse.workflows.survival.fitting import survival
from cogfuse.workflows.survival.risks import risk
from cogfuse.workflows.survival.saved import SurvivalModel

__all__ = ["SurvivalModel", "risk", "survival"]
