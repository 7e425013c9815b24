"""From a scan's tokens to its embedding, keeping where each token lies.

This is a PCA done along channels and then along places. A PCA of the flattened tokens would have fewer scans than
dimensions: its axes would be mixtures of the training people, and new people would score lower on all of them.
"""

from collections.abc import Callable, Iterator

import torch
from torch import nn

MAX_CHANNEL_AXES = 32


class Projection(nn.Module):
    """Each number is one pattern over the places of one mixture of the channels. The most variable come first."""

    mean: torch.Tensor
    channels: torch.Tensor
    places: torch.Tensor

    def __init__(self, places: int, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(places, channels))
        self.register_buffer("channels", torch.zeros(channels, width))
        self.register_buffer("places", torch.zeros(places, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return ((tokens - self.mean) @ self.channels * self.places).sum(-2)

    def fit(self, tokens_of_scans: Callable[[], Iterator[torch.Tensor]]) -> None:
        """Goes through the scans twice, one at a time. The embedding's columns have a mean variance of 1."""
        (places, channels), width = self.mean.shape, self.channels.shape[1]
        count, total, products = 0, torch.zeros(places, channels).double(), torch.zeros(channels, channels).double()
        for tokens in map(torch.Tensor.double, tokens_of_scans()):
            count, total, products = count + 1, total + tokens, products + tokens.T @ tokens
        mean = total / count
        kept = max(MAX_CHANNEL_AXES, -(-width // places))
        channel_axes = _principal_axes(products / count - mean.T @ mean)[:, :kept]

        covariances = torch.zeros(channel_axes.shape[1], places, places).double()
        for tokens in tokens_of_scans():
            maps = ((tokens - mean) @ channel_axes).T
            covariances += maps[:, :, None] * maps[:, None] / count
        # One set of patterns serves all channels, so that it rests on many more maps than there are scans.
        place_axes = _principal_axes(covariances.sum(0))
        variances = (covariances @ place_axes * place_axes).sum(1).flatten()
        chosen = variances.argsort(descending=True, stable=True)[:width]
        self.mean.copy_(mean)
        self.channels.copy_(channel_axes[:, chosen // places] / variances[chosen].mean().clamp(min=1e-6).sqrt())
        self.places.copy_(place_axes[:, chosen % places])


def _principal_axes(covariance: torch.Tensor) -> torch.Tensor:
    """As columns, from the largest variance down, each with its largest entry positive."""
    axes = torch.linalg.eigh(covariance).eigenvectors.flip(1)
    return axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
