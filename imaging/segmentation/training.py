"""Trains the segmenter's networks on patches of synthetic heads, each of which is drawn once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from monai.losses import DiceLoss
from torch.nn import functional as F

from cogfuse.core.errors import InputError
from cogfuse.core.models.manifest import Manifest, write_manifest
from cogfuse.core.outputs import Workspace, digest_of, file_digest, write_json
from cogfuse.imaging.segmentation.network import build_network, channels_last, network_input
from cogfuse.imaging.segmentation.saved import MODEL_NAME
from cogfuse.imaging.segmentation.settings import NetworkSettings, SegmenterSettings
from cogfuse.imaging.synthesis.anatomy import Anatomy, label_map_files, load_anatomies
from cogfuse.imaging.synthesis.atlas import ATLAS_FILES
from cogfuse.imaging.synthesis.disease import Disease
from cogfuse.imaging.synthesis.heads import Head, Shape
from cogfuse.imaging.synthesis.scanner import Scanner
from cogfuse.imaging.synthesis.tissues import OUTSIDE, PARCELS, within
from cogfuse.preprocess.scans.grid import Grid
from cogfuse.training.loop import fit
from cogfuse.training.task import Batch, Task
from cogfuse.training.weights import seeded, write_weights

VALIDATION_PATCHES = 18
NORM_BATCHES = 100
ANYWHERE = 0.12  # the share of patches that are not placed on a structure
SCATTER = 0.2  # of a patch's centre round its structure, in patches
SMALLEST_HIPPOCAMPUS = 0.5  # of the other side's; less is taken for a fault in the label map
DICE_SMOOTHING = 20  # voxels
SIDE_WEIGHT = 0.5


class Patches:
    def __init__(self, anatomies: Sequence[Anatomy], settings: NetworkSettings, count: int) -> None:
        self.settings, self.count = settings, count
        self.hemispheres = [(anatomy, mirrored) for anatomy in anatomies for mirrored in _sound_sides(anatomy)]
        sought = [settings.outlines] if settings.outlines else [settings.structures[1:]] * 3 + [PARCELS, [OUTSIDE]]
        self.sought = [within(*structures) for structures in sought]

    def __len__(self) -> int:
        return self.count

    def batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        patches = [self._patch(rng) for _ in indices]
        return {name: torch.stack([patch[name] for patch in patches]) for name in patches[0]}

    def _patch(self, rng: np.random.Generator) -> Batch:
        anatomy, mirrored = self.hemispheres[rng.integers(len(self.hemispheres))]
        grid = self._grid(anatomy, rng)
        head = Head.of(anatomy, grid, Disease.draw(rng), replace(Shape.draw(rng), mirrored=mirrored))
        return {
            "input": network_input(Scanner.draw(rng).scan(head), grid, self.settings),
            "shares": torch.from_numpy(head.shares(self.settings.structures)),
            "left": torch.from_numpy(head.left.mean(0, np.float32)),
        }

    def _grid(self, anatomy: Anatomy, rng: np.random.Generator) -> Grid:
        places, tissues = anatomy.landmarks
        low, high = np.transpose(self.settings.box)
        sides = np.multiply(self.settings.patch, self.settings.voxel_mm)
        found = np.flatnonzero(self.sought[rng.integers(len(self.sought))].take(tissues))
        centre = np.asarray(rng.uniform(low, high))
        if len(found) and rng.random() > ANYWHERE:
            x, y, z = places[rng.choice(found)]
            centre = rng.normal((-abs(x), y, z), SCATTER * sides)
        return Grid(self.settings.voxel_mm, self.settings.patch, tuple(centre.clip(low + sides / 2, high - sides / 2)))


def _sound_sides(anatomy: Anatomy) -> list[bool]:
    """For each hemisphere worth learning from, whether it must be mirrored to be a left one."""
    places, tissues = anatomy.landmarks
    sizes = np.bincount(places[within("hippocampus")[tissues], 0] > 0, minlength=2)
    return [bool(side) for side in np.flatnonzero(sizes >= SMALLEST_HIPPOCAMPUS * sizes.max())]


class Outlining(Task):
    """Cross-entropy keeps probabilities true to partial volumes, and the logarithm of Dice finds small structures."""

    def __init__(self, module: torch.nn.Module, training: Patches, validation: Patches) -> None:
        super().__init__(module, training, validation)
        self.dice = DiceLoss(
            batch=True, soft_label=True, reduction="none", smooth_nr=DICE_SMOOTHING, smooth_dr=DICE_SMOOTHING
        )

    def measures(self, module: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        logits, shares = module(channels_last(batch["input"])).contiguous().float(), batch["shares"]
        structures, left = logits.split([shares.shape[1], 1], 1)
        logarithms = structures.log_softmax(1)
        entropy = -(shares * logarithms).sum(1).mean((1, 2, 3))
        dice = (1 - self.dice(logarithms.exp(), shares)).expand(len(shares), -1, -1, -1, -1).flatten(1)
        side = F.binary_cross_entropy_with_logits(left[:, 0], batch["left"], 1 - shares[:, 0], reduction="none")
        return {"loss": entropy - dice.log().mean(1) + SIDE_WEIGHT * side.mean((1, 2, 3)), "dice": dice.mean(1)}


def held_out(count: int, settings: SegmenterSettings) -> range:
    return range(1, count, settings.held_out_every)


def train_network(
    name: str, anatomies: Sequence[Anatomy], settings: SegmenterSettings, checkpoints: Path | None
) -> tuple[torch.nn.Module, list[dict[str, float]]]:
    """One of the networks, and each epoch's measures."""
    own, kept = settings.networks[name], held_out(len(anatomies), settings)
    count = math.ceil(own.steps / settings.training.epochs) * settings.training.batch_size
    training = Patches([anatomy for number, anatomy in enumerate(anatomies) if number not in kept], own, count)
    validation = Patches([anatomies[number] for number in kept], own, VALIDATION_PATCHES)
    with seeded(settings.seed):
        network = build_network(own)
    history = fit(Outlining(network, training, validation), settings.training, settings.seed, name, checkpoints)
    # Training leaves each norm with the statistics of its last few patches, and volumes would carry their luck.
    rng, samples = np.random.default_rng([settings.seed, 3]), np.arange(settings.training.batch_size)
    batches = (channels_last(training.batch(samples, rng)["input"]) for _ in range(min(own.steps, NORM_BATCHES)))
    torch.optim.swa_utils.update_bn(batches, network)
    return network, history


