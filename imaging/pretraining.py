"""Pretrains the encoder by reconstruction, without labels, and measures it on people it has not learned from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.metrics import SSIMMetric

from cogfuse.core.cohort import Cohort
from cogfuse.core.outputs import digest_of
from cogfuse.core.progress import log
from cogfuse.core.splits import shuffled
from cogfuse.imaging.encoder import Embedder, Encoder, network_input, tokens_of
from cogfuse.imaging.projection import Projection
from cogfuse.imaging.records import PREPARATION_KEY, PretrainingRecord
from cogfuse.imaging.settings import SSIM_WINDOW, EncoderSettings
from cogfuse.imaging.vit_v_net import Tokenizer, ViTVNet
from cogfuse.preprocess.scans.augmentation import Augmentation
from cogfuse.preprocess.scans.cache import PreparedScan, prepare_scans
from cogfuse.preprocess.scans.finding import check_enough_people, likely_people, roster_of
from cogfuse.preprocess.scans.headers import readable_scans
from cogfuse.preprocess.scans.images import is_simulated
from cogfuse.preprocess.scans.preparation import METHOD_VERSION
from cogfuse.training.devices import inference_device
from cogfuse.training.loop import fit
from cogfuse.training.task import Batch, Task
from cogfuse.training.weights import seeded

MAX_PCA_SCANS = 600  # so that memory does not grow with the cohort


class Brains:
    """Samples that are read from the cache batch by batch."""

    def __init__(self, scans: Sequence[PreparedScan], pooling: int, augmentation: Augmentation | None = None) -> None:
        self.scans, self.pooling, self.augmentation = scans, pooling, augmentation

    def __len__(self) -> int:
        return len(self.scans)

    def brain(self, index: int) -> torch.Tensor:
        return network_input(self.scans[index], self.pooling)

    def batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        pairs = [self.augmentation(b, rng) if self.augmentation else (b, b) for b in map(self.brain, indices)]
        shown, target = map(torch.stack, zip(*pairs, strict=True))
        return {"shown": shown, "target": target}


class Reconstruction(Task):
    def __init__(self, network: ViTVNet, training: Brains, validation: Brains) -> None:
        super().__init__(network, training, validation)
        self.variance = float(network.tokenizer.spread) ** 2

    def measures(self, module: torch.nn.Module, batch: Batch) -> dict[str, torch.Tensor]:
        error = (module(batch["shown"]) - batch["target"]).square().flatten(1).mean(1)
        return {"loss": error / self.variance, "mse": error}


def pretrain(cohort: Cohort, settings: EncoderSettings, checkpoints: Path | None) -> Encoder:
    """An encoder of `cohort.scans`, less those that fail quality control. No other column plays a part."""
    given = readable_scans(cohort.scans, skip_bad=False)
    check_enough_people(cohort, given)
    scans = given.assign(prepared=prepare_scans(given["scan"], settings.preparation))
    scans = scans[[scan.quality.passed for scan in scans["prepared"]]]
    if failed := len(given) - len(scans):
        log.warning("Pretraining leaves out the %d scans that fail quality control.", failed)
        check_enough_people(cohort, scans, "scans that pass quality control")
    scans = scans.assign(person=likely_people(cohort, scans), key=[scan.entry.stem for scan in scans["prepared"]])
    scans = scans.drop_duplicates("key").sort_values(["person", "key"], ignore_index=True)
    people = shuffled(scans["person"], settings.seed)
    scans["held"] = scans["person"].isin(people[: max(1, int(settings.held_out * len(people)))])
    digest = digest_of(scans["key"].tolist(), scans["held"].tolist())

    augmentation = Augmentation(settings.augmentation, settings.preparation.voxel_mm * settings.pooling)
    training = Brains(list(scans["prepared"][~scans["held"]]), settings.pooling, augmentation)
    held_out = Brains(list(scans["prepared"][scans["held"]]), settings.pooling)
    with seeded(settings.seed):
        network = ViTVNet(settings.network, settings.input_shape)
    if settings.network.centred:
        _centre(network.tokenizer, training)
    checkpoints = checkpoints and checkpoints / digest_of(digest, settings.model_dump())[:16]
    history = fit(Reconstruction(network, training, held_out), settings.training, settings.seed, "ViT", checkpoints)

    projection = _principal_axes(network.tokenizer, Brains(list(scans["prepared"]), settings.pooling), settings)
    errors, example = _measured(network, held_out, _strangers(scans, settings.pooling))
    counts = {"people": len(people), "scans": len(scans)}
    metrics = errors | counts | {
        "held_out_people": scans["person"][scans["held"]].nunique(),
        "held_out_scans": len(held_out),
        "scans_failing_qc": failed,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }  # fmt: skip
    return Encoder(
        settings.model_copy(update={"embedding_width": projection.width}),
        Embedder(network.tokenizer, projection),
        simulated=cohort.simulated or any(is_simulated(Path(path)) for path in scans["scan"]),
        trained_on={"name": cohort.name, "digest": digest, **counts, PREPARATION_KEY: METHOD_VERSION},
        roster=roster_of(cohort, given),
        record=PretrainingRecord(metrics, history, example),
    )


def _centre(tokenizer: Tokenizer, training: Brains) -> None:
    """Registered brains are mostly alike. Without their mean, the network spends itself on how they differ."""
    indices = range(len(training))
    mean = sum(map(training.brain, indices), torch.zeros(())) / len(training)
    variance = np.mean([(training.brain(index) - mean).square().mean().item() for index in indices])
    tokenizer.mean_brain.copy_(mean)
    tokenizer.spread.fill_(max(float(variance) ** 0.5, 0.01))


def _principal_axes(tokenizer: Tokenizer, brains: Brains, settings: EncoderSettings) -> Projection:
    """Mirror images count too where the network has learned from them: they bring the axes closer to new people."""
    chosen = np.random.default_rng(settings.seed).permutation(len(brains))[:MAX_PCA_SCANS]
    flips = [(), (1,)] if settings.augmentation.mirror else [()]
    tokens = [tokens_of(tokenizer, brain.flip(axes)) for brain in map(brains.brain, chosen) for axes in flips]
    return Projection.fit(torch.stack(tokens), settings.embedding_width)


def _strangers(scans: pd.DataFrame, pooling: int) -> Brains:
    """For each held-out scan, one of the next held-out person, or of a training person if there is no other."""
    held = scans[scans["held"]]
    firsts = (held if held["person"].nunique() > 1 else scans).drop_duplicates("person")
    following = dict(zip(firsts["person"], np.roll(firsts["prepared"], -1), strict=True))
    return Brains([following[person] for person in held["person"]], pooling)


@torch.no_grad()
def _measured(network: ViTVNet, held_out: Brains, strangers: Brains) -> tuple[dict[str, float], tuple[np.ndarray, ...]]:
    """Skips let a decoder ignore its tokens, so each brain is also rebuilt with another person's."""
    device = inference_device()
    network.to(device)
    ssim = SSIMMetric(spatial_dims=3, data_range=1.0, win_size=SSIM_WINDOW)
    rows = []
    for index in range(len(held_out)):
        brain, stranger = (brains.brain(index)[None].to(device) for brains in (held_out, strangers))
        tokens, maps = network.tokenizer(brain)
        own, swapped = network.decode(tokens, maps), network.decode(network.tokenizer(stranger)[0], maps)
        rows.append(
            {
                "ssim": ssim(own, brain).item(),
                "ssim_swapped_tokens": ssim(swapped, brain).item(),
                "mse_own_tokens": (own - brain).square().mean().item(),
                "mse_swapped_tokens": (swapped - brain).square().mean().item(),
            }
        )
    inside = brain[0, 0] > 0
    return pd.DataFrame(rows).mean().to_dict(), tuple((v[0, 0] * inside).cpu().numpy() for v in (brain, own, swapped))
