"""A classifier's loss, and the blend of its two scores that makes it least."""

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.tasks.classify.scoring import LabelSet

_USUAL_BLEND = (0.4, 2.5)  # of the network's scores and the n-grams' margins
_BLEND_FACTORS = [2 ** (step / 2) for step in range(-6, 5)]


def label_losses(labels: LabelSet, scores: Tensor, belongs: Tensor, smoothing: float = 0.0) -> Tensor:
    """`[..., texts, labels]`: terms that add up to each text's cross-entropy."""
    wanted = belongs.to(scores.dtype) * (1 - smoothing) + smoothing / (
        2 if labels.multiple else len(labels.names)
    )
    if labels.multiple:
        return functional.binary_cross_entropy_with_logits(scores, wanted.expand_as(scores), reduction="none")
    return -wanted * scores.log_softmax(-1)


def fit_blend(labels: LabelSet, scores: Tensor, belongs: Tensor, weights: Tensor, linear: bool) -> Tensor:
    """The weights of the two scores that make the texts likeliest, which also calibrates the probabilities.

    A penalty keeps them near the usual ones when there are few texts.
    """
    usual = torch.tensor(_USUAL_BLEND if linear else (1.0, 0.0))
    factors = torch.cartesian_prod(
        torch.tensor(_BLEND_FACTORS), torch.tensor(_BLEND_FACTORS if linear else [1.0])
    )
    losses = torch.stack(
        [(label_losses(labels, scores @ (usual * one), belongs) * weights).sum() for one in factors]
    )
    return usual * factors[(losses + 2 * factors.log().square().sum(1)).argmin()]
