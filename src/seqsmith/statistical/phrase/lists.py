"""The lists of translations on which the feature weights are tuned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.features import Vector


@dataclass(frozen=True)
class NBestLists:
    """Distinct translations of each sentence, one sentence after another."""

    sizes: Indices
    features: NDArray[np.float32]
    statistics: NDArray[np.float32]

    def joined(self, other: Self) -> Self:
        """Return the union of two rounds' lists, without repeated entries."""
        sentences = np.concatenate(
            [np.repeat(np.arange(len(self.sizes)), one.sizes) for one in (self, other)]
        )
        features = np.vstack([self.features, other.features])
        statistics = np.vstack([self.statistics, other.statistics])
        digests = np.zeros(len(sentences), np.uint64)
        for column in (*features.view(np.int32).T, *statistics.view(np.int32).T):
            digests = digests * np.uint64(0x100000001B3) ^ column.astype(np.uint64)
        _, kept = np.unique(digests ^ sentences.astype(np.uint64) << np.uint64(40), return_index=True)
        kept = kept[np.lexsort((kept, sentences[kept]))]
        return type(self)(np.bincount(sentences[kept]), features[kept], statistics[kept])

    def scores(self, weights: Vector) -> NDArray[np.float64]:
        return _project(self.features, weights)


@compiled
def _project(features: NDArray[np.float32], weights: Vector) -> NDArray[np.float64]:
    out = np.empty(len(features))
    for row in range(len(features)):
        total = 0.0
        for column in range(len(weights)):
            total += features[row, column] * weights[column]
        out[row] = total
    return out
