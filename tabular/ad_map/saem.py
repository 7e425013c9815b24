"""Fits the curves by MCMC-SAEM: sample everyone's effects at once, then move the population towards the sample."""

from dataclasses import replace

import torch
from torch import Tensor

from cogfuse.core.progress import track
from cogfuse.tabular.ad_map.curves import FIRST_SOURCE, ONSET, PACE, Curves, Visits, design, outer

BURN_IN = 0.7  # the share of iterations that take full steps; the rest average
FORGETTING = 0.8
ACCEPTANCE = 0.3
COOLING = 0.97  # a variance falls no faster than this, or the sampler would freeze before it has found the curves
LEAST_VARIANCE = 1e-4
LONGEST_MOVE = 0.5  # of a coefficient in one iteration
# Wide priors that keep tiny cohorts and constant features solvable.
COEFFICIENT_PRECISION = 0.1
PRIOR_PEOPLE = 2
START_ONSET_STD, START_PACE_STD = 10.0, 0.5


def fit_curves(visits: Visits, sources: int, iterations: int, seed: int) -> Curves:
    generator = torch.Generator().manual_seed(seed)
    curves = start = _first_guess(visits, sources, generator)
    effects = curves.mean.repeat(visits.people, 1)
    blocks = torch.block_diag(*(torch.ones(1, size) for size in (1, 1, sources) if size)) * start.variance.sqrt()
    reach = torch.full((len(blocks), visits.people), 0.5)
    burn_in = int(BURN_IN * iterations)
    for iteration in track(range(iterations), "Training ad-map", iterations):
        # Metropolis within Gibbs, with a step length for each person and block that settles by itself.
        energy = curves.energy(effects, visits, curves.variance)
        steps = torch.randn(effects.shape, generator=generator, dtype=effects.dtype)
        for block, length in zip(blocks, reach, strict=True):
            proposal = effects + length[:, None] * block * steps
            proposed = curves.energy(proposal, visits, curves.variance)
            taken = torch.rand(visits.people, generator=generator).log() < energy - proposed
            effects, energy = proposal.where(taken[:, None], effects), proposed.where(taken, energy)
            length *= 1 + 0.1 * (taken.float() - ACCEPTANCE)
        if iteration < burn_in:
            curves, effects = _standardised(curves, effects)
        curves = _updated(curves, start, effects, visits, rate=max(1, iteration - burn_in) ** -FORGETTING)
    return curves


def _first_guess(visits: Visits, sources: int, generator: torch.Generator) -> Curves:
    """Each feature's tangent at the mean age, with the slope that it has within people."""
    counts = visits.known.sum(0).clamp(min=1)
    means = (visits.values.sum(0) / counts).clamp(0.02, 0.98)
    ages = visits.ages[:, None] * visits.known
    own_mean_age = visits.by_person(ages) / visits.by_person(visits.known).clamp(min=1)
    elapsed = (ages - own_mean_age[visits.person]) * visits.known
    slopes = (elapsed * visits.values).sum(0) / (elapsed.square().sum(0) + 1) / (means * (1 - means))
    mixing = 0.1 * torch.randn(len(means), sources, generator=generator)
    noise = ((visits.values - means) * visits.known).square().sum(0) / counts + LEAST_VARIANCE
    mean = noise.new_tensor([visits.ages.mean(), 0] + [0] * sources)
    std = noise.new_tensor([START_ONSET_STD, START_PACE_STD] + [1] * sources)
    return Curves(torch.column_stack([slopes, means.logit(), mixing]), noise, mean, std.square())


def _updated(curves: Curves, start: Curves, effects: Tensor, visits: Visits, rate: float) -> Curves:
    """The population moved by the share `rate` towards its maximum given these effects."""
    terms = design(effects[visits.person], visits.ages)
    values = (terms @ curves.coefficients.T).sigmoid()
    residuals, steepness = (visits.values - values) * visits.known, values * (1 - values) * visits.known
    move = _orthogonal_move(
        curves.coefficients,
        gradient=(steepness * residuals / curves.noise).T @ terms,
        curvature=torch.tensordot((steepness.square() / curves.noise).T, outer(terms), 1),
    )
    noise = (residuals.square().sum(0) + start.noise) / (visits.known.sum(0) + 1)
    mean = curves.mean.clone()
    mean[ONSET] = effects[:, ONSET].mean()
    variance = ((effects - mean).square().sum(0) + PRIOR_PEOPLE * start.variance) / (len(effects) + PRIOR_PEOPLE)
    variance[FIRST_SOURCE:] = 1
    return Curves(
        curves.coefficients + rate * move,
        curves.noise.lerp(noise.maximum(COOLING * curves.noise).clamp(min=LEAST_VARIANCE), rate),
        curves.mean.lerp(mean, rate),
        curves.variance.lerp(variance.maximum(COOLING * curves.variance), rate),
    )


def _orthogonal_move(coefficients: Tensor, gradient: Tensor, curvature: Tensor) -> Tensor:
    """A Gauss-Newton step for every feature, under the constraint that slopes and mixing stay orthogonal."""
    features, size = coefficients.shape
    slopes, mixing = coefficients[:, 0], coefficients[:, FIRST_SOURCE:]
    identity = torch.eye(size, dtype=coefficients.dtype)
    inverse = torch.linalg.inv(curvature + COEFFICIENT_PRECISION * identity)
    free = inverse @ (gradient - COEFFICIENT_PRECISION * coefficients)[:, :, None]
    # The derivative of slopes @ mixing in each feature's coefficients.
    constraint = mixing[:, :, None] * identity[0] + slopes[:, None, None] * identity[FIRST_SOURCE:]
    response = inverse @ constraint.mT
    multipliers = torch.linalg.solve(
        (constraint @ response).sum(0) + 1e-12 * identity[FIRST_SOURCE:, FIRST_SOURCE:],
        (constraint @ free).sum(0) + (slopes @ mixing)[:, None],
    )
    move = (free - response @ multipliers).view(features, size)
    return move / (move.abs().amax(1, keepdim=True) / LONGEST_MOVE).clamp(min=1)


def _standardised(curves: Curves, effects: Tensor) -> tuple[Curves, Tensor]:
    """The same fitted values from effects that are more like their prior (parameter expansion).

    Plain EM takes thousands of iterations to make these moves when the data pin each person's effects down.
    """
    slopes, levels, mixing = curves.coefficients[:, 0], curves.coefficients[:, 1], curves.coefficients[:, FIRST_SOURCE:]
    onsets, paces, sources = effects[:, ONSET], effects[:, PACE], effects[:, FIRST_SOURCE:]
    slopes, paces = slopes * paces.mean().exp(), paces - paces.mean()

    levels, sources = levels + mixing @ sources.mean(0), sources - sources.mean(0)
    scatter = sources.T @ sources + PRIOR_PEOPLE * torch.eye(sources.shape[1])
    root = torch.linalg.cholesky(scatter / (len(effects) + PRIOR_PEOPLE))
    mixing, sources = mixing @ root, torch.linalg.solve_triangular(root, sources.T, upper=False).T

    # Disease age may count from any point on the curves. Take the one where onset is independent of pace.
    slowness = (-paces).exp()
    spread, weight = slowness - slowness.mean(), COEFFICIENT_PRECISION * curves.variance[ONSET]
    shift = -(spread @ onsets + weight * slopes @ levels) / (spread @ spread + weight * slopes @ slopes + 1)
    levels, onsets = levels + shift * slopes, onsets + shift * slowness
    return (
        replace(curves, coefficients=torch.column_stack([slopes, levels, mixing])),
        torch.column_stack([onsets, paces, sources]),
    )
