"""What the network sees of a prepared brain: its intensities, or smooth maps of its tissues."""

import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional as F

from cogfuse.imaging.settings import TISSUE_LEVELS, EncoderSettings
from cogfuse.preprocess.scans.contrast import WHITE_MATTER
from cogfuse.preprocess.scans.template import distance_from_brain

FADE_MM = 4  # across the edge of the template's brain


class View(nn.Module):
    """Nothing here is learned.

    A block's mean intensity cannot tell grey matter from a mix of white matter and fluid. So each voxel is first
    shared between its two nearest tissue levels. Anything far darker than the first, such as bone or the blank
    round a stripped brain, is in no map.
    """

    inside: torch.Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.settings = settings
        self.levels = WHITE_MATTER * torch.tensor(TISSUE_LEVELS)[:, None, None, None]
        self.register_buffer("inside", torch.ones(settings.preparation.shape, dtype=torch.float16))

    def fitted_to_template(self) -> "View":
        distance = torch.from_numpy(distance_from_brain(self.settings.preparation.grid))
        self.inside.copy_((0.5 - distance / FADE_MM).clamp(0, 1))
        return self

    def forward(self, brain: torch.Tensor) -> torch.Tensor:
        """From (1, right, forward, up) to (map, right, forward, up)."""
        settings = self.settings
        if settings.tissue_maps:
            distances = (brain.clamp(max=WHITE_MATTER) - self.levels).abs_().div_(self.levels[1] - self.levels[0])
            brain = distances.neg_().add_(1).clamp_(min=0).mul_(self.inside.float())
        sigma = settings.smoothing_mm / settings.input_mm
        pooled = F.avg_pool3d(brain, settings.pooling).numpy()
        return torch.from_numpy(ndimage.gaussian_filter(pooled, sigma, truncate=2.5, axes=(1, 2, 3)))

    def picture(self, seen: torch.Tensor) -> torch.Tensor:
        """Maps as one volume of intensities again."""
        return (seen * self.levels).sum(0, keepdim=True) if self.settings.tissue_maps else seen
