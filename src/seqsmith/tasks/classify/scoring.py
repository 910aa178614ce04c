"""From a classifier's scores to probabilities, losses and labels, for one label a text or for several."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqsmith.data.batching import Indices
from seqsmith.data.lexicon import EncodedWords
from seqsmith.data.ngrams import SparseRows
from seqsmith.models.labellers import Classifier
from seqsmith.tasks.batches import in_batches, one_pass_batches

_USUAL_BLEND = (0.4, 2.5)  # of the network's scores and the n-grams' margins
_BLEND_FACTORS = [2 ** (step / 2) for step in range(-6, 5)]


class LabelSet:
    def __init__(self, stored: dict[str, Any]) -> None:
        self.names: list[str] = stored["names"]
        self.multiple: bool = stored["multiple"]
        self.ids = {name: id_ for id_, name in enumerate(self.names)}

    def encode(self, labels: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
        """`[texts, labels]`. A label that the model lacks has no column."""
        belongs = np.zeros((len(labels), len(self.names)), np.bool_)
        for row, own in zip(belongs, labels, strict=True):
            row[[self.ids[label] for label in own if label in self.ids]] = True
        return belongs

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.sigmoid() if self.multiple else scores.softmax(-1)

    def losses(self, scores: Tensor, belongs: Tensor, smoothing: float = 0.0) -> Tensor:
        """`[..., texts, labels]`: terms that add up to each text's cross-entropy."""
        wanted = belongs.to(scores.dtype) * (1 - smoothing) + smoothing / (
            2 if self.multiple else len(self.names)
        )
        if self.multiple:
            return functional.binary_cross_entropy_with_logits(
                scores, wanted.expand_as(scores), reduction="none"
            )
        return -wanted * scores.log_softmax(-1)

    def choose(self, probabilities: NDArray[np.floating], threshold: float) -> list[list[str]]:
        """The likeliest label; of several, all that reach the threshold, likeliest first."""
        if not self.multiple:
            return [[self.names[id_]] for id_ in probabilities.argmax(1)]
        ranked = np.argsort(-probabilities, 1, kind="stable")
        counts = (probabilities >= threshold).sum(1)
        return [[self.names[id_] for id_ in ids[:count]] for ids, count in zip(ranked, counts, strict=True)]


class ClassWeights:
    """Balanced, all classes weigh alike in training, or with several labels each one's yes and no."""

    def __init__(self, trained_on: NDArray[np.bool_], balanced: bool, multiple: bool) -> None:
        self._balanced, self._multiple = balanced, multiple
        self._shares = (trained_on.sum(0) + 1) / (len(trained_on) + 2)

    def __call__(self, belongs: NDArray[np.bool_]) -> NDArray[np.float32]:
        """`[texts, labels]` to the same."""
        weights = np.ones(belongs.shape, np.float32)
        if self._balanced and self._multiple:
            weights /= 2 * np.where(belongs, self._shares, 1 - self._shares)
        elif self._balanced:
            weights /= (len(self._shares) * self._shares[belongs.argmax(1)])[:, None]
        return weights


def both_scores(
    network: Classifier, words: EncodedWords, ngrams: SparseRows | None, batch_size: int | None
) -> Tensor:
    """`[texts, labels, 2]` on the CPU: the networks' mean scores, and the n-grams' margins or zeros."""

    def run(batch: Indices) -> list[Tensor]:
        return list(network(words.take(batch)).mean(0).cpu())

    scores = torch.stack(in_batches([network], run, one_pass_batches(words.lengths, batch_size)))
    margins = torch.zeros_like(scores) if network.linear is None else network.linear(ngrams).cpu()
    return torch.stack([scores, margins], 2)


def fit_blend(labels: LabelSet, scores: Tensor, belongs: Tensor, weights: Tensor, linear: bool) -> Tensor:
    """The weights of the two scores that make the texts likeliest, which also calibrates the probabilities.

    A penalty keeps them near the usual ones when there are few texts.
    """
    usual = torch.tensor(_USUAL_BLEND if linear else (1.0, 0.0))
    factors = torch.cartesian_prod(
        torch.tensor(_BLEND_FACTORS), torch.tensor(_BLEND_FACTORS if linear else [1.0])
    )
    losses = torch.stack(
        [(labels.losses(scores @ (usual * one), belongs) * weights).sum() for one in factors]
    )
    return usual * factors[(losses + 2 * factors.log().square().sum(1)).argmin()]
