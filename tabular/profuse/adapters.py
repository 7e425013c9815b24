"""Each person's small corrections to a frozen model, all optimised as one batch.

People share no parameter and each loss is averaged within its person, so the result is that of one loop a person.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from cogfuse.tabular.losses import absolute_errors, class_loss
from cogfuse.tabular.profuse.settings import AdaptationSettings
from cogfuse.training.schedules import restarts


def descend(parameters: Iterable[Tensor], loss: Callable[[], Tensor], settings: AdaptationSettings) -> None:
    """Full-batch SGD with warm restarts. Torch's optimiser classes would load its compiler, which takes a second."""
    weights = list(parameters)
    momenta: list[Tensor | None] = [None] * len(weights)
    plain: dict[str, Any] = {"dampening": 0, "nesterov": False, "maximize": False}
    for epoch in range(settings.epochs):
        with torch.enable_grad():
            gradients = list(torch.autograd.grad(loss(), weights, materialize_grads=True))
        rate, decay = settings.learning_rate * restarts(epoch), settings.weight_decay
        with torch.no_grad():
            sgd(weights, gradients, momenta, lr=rate, momentum=settings.momentum, weight_decay=decay, **plain)


class Adapters(nn.Module):
    """In every method, row i of the arguments belongs to `person[i]`. All start as no correction."""

    def __init__(self, people: int, measures: int, classes: int) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.zeros(people, measures, 3))  # on the forecast, the worst value so far, and 1
        self.alpha = nn.Parameter(torch.zeros(people, 1))
        # Were this layer zero as well as alpha, neither would ever get a gradient.
        self.weight = nn.Parameter(torch.eye(classes).repeat(people, 1, 1))
        self.bias = nn.Parameter(torch.zeros(people, classes))

    def measures(self, person: Tensor, base: Tensor, worst: Tensor) -> Tensor:
        """A measure that the history lacks (`worst` is NaN) is left as it is."""
        inputs = torch.stack([base, worst.nan_to_num(), torch.ones_like(base)], -1)
        return base + (self.linear[person] * inputs).sum(-1) * worst.isfinite()

    def logits(self, person: Tensor, base: Tensor) -> Tensor:
        return base + self.alpha[person].tanh() * ((self.weight[person] * base[:, None]).sum(-1) + self.bias[person])

    def fit(
        self,
        person: Tensor,
        logits: Tensor,
        measures: Tensor,
        worst: Tensor,
        labels: Tensor,
        truth: Tensor,
        settings: AdaptationSettings,
    ) -> None:
        """Learn from the base model's `logits` and `measures` for visits whose `labels` and `truth` are known."""
        known = torch.cat([truth.isfinite() & worst.isfinite(), labels[:, None] >= 0], 1).float()
        shares = known / known.new_zeros(len(self.alpha), known.shape[1]).index_add(0, person, known)[person].clamp(
            min=1
        )

        def loss() -> Tensor:
            errors = absolute_errors(self.measures(person, measures, worst), truth)
            # Errors within the noise of a test barely count.
            gate = torch.sigmoid((errors.detach() - settings.gate_threshold) / settings.gate_scale)
            return (
                torch.cat([gate * errors, class_loss(self.logits(person, logits), labels)[:, None]], 1) * shares
            ).sum()

        descend(self.parameters(), loss, settings)
        self.requires_grad_(False)
