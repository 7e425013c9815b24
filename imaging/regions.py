"""How much of each tissue lies in each of 512 regions, less what tells one scanner from another."""

import itertools
import math
from typing import Self

import torch
from torch import nn
from torch.nn import functional as F

from cogfuse.imaging.settings import MAPS, REGIONS_SHAPE

A_SIDE = 256
SCANNER_AXES = 128
FEATURES = 2 * A_SIDE * len(MAPS)
# In the order of MAPS. Small structures would be drowned, ventricles vary hugely, and white matter is what is left.
TISSUE_WEIGHTS = (1, 0.6, 0.8, 2, 2.5, 0.4, 2.5)
TOLERANCE = 0.2  # a meaningless change of this size is damped to half its variance; real heads spread by about 6
TISSUE_MM = 300  # for dividing the brain: voxels that differ by a whole tissue count as this far apart
LEAST_TISSUE = 0.05
LEAST_KEPT = 0.01  # half precision cannot store less
WARP_DEGREE = 3


class Regions(nn.Module):
    """The regions are compact, follow the mean brain's tissues, and mirror each other.

    `damping` has one row for each way in which scanners or registrations differ. See `damped`.
    """

    labels: torch.Tensor
    damping: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("labels", torch.zeros(REGIONS_SHAPE, dtype=torch.int16))  # 0 is outside
        self.register_buffer("damping", torch.zeros(SCANNER_AXES, FEATURES))

    @classmethod
    def dividing(cls, mean_brain: torch.Tensor, voxel_mm: float, seed: int) -> Self:
        from sklearn.cluster import KMeans

        regions, half = cls(), REGIONS_SHAPE[0] // 2
        left = (mean_brain + mean_brain.flip(1))[:, :half] / 2
        inside = left.sum(0) > LEAST_TISSUE
        places = torch.cat([inside.nonzero() * voxel_mm, TISSUE_MM * left[:, inside].T], 1)
        labels = torch.zeros(inside.shape, dtype=torch.int16)
        found = KMeans(A_SIDE, n_init=1, random_state=seed).fit_predict(places.numpy())
        labels[inside] = torch.from_numpy(found).short() + 1
        regions.labels.copy_(torch.cat([labels, (labels + A_SIDE * inside).flip(0)]))
        return regions

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """From (scan, tissue, x, y, z) to (scan, side, feature). Distances are those of the regions' mean maps."""
        if maps.shape[2:] != REGIONS_SHAPE:
            maps = F.adaptive_avg_pool3d(maps, REGIONS_SHAPE)
        labels, voxels = self.labels.flatten().long(), maps.contiguous().flatten(2)
        sizes = labels.bincount(minlength=2 * A_SIDE + 1).clamp(min=1)
        sums = voxels.new_zeros(*voxels.shape[:2], len(sizes)).scatter_add(2, labels.expand_as(voxels), voxels)
        amounts = (sums / sizes.sqrt()).mT[:, 1:] * sums.new_tensor(TISSUE_WEIGHTS)
        return amounts.reshape(len(maps), 2, -1)

    def damp(self, changes: torch.Tensor) -> None:
        """Adds to what is damped. `changes` mean nothing, and are (change, feature) with squares that add up."""
        kept = (1 - self.damping.square().sum(1, keepdim=True)).clamp(min=LEAST_KEPT)
        known = F.normalize(self.damping) * TOLERANCE * (kept**-2 - 1).sqrt()
        self.damping.copy_(damping_of(torch.cat([known, changes.to(known.device)]), TOLERANCE**2))


def damping_of(changes: torch.Tensor, tolerance: float) -> torch.Tensor:
    """From changes that mean nothing, as (change, feature), whose squares add up to their variance.

    A direction in which that variance is `tolerance` keeps half of its own, and one with far more keeps almost none.
    """
    variances, mixes = (part.flip(-1)[..., :SCANNER_AXES] for part in torch.linalg.eigh((changes @ changes.T).double()))
    kept = (tolerance / (tolerance + variances.clamp(min=0))).sqrt()
    damping = (1 - kept).sqrt().float()[:, None] * F.normalize(mixes.T.float() @ changes)
    return F.pad(damping, (0, 0, 0, SCANNER_AXES - len(damping)))


def damped(features: torch.Tensor, damping: torch.Tensor) -> torch.Tensor:
    return features - features @ damping.T @ damping


def misfits(brain: torch.Tensor) -> torch.Tensor:
    """How maps change under each of the smooth warps by which two registrations differ, a voxel at the most."""
    along = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in brain.shape[1:]), indexing="ij")
    terms = itertools.chain(*(itertools.combinations_with_replacement(along, n) for n in range(WARP_DEGREE + 1)))
    slopes = torch.gradient(brain, dim=(1, 2, 3))
    return torch.stack([math.prod(term, start=slope) for term in terms for slope in slopes])
