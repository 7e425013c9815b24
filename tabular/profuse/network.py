"""The ProFuse network: Stage 1 sums up each feature's history, and Stage 2 fuses the features."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cogfuse.tabular.profuse.encoders import HIDDEN, SeriesEncoder, SetEncoder, padded
from cogfuse.tabular.profuse.layers import Pooler
from cogfuse.tabular.profuse.settings import NetworkSettings
from cogfuse.training.task import Batch

CURVES = 4
USUAL_REVERSION = 0.6


@dataclass(frozen=True)
class Sizes:
    series: int
    scalars: int
    classes: int
    measures: int
    extra_width: int = 0  # of an extra token's vector
    extra_classes: int = 0  # of the extra target


class Output(NamedTuple):
    logits: Tensor
    measures: Tensor  # in training standard deviations
    extra_logits: Tensor


def horizon_basis(months: Tensor) -> Tensor:
    """A level, an early change, a steady one and a late one. All but the level are 0 at the last visit."""
    steady = months.float() / 60
    return torch.stack([torch.ones_like(steady), 1 - (-3 * steady).exp(), steady, steady**2 / (2 + steady)], 1)


def mlp(inputs: int, outputs: int, settings: NetworkSettings) -> nn.Sequential:
    hidden = settings.mlp_size
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Dropout(settings.mlp_dropout), nn.Linear(hidden, outputs)
    )


class FeatureMLPs(nn.Module):
    """An MLP of its own for each feature, all run as one batched product."""

    def __init__(self, features: int, inputs: int, outputs: int, settings: NetworkSettings) -> None:
        super().__init__()

        def uniform(rows: int, columns: int, fan_in: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(features, rows, columns).uniform_(-(fan_in**-0.5), fan_in**-0.5))

        hidden = settings.mlp_size
        self.weight1, self.bias1 = uniform(inputs, hidden, inputs), uniform(1, hidden, inputs)
        self.weight2, self.bias2 = uniform(hidden, outputs, hidden), uniform(1, outputs, hidden)
        self.dropout = nn.Dropout(settings.mlp_dropout)

    def forward(self, values: Tensor) -> Tensor:
        """(samples, features, inputs) to (samples, features, outputs)."""
        hidden = self.dropout(functional.gelu(torch.baddbmm(self.bias1, values.transpose(0, 1), self.weight1)))
        return torch.baddbmm(self.bias2, hidden, self.weight2).transpose(0, 1)


class ProFuseNetwork(nn.Module):
    """Takes the batches that `Histories` makes. A `saved` one only takes weights that were trained elsewhere."""

    gap_moments: Tensor

    def __init__(self, sizes: Sizes, settings: NetworkSettings, saved: bool = False) -> None:
        super().__init__()
        self.sizes, self.settings = sizes, settings
        narrow, wide = settings.stage1.width, settings.stage2.width
        # The mean and spread that standardise the months from an observation to the target.
        self.register_buffer("gap_moments", torch.tensor([0.0, 1.0]))
        self.embed_visit = mlp(2, narrow, settings)
        self.stage1 = SeriesEncoder(settings.stage1, settings.encoder_dropout, saved)
        self.embed_series = FeatureMLPs(sizes.series, narrow, wide, settings)
        self.embed_scalars = FeatureMLPs(sizes.scalars + settings.horizon_token, 1, wide, settings)
        self.embed_extra = mlp(sizes.extra_width + 1, wide, settings) if sizes.extra_width else None
        kinds = sizes.series + sizes.scalars + settings.horizon_token + bool(sizes.extra_width)
        self.feature_types = nn.Parameter(torch.randn(kinds, wide) * 0.02)
        self.mask_token = nn.Parameter(torch.randn(wide) * 0.02)
        self.stage2 = SetEncoder(settings.stage2, settings.encoder_dropout, saved)
        self.pooler = Pooler(wide)
        curves = CURVES if settings.horizon_basis else 1
        reversions = sizes.measures * settings.horizon_basis
        self.head = mlp(wide, curves * (sizes.classes + sizes.measures) + reversions + sizes.extra_classes, settings)

    def forward(self, batch: Batch) -> Output:
        scalars, present = batch["scalars"], [batch["series_present"], batch["scalars"].isfinite()]
        if self.settings.horizon_token:
            scalars = torch.cat([scalars, self._standardised(batch["horizon"])], 1)
            present.append(present[0].new_ones(len(scalars), 1))
        tokens = torch.cat(
            [self.embed_series(self.summarise(batch)), self.embed_scalars(scalars.nan_to_num()[..., None])], 1
        )
        tokens = (
            torch.where(torch.cat(present, 1)[..., None], tokens, self.mask_token)
            + self.feature_types[: tokens.shape[1]]
        )
        mask = None
        if self.embed_extra is not None:
            extra, mask = self._extra_tokens(self.embed_extra, batch, len(tokens))
            tokens, mask = torch.cat([tokens, extra], 1), functional.pad(mask, (tokens.shape[1], 0))
        outputs = self.head(self.pooler(self.stage2(tokens, mask)[:, None])).float()
        outputs, last = outputs.index_select(0, batch["reading"]), batch["last"][batch["reading"]]
        if self.settings.horizon_basis:
            sizes = self.sizes
            weights, reversion, extra = outputs.split(
                [CURVES * (sizes.classes + sizes.measures), sizes.measures, sizes.extra_classes], 1
            )
            # One test is noisy, so the course starts some way from the last value towards the recent mean.
            last = last + (USUAL_REVERSION + reversion) * (batch["recent"][batch["reading"]] - last)
            courses = weights.unflatten(1, (CURVES, -1)) * horizon_basis(batch["horizon"])[..., None]
            outputs = torch.cat([courses.sum(1), extra], 1)
        logits, measures, extra_logits = outputs.split(
            [self.sizes.classes, self.sizes.measures, self.sizes.extra_classes], 1
        )
        return Output(logits, measures + last if self.settings.predict_change else measures, extra_logits)

    def summarise(self, batch: Batch) -> Tensor:
        """Stage 1: (samples, series, width). Only the series that are present are computed."""
        present = batch["series_present"]
        slots = present.flatten().nonzero()[:, 0]
        visits = self.embed_visit(
            torch.cat([batch["visit_values"][:, None], self._standardised(batch["visit_gaps"])], 1)
        )
        summaries = self.stage1(
            visits, batch["visit_series"], batch["visit_places"], len(slots), batch["visit_positions"]
        )
        blank = summaries.new_zeros(present.numel(), summaries.shape[-1])
        return blank.index_copy(0, slots, summaries).view(*present.shape, -1)

    def _extra_tokens(self, embed: nn.Module, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
        """A token for each dated vector, or one masked token for a sample that has none; and the padding's mask."""
        tokens = embed(torch.cat([batch["extra_vectors"], self._standardised(batch["extra_gaps"])], 1)).float()
        places = batch["extra_places"]
        layout = batch["extra_samples"], places, (count, int(places.max()) + 1 if len(places) else 1)
        known = padded(tokens.new_ones(len(tokens), 1), *layout) > 0
        mask = torch.where(known[..., 0], 0, HIDDEN)
        mask[:, 0] = 0
        return torch.where(known, padded(tokens, *layout), self.mask_token) + self.feature_types[-1], mask

    def _standardised(self, gaps: Tensor) -> Tensor:
        return ((gaps - self.gap_moments[0]) / self.gap_moments[1])[:, None]
