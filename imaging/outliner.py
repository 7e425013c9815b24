"""The view of a brain through the segmenter's whole-brain network.

An encoder holds its own copy of that network, so the weights of a later segmenter cannot change its results.
"""

import hashlib
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch import nn

from cogfuse.core.outputs import digest_of, whole_file
from cogfuse.imaging.layers import channels_last
from cogfuse.imaging.segmentation.network import build_network, network_input
from cogfuse.imaging.segmentation.settings import NetworkSettings
from cogfuse.imaging.settings import EncoderSettings
from cogfuse.imaging.synthesis.tissues import CORTEX
from cogfuse.imaging.view import BLUR_REACH, View
from cogfuse.preprocess.scans.cache import PreparedScan
from cogfuse.preprocess.scans.contrast import GREY_OVER_WHITE, WHITE_MATTER
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.preprocess.scans.separable import block_sums, smoothed

GREY = 0.62  # over white matter's intensity, as the network is shown it
PAST_MIDLINE = 8  # voxels of context
# From dark to bright. The fluid round the brain is in no map, since stripping the skull removes some of it.
MAPS = (
    ("ventricles",),
    (*CORTEX, "cerebellar_cortex"),
    ("hippocampus", "amygdala", "thalamus", "caudate", "putamen", "pallidum"),
    ("white", "cerebellar_white", "brainstem", "diencephalon"),
)


class Outliner(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        self.settings, self.network = settings, build_network(settings)

    @torch.no_grad()
    def forward(self, brain: torch.Tensor) -> torch.Tensor:
        """From a prepared brain at the network's voxel size to (structure, right, forward, up)."""
        mm, half = self.settings.voxel_mm, len(brain) // 2
        image = (brain.numpy() / WHITE_MATTER) ** (math.log(GREY) / math.log(GREY_OVER_WHITE))
        _, *centre = Grid(mm, image.shape).centre
        grid = Grid(mm, (half + PAST_MIDLINE, *image.shape[1:]), ((PAST_MIDLINE - half) * mm / 2, *centre))
        sides = []
        for step in (1, -1):
            shown = network_input(image[::step][: grid.shape[0]], grid, self.settings)[None]
            sides.append(self.network.eval()(channels_last(shown))[0, :-1, :half].float().softmax(0))
        return torch.cat([sides[0], sides[1].flip(1)], 1)


class SegmentedView(View):
    """Segmenting takes a second, so its maps are cached beside the prepared brain, and training starts from them."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        del self.inside
        self.outliner = Outliner(NetworkSettings.model_validate(settings.segmenter))

    @property
    def stored_mm(self) -> float:
        return self.settings.input_mm

    def stored(self, scan: PreparedScan) -> np.ndarray:
        file = scan.entry.with_stem(digest_of(scan.entry.stem, self._key))
        try:
            return load_file(file)["maps"]
        except (OSError, SafetensorError):
            maps = self.outlined(scan.voxels())
        with whole_file(file) as temporary:
            temporary.write_bytes(save({"maps": maps}))
        return maps

    def outlined(self, voxels: np.ndarray) -> np.ndarray:
        """On the CPU, so that cached maps do not depend on the device."""
        own, settings = self.outliner.settings, self.settings
        shares = self.outliner.cpu()(_pooled(torch.from_numpy(voxels), own.voxel_mm / settings.preparation.voxel_mm))
        maps = torch.stack([shares[[*map(own.structures.index, names)]].sum(0) for names in MAPS])
        return _pooled(maps, settings.input_mm / own.voxel_mm).half().contiguous().numpy()

    def for_many(self) -> Callable[[torch.Tensor], torch.Tensor]:
        return lambda maps: smoothed(maps, self.settings.smoothing_mm / self.settings.input_mm, BLUR_REACH)

    @cached_property
    def _key(self) -> str:
        weights = b"".join(values.cpu().float().numpy().tobytes() for values in self.outliner.state_dict().values())
        return digest_of(hashlib.sha256(weights).hexdigest(), self.settings.segmenter, self.settings.pooling)


def view_of(settings: EncoderSettings) -> View:
    """To read weights into."""
    return SegmentedView(settings) if settings.segmented else View(settings)


def _pooled(volume: torch.Tensor, side: float) -> torch.Tensor:
    return block_sums(volume, int(side)) / side**3
