"""Stacks of RoFormer or BERT layers of which only the first token's output is wanted.

Sequences are packed, without padding: token i is at `place[i]` of `sequence[i]`, and the first tokens of all
sequences come first, in order. The last layer computes those rows alone, with the layer's own weights.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from transformers.models.bert.configuration_bert import BertConfig
from transformers.models.bert.modeling_bert import BertLayer
from transformers.models.roformer.configuration_roformer import RoFormerConfig
from transformers.models.roformer.modeling_roformer import RoFormerLayer

from cogfuse.tabular.profuse.settings import StageSettings

ROTARY_BASE = 10_000


def layer_sizes(stage: StageSettings, dropout: float) -> dict[str, float]:
    return {
        "hidden_size": stage.width,
        "num_attention_heads": stage.heads,
        "intermediate_size": stage.width * stage.ffn_multiplier,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
    }


class SummaryEncoder(nn.Module):
    """Prepends a learned token to each sequence, and returns that token's final state."""

    def __init__(self, layers: Iterable[nn.Module], stage: StageSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.summary = nn.Parameter(torch.randn(stage.width) * 0.02)
        self.heads, self.head_size = stage.heads, stage.head_size

    @classmethod
    def rotary(cls, stage: StageSettings, dropout: float) -> "SummaryEncoder":
        # RoFormerEncoder is no use here: it numbers tokens 0, 1, 2... and ignores the positions it is given.
        config = RoFormerConfig(**layer_sizes(stage, dropout))
        return cls([RoFormerLayer(config) for _ in range(stage.layers)], stage)

    @classmethod
    def unordered(cls, stage: StageSettings, dropout: float) -> "SummaryEncoder":
        config = BertConfig(**layer_sizes(stage, dropout), attn_implementation="sdpa")
        return cls([BertLayer(config) for _ in range(stage.layers)], stage)

    def forward(
        self, tokens: Tensor, sequence: Tensor, place: Tensor, count: int, position: Tensor | None = None
    ) -> Tensor:
        """`place` counts from 0 within each of `count` sequences. `position` is relative to the summary token's."""
        hidden = torch.cat([self.summary.expand(count, -1), tokens.float()])
        if count == 0:  # still tied to every weight, as distributed training needs
            return hidden + 0 * sum(weight.sum() for weight in self.parameters())
        sequence = torch.cat([torch.arange(count, device=tokens.device), sequence])
        place = torch.cat([place.new_zeros(count), place + 1])
        waves = None if position is None else self.waves(torch.cat([position.new_zeros(count), position]))
        if len(self.layers) > 1:
            hidden = self._all_rows(hidden, sequence, place, count, waves)
        return self._first_rows(hidden, sequence, count, waves)

    def waves(self, position: Tensor) -> Tensor:
        """Sines then cosines of each position's rotation angles, as RoFormer takes them."""
        steps = torch.arange(0, self.head_size, 2, device=position.device)
        angles = position[..., None].float() * ROTARY_BASE ** (-steps / self.head_size)
        return torch.cat([angles.sin(), angles.cos()], -1)

    def _all_rows(self, hidden: Tensor, sequence: Tensor, place: Tensor, count: int, waves: Tensor | None) -> Tensor:
        length = int(place.max()) + 1
        slot = sequence * length + place

        def padded(values: Tensor, fill: float = 0) -> Tensor:
            blank = values.new_full((count * length, values.shape[-1]), fill)
            return blank.index_copy(0, slot, values).view(count, length, -1)

        # Only an additive mask means the same to every attention implementation.
        inputs = {"attention_mask": padded(hidden.new_zeros(len(hidden), 1), -1e9).view(count, 1, 1, length)}
        if waves is not None:
            inputs["sinusoidal_pos"] = padded(waves)[:, None]
        states = padded(hidden)
        for layer in list(self.layers)[:-1]:
            result = layer(states, **inputs)
            states = result[0] if isinstance(result, tuple) else result
        return states.flatten(0, 1).index_select(0, slot)

    def _first_rows(self, hidden: Tensor, sequence: Tensor, count: int, waves: Tensor | None) -> Tensor:
        layer: BertLayer | RoFormerLayer = self.layers[-1]
        attention, first = layer.attention.self, hidden[:count]
        heads = (-1, self.heads, self.head_size)
        query, key, value = attention.query(first), attention.key(hidden), attention.value(hidden)
        key = key.view(heads).float()
        if waves is not None:  # the query stands at position 0, where the rotation is none
            sin, cos = waves[:, None].chunk(2, -1)
            key = torch.view_as_real(
                torch.view_as_complex(key.unflatten(-1, (-1, 2))) * torch.complex(cos, sin)
            ).flatten(-2)
        scores = (query.view(heads).index_select(0, sequence) * key).sum(-1) / self.head_size**0.5
        top = scores.detach()[:count].scatter_reduce(0, sequence[:, None].expand_as(scores), scores.detach(), "amax")
        weights = (scores - top[sequence]).exp()
        weights = weights / weights.new_zeros(count, self.heads).index_add(0, sequence, weights).index_select(
            0, sequence
        )
        weighted = (attention.dropout(weights)[..., None] * value.view(heads)).flatten(1)
        context = weighted.new_zeros(first.shape).index_add(0, sequence, weighted)
        return layer.feed_forward_chunk(layer.attention.output(context, first))
