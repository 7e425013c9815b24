"""The layers of the network. They are those of `transformers`, which takes longer to load than a forecast does.

So stand-ins, which hold the same weights under the same names and have no dropout, serve a saved network. They also
serve a stage of one layer without dropout, of which only the weights are ever used.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from cogfuse.tabular.profuse.settings import StageSettings

NORM_EPSILON = 1e-12  # BERT's and RoFormer's


def roformer_layers(stage: StageSettings, dropout: float, saved: bool) -> list[nn.Module]:
    """RoFormerEncoder is no use here: it numbers tokens 0, 1, 2... and ignores the positions it is given."""
    if saved or _only_weights_used(stage, dropout):
        return [_SavedRoFormerLayer(stage) for _ in range(stage.layers)]
    from transformers.models.roformer.modeling_roformer import RoFormerConfig, RoFormerLayer

    return [RoFormerLayer(RoFormerConfig(**_sizes(stage, dropout))) for _ in range(stage.layers)]


def bert_layers(stage: StageSettings, dropout: float, saved: bool) -> list[nn.Module]:
    if saved or _only_weights_used(stage, dropout):
        return [_SavedBertLayer(stage) for _ in range(stage.layers)]
    from transformers.models.bert.modeling_bert import BertConfig, BertLayer

    return [BertLayer(BertConfig(**_sizes(stage, dropout), attn_implementation="sdpa")) for _ in range(stage.layers)]


class Pooler(nn.Module):
    """BERT's, on the first token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)

    def forward(self, states: Tensor) -> Tensor:
        return self.dense(states[:, 0]).tanh()


def _only_weights_used(stage: StageSettings, dropout: float) -> bool:
    return stage.layers == 1 and not dropout


def _sizes(stage: StageSettings, dropout: float) -> dict[str, float]:
    return {
        "hidden_size": stage.width,
        "num_attention_heads": stage.heads,
        "intermediate_size": stage.width * stage.ffn_multiplier,
        "hidden_dropout_prob": dropout,
        "attention_probs_dropout_prob": dropout,
    }


class _AddAndNorm(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.dense, self.LayerNorm = nn.Linear(inputs, width), nn.LayerNorm(width, NORM_EPSILON)

    def forward(self, values: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dense(values) + residual)


class _SavedLayer(nn.Module):
    def __init__(self, stage: StageSettings) -> None:
        super().__init__()
        width, inner, self.heads = stage.width, stage.width * stage.ffn_multiplier, stage.heads
        self.projections = [nn.Linear(width, width) for _ in range(3)]
        named = nn.ModuleDict(dict(zip(("query", "key", "value"), self.projections, strict=True)))
        named["dropout"] = nn.Identity()
        self.attention = nn.ModuleDict({"self": named, "output": _AddAndNorm(width, width)})
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(width, inner)})
        self.output = _AddAndNorm(inner, width)

    def feed_forward_chunk(self, states: Tensor) -> Tensor:
        return self.output(functional.gelu(self.intermediate["dense"](states)), states)

    def by_head(self, states: Tensor) -> list[Tensor]:
        """The queries, keys and values."""
        return [project(states).unflatten(-1, (self.heads, -1)).transpose(1, 2) for project in self.projections]

    def finished(self, context: Tensor, states: Tensor) -> Tensor:
        return self.feed_forward_chunk(self.attention["output"](context.transpose(1, 2).flatten(2), states))


class _SavedBertLayer(_SavedLayer):
    def forward(self, states: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        query, key, value = self.by_head(states)
        scale = query.shape[-1] ** -0.5
        context = functional.scaled_dot_product_attention(query, key, value, attention_mask, scale=scale)
        return self.finished(context, states)


class _SavedRoFormerLayer(_SavedLayer):
    def forward(self, states: Tensor, attention_mask: Tensor, sinusoidal_pos: Tensor) -> tuple[Tensor]:
        sin, cos = sinusoidal_pos.repeat_interleave(2, -1).chunk(2, -1)

        def rotated(heads: Tensor) -> Tensor:
            return heads * cos + torch.stack([-heads[..., 1::2], heads[..., ::2]], -1).flatten(-2) * sin

        query, key, value = self.by_head(states)
        scores = rotated(query) @ rotated(key).transpose(-1, -2) / math.sqrt(query.shape[-1]) + attention_mask
        return (self.finished(scores.softmax(-1) @ value, states),)
