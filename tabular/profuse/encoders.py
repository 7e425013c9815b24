"""Stacks of RoFormer or BERT layers of which only a learned first token's output is wanted.

The last layer of each computes that row alone, with the layer's own weights.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from cogfuse.tabular.profuse.layers import bert_layers, roformer_layers
from cogfuse.tabular.profuse.settings import StageSettings

ROTARY_BASE = 10_000
# Only an additive mask means the same to every attention implementation.
HIDDEN = -1e9


def padded(values: Tensor, sequence: Tensor, place: Tensor, shape: tuple[int, int], fill: float = 0) -> Tensor:
    """Packed rows as (sequences, places, width)."""
    blank = values.new_full((shape[0] * shape[1], values.shape[-1]), fill)
    return blank.index_copy(0, sequence * shape[1] + place, values).view(*shape, values.shape[-1])


class _SummaryEncoder(nn.Module):
    def __init__(self, layers: Iterable[nn.Module], stage: StageSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.summary = nn.Parameter(torch.randn(stage.width) * 0.02)
        self.heads, self.head_size = stage.heads, stage.head_size


class SeriesEncoder(_SummaryEncoder):
    """Dated sequences, packed without padding: token i is at `place[i]` of `sequence[i]`."""

    def __init__(self, stage: StageSettings, dropout: float, saved: bool = False) -> None:
        super().__init__(roformer_layers(stage, dropout, saved), stage)

    def forward(self, tokens: Tensor, sequence: Tensor, place: Tensor, count: int, position: Tensor) -> Tensor:
        """`place` counts from 0 within each of `count` sequences. `position` is relative to the summary token's."""
        hidden = torch.cat([self.summary.expand(count, -1), tokens.float()])
        if count == 0:  # still tied to every weight, as distributed training needs
            return hidden + 0 * sum(weight.sum() for weight in self.parameters())
        sequence = torch.cat([torch.arange(count, device=tokens.device), sequence])
        waves = self.waves(torch.cat([position.new_zeros(count), position]))
        if len(self.layers) > 1:
            hidden = self._all_rows(hidden, sequence, torch.cat([place.new_zeros(count), place + 1]), count, waves)
        return self._first_rows(hidden, sequence, count, waves)

    def waves(self, position: Tensor) -> Tensor:
        """Sines then cosines of each position's rotation angles, as RoFormer takes them."""
        steps = torch.arange(0, self.head_size, 2, device=position.device)
        angles = position[..., None].float() * ROTARY_BASE ** (-steps / self.head_size)
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _all_rows(self, hidden: Tensor, sequence: Tensor, place: Tensor, count: int, waves: Tensor) -> Tensor:
        layout = sequence, place, (count, int(place.max()) + 1)
        mask = padded(hidden.new_zeros(len(hidden), 1), *layout, HIDDEN).view(count, 1, 1, -1)
        states, rotations = padded(hidden, *layout), padded(waves, *layout)[:, None]
        for layer in list(self.layers)[:-1]:
            states = layer(states, attention_mask=mask, sinusoidal_pos=rotations)[0]
        return states.flatten(0, 1).index_select(0, sequence * states.shape[1] + place)

    def _first_rows(self, hidden: Tensor, sequence: Tensor, count: int, waves: Tensor) -> Tensor:
        layer: Any = self.layers[-1]
        attention, first = layer.attention.self, hidden[:count]
        heads = (-1, self.heads, self.head_size)
        query, key, value = attention.query(first), attention.key(hidden), attention.value(hidden)
        # The query stands at position 0, where the rotation is none.
        sin, cos = waves[:, None].chunk(2, -1)
        pairs = torch.view_as_complex(key.view(heads).float().unflatten(-1, (-1, 2)))
        key = torch.view_as_real(pairs * torch.complex(cos, sin)).flatten(-2)
        scores = (query.view(heads).index_select(0, sequence) * key).sum(-1) / self.head_size**0.5
        top = scores.detach()[:count].scatter_reduce(0, sequence[:, None].expand_as(scores), scores.detach(), "amax")
        weights = (scores - top[sequence]).exp()
        totals = weights.new_zeros(count, self.heads).index_add(0, sequence, weights)
        weights = attention.dropout(weights / totals.index_select(0, sequence))
        weighted = (weights[..., None] * value.view(heads)).flatten(1)
        context = weighted.new_zeros(first.shape).index_add(0, sequence, weighted)
        return layer.feed_forward_chunk(layer.attention.output(context, first))


class SetEncoder(_SummaryEncoder):
    """Tokens in no order, as (sets, tokens, width)."""

    def __init__(self, stage: StageSettings, dropout: float, saved: bool = False) -> None:
        super().__init__(bert_layers(stage, dropout, saved), stage)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` is 0 for each token that counts and `HIDDEN` for padding."""
        states = torch.cat([self.summary.expand(len(tokens), 1, -1), tokens.float()], 1)
        mask = None if mask is None else nn.functional.pad(mask, (1, 0))[:, None]
        for layer in list(self.layers)[:-1]:
            states = layer(states, attention_mask=None if mask is None else mask[:, None])
        return self._first_rows(states, mask)

    def _first_rows(self, states: Tensor, mask: Tensor | None) -> Tensor:
        """With one query a set, the key and value weights are applied once a head rather than once a token."""
        layer: Any = self.layers[-1]
        attention, first = layer.attention.self, states[:, 0]
        heads = (self.heads, self.head_size)
        query = attention.query(first).unflatten(1, heads) / self.head_size**0.5
        sought = torch.einsum("shd,hdw->shw", query, attention.key.weight.unflatten(0, heads))
        scores = sought @ states.transpose(1, 2) + (query * attention.key.bias.view(heads)).sum(-1, keepdim=True)
        weights = attention.dropout((scores if mask is None else scores + mask).float().softmax(-1))
        context = torch.einsum("shw,hdw->shd", weights @ states, attention.value.weight.unflatten(0, heads))
        context = context + weights.sum(-1, keepdim=True) * attention.value.bias.view(heads)
        return layer.feed_forward_chunk(layer.attention.output(context.flatten(1), first))
