"""A classifier's loss, and the blend of its kinds of score that makes that loss least."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.classify.scoring import LabelSet

_BLEND_FACTORS = [2 ** (step / 2) for step in range(-6, 5)]


class ClassWeights:
    """Loss weights. `balanced` evens out the classes, or with several labels each one's yes and no."""

    def __init__(self, predictor: ClassifyPredictor, trained_on: NDArray[np.bool_]) -> None:
        self._balanced = predictor.settings.model.class_weights == "balanced"
        self._multiple = predictor.label_set.multiple
        self._shares = (trained_on.sum(0) + 1) / (len(trained_on) + 2)

    def __call__(self, belongs: NDArray[np.bool_]) -> NDArray[np.float32]:
        """A weight for each cell of `[texts, labels]`."""
        weights = np.ones(belongs.shape, np.float32)
        if self._balanced and self._multiple:
            weights /= 2 * np.where(belongs, self._shares, 1 - self._shares)
        elif self._balanced:
            weights /= (len(self._shares) * self._shares[belongs.argmax(1)])[:, None]
        return weights


def label_losses(labels: LabelSet, scores: Tensor, belongs: Tensor, smoothing: float = 0.0) -> Tensor:
    """`[..., texts, labels]`: terms that add up to each text's cross-entropy."""
    wanted = belongs.to(scores.dtype) * (1 - smoothing) + smoothing / (
        2 if labels.multiple else len(labels.names)
    )
    if labels.multiple:
        return functional.binary_cross_entropy_with_logits(scores, wanted.expand_as(scores), reduction="none")
    return -wanted * scores.log_softmax(-1)


def fit_blend(labels: LabelSet, scores: Tensor, belongs: Tensor, weights: Tensor, usual: Tensor) -> Tensor:
    """The weights of the kinds of score that make the texts likeliest.

    A penalty keeps them near the `usual` ones when there are few texts. Three kinds get a coarser grid.
    """
    grid = torch.tensor(_BLEND_FACTORS[:: len(usual) - 1])
    factors = torch.cartesian_prod(*(grid if one else torch.ones(1) for one in usual))
    losses = torch.stack(
        [(label_losses(labels, scores @ (usual * one), belongs) * weights).sum() for one in factors]
    )
    return usual * factors[(losses + 2 * factors.log().square().sum(1)).argmin()]
