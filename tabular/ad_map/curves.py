"""The model, and how a person is placed in it.

    value[k] = sigmoid(slope[k] * exp(pace) * (age - onset) + level[k] + mixing[k] @ sources) + noise

In the published notation the slope is v (1 + g)^2 / g, the level is -ln g, pace and onset are xi and tau, and the
mixing matrix includes the factor (1 + g)^2 / g. Its columns are orthogonal to the slopes, so that sources change
the order in which features worsen and cannot stand in for an earlier onset.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# Columns of a person's effects; the sources follow.
ONSET, PACE, FIRST_SOURCE = 0, 1, 2
PERSONALISING_STEPS = 40


class Visits:
    """Scaled values, (rows, features) with NaN for gaps, at `ages` in years."""

    def __init__(self, person: Tensor, ages: Tensor, values: Tensor, people: int) -> None:
        self.person, self.ages, self.people = person, ages, people
        self.known, self.values = values.isfinite().to(values.dtype), values.nan_to_num()

    def by_person(self, terms: Tensor) -> Tensor:
        return terms.new_zeros(self.people, *terms.shape[1:]).index_add_(0, self.person, terms)


def design(effects: Tensor, ages: Tensor) -> Tensor:
    """Disease age, 1 and the sources, in which the logits are linear. One row of `effects` an age."""
    disease_age = effects[:, PACE].exp() * (ages - effects[:, ONSET])
    return torch.column_stack([disease_age, torch.ones_like(disease_age), effects[:, FIRST_SOURCE:]])


@dataclass(frozen=True)
class Curves:
    coefficients: Tensor  # (features, 2 + sources): slope, level and mixing
    noise: Tensor  # each feature's variance
    mean: Tensor  # of the personal effects, which are independent and normal
    variance: Tensor

    def values(self, effects: Tensor, ages: Tensor) -> Tensor:
        return (design(effects, ages) @ self.coefficients.T).sigmoid()

    def energy(self, effects: Tensor, visits: Visits, variance: Tensor) -> Tensor:
        """Each person's negative log posterior, up to a constant."""
        residuals = (visits.values - self.values(effects[visits.person], visits.ages)) * visits.known
        misfit = visits.by_person(residuals.square() @ self.noise.reciprocal())
        return (misfit + ((effects - self.mean).square() / variance).sum(1)) / 2

    def personalise(self, visits: Visits, age_variance: Tensor) -> Tensor:
        """Everyone's most probable effects, by Levenberg-Marquardt with a damping of their own.

        `age_variance` is how unsure each person's age is, which leaves their onset that much freer.
        """
        variance = self.variance.repeat(visits.people, 1)
        variance[:, ONSET] += age_variance
        effects = self.mean.repeat(visits.people, 1)
        energy, damping = self.energy(effects, visits, variance), effects.new_ones(visits.people, 1)
        for _ in range(PERSONALISING_STEPS):
            descent, curvature = self._linearised(effects, visits)
            descent -= (effects - self.mean) / variance
            diagonal = 1 / variance + damping * (curvature.diagonal(dim1=1, dim2=2) + 1 / variance)
            proposal = effects + torch.linalg.solve(curvature + diagonal.diag_embed(), descent)
            proposed = self.energy(proposal, visits, variance)
            better = proposed < energy
            effects, energy = proposal.where(better[:, None], effects), proposed.where(better, energy)
            damping = torch.where(better[:, None], damping / 3, damping * 4)
        return effects

    def _linearised(self, effects: Tensor, visits: Visits) -> tuple[Tensor, Tensor]:
        """The likelihood's gradient and Gauss-Newton curvature in each person's effects."""
        own = effects[visits.person]
        terms = design(own, visits.ages)
        values = (terms @ self.coefficients.T).sigmoid()
        steepness = values * (1 - values) * visits.known
        # A logit's derivative is one factor that depends on the row times one that depends on the feature.
        of_row = torch.column_stack([-own[:, PACE].exp(), terms[:, 0], torch.ones_like(own[:, FIRST_SOURCE:])])
        of_feature = self.coefficients[:, [0, 0, *range(FIRST_SOURCE, effects.shape[1])]]
        gradient = of_row * ((steepness * (visits.values - values) / self.noise) @ of_feature)
        curvature = outer(of_row) * torch.tensordot(steepness.square() / self.noise, outer(of_feature), 1)
        return visits.by_person(gradient), visits.by_person(curvature)


def outer(rows: Tensor) -> Tensor:
    return rows[:, :, None] * rows[:, None, :]
