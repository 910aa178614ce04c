"""From a classifier's scores to probabilities and labels, for one label a text or for several."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.text.lexicon import EncodedWords
from seqsmith.text.ngrams import SparseRows

NGRAMS = "ngrams.json"


class LabelScorer(Protocol):
    """A classifier's network, in PyTorch or exported."""

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        """`[texts, labels]`."""

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        """`[texts, labels]`, from the linear model."""

    def blend_weights(self) -> NDArray[np.float32]:
        """Of those two."""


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

    def probabilities(self, scores: NDArray) -> NDArray[np.float64]:
        scores = scores.astype(np.float64)
        if not self.multiple:
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            return weights / weights.sum(-1, keepdims=True)
        return np.exp(-np.logaddexp(0, -scores))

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
    network: LabelScorer, words: EncodedWords, ngrams: SparseRows | None, batch_size: int | None
) -> NDArray[np.float32]:
    """`[texts, labels, 2]`: the networks' mean scores, and the n-grams' margins or zeros."""

    def run(batch: Indices) -> list[NDArray[np.float32]]:
        return list(network.label_scores(words.take(batch)))

    scores = np.stack(in_batches([network], run, one_pass_batches(words.lengths, batch_size)))
    return np.stack([scores, np.zeros_like(scores) if ngrams is None else network.margins(ngrams)], 2)
