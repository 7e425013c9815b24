"""`trajectories` and `probe`."""

from cogfuse.workflows.groups.grouping import trajectories
from cogfuse.workflows.groups.probing import probe

__all__ = ["probe", "trajectories"]