def train_segmenter(label_maps: Path, atlas: Path, settings: SegmenterSettings, workspace: Workspace) -> None:
    """Write every network, the manifest, and each epoch's measures on the label maps that were held out."""
    files = label_map_files(label_maps)
    if len(files) < 2:
        raise InputError(f"{label_maps} holds one label map. Give at least two, since one is kept for measuring.")
    anatomies, histories = load_anatomies(files, atlas), {}
    sources = digest_of(*map(file_digest, [*files, *(atlas / name for name in ATLAS_FILES)]))
    for name, own in settings.networks.items():
        checkpoints = workspace.checkpoints / digest_of(sources, settings.held_out_every, own.model_dump())[:16]
        network, histories[name] = train_network(name, anatomies, settings, checkpoints)
        (workspace.folder / name).mkdir()
        write_weights(network, workspace.folder / name)
    kept = [files[number].name for number in held_out(len(files), settings)]
    manifest = Manifest(
        model=MODEL_NAME,
        settings=settings.model_dump(mode="json"),
        simulated=False,  # the mark is for models that must not meet real people
        trained_on={"label_maps": len(files) - len(kept), "held_out": kept, "digest": sources},
    )
    write_manifest(workspace.folder, manifest, None)
    write_json(histories, workspace.folder / "metrics.json")
