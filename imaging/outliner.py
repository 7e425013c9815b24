"""The view of a head through the segmenter's whole-brain network.

An encoder holds its own copy of that network, so the weights of a later segmenter cannot change its results.
"""

import hashlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch

from cogfuse.core.outputs import digest_of
from cogfuse.imaging.segmentation.network import both_sides, build_network
from cogfuse.imaging.segmentation.outlines import part_of
from cogfuse.imaging.segmentation.settings import GREY, NetworkSettings
from cogfuse.imaging.settings import MAPS, EncoderSettings
from cogfuse.imaging.view import BLUR_REACH, View
from cogfuse.preprocess.scans.separable import block_sums, smoothed
from cogfuse.preprocess.scans.settings import GREY_OVER_WHITE, WHITE_MATTER

if TYPE_CHECKING:
    from cogfuse.preprocess.scans.cache import PreparedScan

SHADES = {"fluid": 0.15, "ventricles": 0.15, "cortex": 0.5, "medial_temporal": 0.5, "deep_grey": 0.6, "lesion": 0.6}


class SegmentedView(View):
    """Segmenting takes a second, so its maps are cached beside the prepared brain, and training starts from them."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        del self.inside
        self.segmenter = NetworkSettings.model_validate(settings.segmenter)
        self.network = build_network(self.segmenter)

    @property
    def stored_mm(self) -> float:
        return self.settings.input_mm

    def stored(self, scan: "PreparedScan") -> np.ndarray:
        """Made on the CPU, so that cached maps do not depend on the device."""
        power = math.log(GREY) / math.log(GREY_OVER_WHITE)
        return scan.derived(self._key, lambda: self.outlined(torch.from_numpy(scan.head()) ** power).numpy())

    @torch.no_grad()
    def outlined(self, head: torch.Tensor) -> torch.Tensor:
        """From a levelled head on the network's grid to MAPS on the encoder's."""
        own, side = self.segmenter, int(self.settings.input_mm / self.segmenter.voxel_mm)
        shares = both_sides(self.network.to(head.device).eval(), head, own)
        shares = shares[:, *part_of(own.both_sides, self.settings.preparation.grid)]
        maps = torch.stack([shares[[*map(own.structures.index, names)]].sum(0) for names in MAPS.values()])
        return (block_sums(maps, side) / side**3).half().contiguous()

    def for_many(self) -> Callable[[torch.Tensor], torch.Tensor]:
        return lambda maps: smoothed(maps, self.settings.smoothing_mm / self.settings.input_mm, BLUR_REACH)

    def picture(self, seen: torch.Tensor) -> torch.Tensor:
        return torch.tensordot(seen.new_tensor([[SHADES.get(name, WHITE_MATTER) for name in MAPS]]), seen, 1)

    @cached_property
    def _key(self) -> str:
        weights = b"".join(values.cpu().float().numpy().tobytes() for values in self.network.state_dict().values())
        return digest_of(hashlib.sha256(weights).hexdigest(), self.settings.segmenter, self.settings.pooling)
