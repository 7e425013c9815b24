"""The loss that the paper's networks share."""

import torch
from torch.nn import functional


def class_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of each sample; 0 where its label is -1 or there are no classes."""
    if logits.shape[-1] == 0:
        return logits.float().sum(-1)
    return functional.cross_entropy(logits.float(), labels, ignore_index=-1, reduction="none")


def absolute_errors(measures: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """0 where the truth is NaN. The NaN is replaced first, as it would otherwise reach the gradient."""
    return (measures.float() - truth.nan_to_num()).abs() * truth.isfinite()


def target_loss(
    logits: torch.Tensor, measures: torch.Tensor, labels: torch.Tensor, truth: torch.Tensor
) -> torch.Tensor:
    """Each sample's cross-entropy plus its absolute errors, with equal weight on every target that is known."""
    return class_loss(logits, labels) + absolute_errors(measures, truth).sum(-1)
