"""Tiny TabPFN checkpoints with random weights. They run the real code, and say nothing of accuracy."""

import dataclasses
from pathlib import Path

import torch
from tabpfn.architectures import tabpfn_v2
from tabpfn.model_loading import FullSupportBarDistribution

from cogfuse.training.weights import seeded

BUCKETS = 50


def overrides(folder: Path) -> dict:
    """Write both checkpoints into `folder`, and return the settings that point to them."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = {}
    for kind, classes, buckets in (("classifier", 10, 0), ("regressor", 0, BUCKETS)):
        config = tabpfn_v2.TabPFNV2Config(max_num_classes=classes, num_buckets=buckets, emsize=16, nlayers=1, nhead=2)
        with seeded(0):
            weights = tabpfn_v2.get_architecture(config).state_dict()
            for value in weights.values():
                if value.is_floating_point() and not value.any():  # layers that start at zero would hide the inputs
                    value.normal_(std=0.5)
        if buckets:
            bars = FullSupportBarDistribution(torch.linspace(-4, 4, buckets + 1))
            weights.update({f"criterion.{name}": value for name, value in bars.state_dict().items()})
        path = folder / f"{kind}.ckpt"
        torch.save(
            {"state_dict": weights, "config": dataclasses.asdict(config), "architecture_name": "tabpfn_v2"}, path
        )
        settings[f"{kind}_weights"] = str(path)
    return settings
