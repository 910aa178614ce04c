"""Minimum error rate training (Och 2003): exact line searches for the best corpus BLEU on fixed lists."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.bleu import bleu
from seqsmith.statistical.phrase.features import Vector
from seqsmith.statistical.phrase.table import offsets_of

_LEAST_GAIN = 0.01  # BLEU for which another sweep is worth its time
_MOST_SWEEPS = 6
_BEYOND = 0.01  # how far past the outermost change a step goes
_NARROWEST = 1e-7  # of an interval that rounding cannot have made


@dataclass(frozen=True)
class Lists:
    """Distinct translations of each sentence, one sentence after another."""

    sizes: Indices
    features: NDArray[np.float32]
    statistics: NDArray[np.int32]

    def joined(self, other: Self) -> Self:
        sentences = np.concatenate(
            [np.repeat(np.arange(len(self.sizes)), one.sizes) for one in (self, other)]
        )
        features = np.vstack([self.features, other.features])
        statistics = np.vstack([self.statistics, other.statistics])
        digests = np.zeros(len(sentences), np.uint64)
        for column in (*features.view(np.int32).T, *statistics.T):
            digests = digests * np.uint64(0x100000001B3) ^ column.astype(np.uint64)
        _, kept = np.unique(digests ^ sentences.astype(np.uint64) << np.uint64(40), return_index=True)
        kept = kept[np.lexsort((kept, sentences[kept]))]
        return type(self)(np.bincount(sentences[kept]), features[kept], statistics[kept])

    def scores(self, weights: Vector) -> NDArray[np.float64]:
        return _project(self.features, weights)

    def bleu(self, weights: Vector) -> float:
        """That of the translations which these weights choose."""
        return self.line_search(self.scores(weights), np.zeros(len(self.features)))[1]

    def line_search(
        self,
        scores: NDArray[np.float64],
        slopes: NDArray[np.float64],
        least: float = -np.inf,
        most: float = np.inf,
    ) -> tuple[float, float]:
        """The step within limits for which `scores + step * slopes` choose best, and the BLEU it gives."""
        sums, steps, changes = _envelopes(offsets_of(self.sizes), scores, slopes, self.statistics)
        order = np.argsort(steps, kind="stable")
        bounds = np.concatenate([[-np.inf], steps[order], [np.inf]]).clip(least, most)
        values = _bleu_after_each(sums, changes[order], self.statistics)
        values[np.diff(bounds) < _NARROWEST] = -1.0
        best = np.flatnonzero(values == values.max())
        nearest = best[np.argmin(np.maximum(bounds[best], -bounds[best + 1]))]
        low, high = bounds[nearest : nearest + 2]
        if low < 0 < high:
            return 0.0, values[nearest]
        step = high - _BEYOND if low == -np.inf else low + _BEYOND if high == np.inf else (low + high) / 2
        return step, values[nearest]


def optimise(
    lists: Lists, weights: Vector, free: Indices, random: np.random.Generator, box: tuple[Vector, Vector]
) -> tuple[Vector, float]:
    """Move the `free` weights along each axis and as many random directions, while BLEU rises.

    Each stays between its lowest and highest value in `box`.
    """
    scores, best = lists.scores(weights), lists.bleu(weights)
    for _ in range(_MOST_SWEEPS):
        before = best
        directions = np.zeros((2 * len(free), len(weights)))
        directions[:, free] = np.vstack([np.eye(len(free)), random.normal(size=(len(free), len(free)))])
        for direction in random.permutation(directions):
            direction /= np.abs(direction).sum()
            slopes = lists.scores(direction)
            moved = np.flatnonzero(direction)
            limits = np.sort([(edge - weights)[moved] / direction[moved] for edge in box], axis=0)
            step, value = lists.line_search(scores, slopes, limits[0].max(), limits[1].min())
            if value > best:
                weights, scores, best = weights + step * direction, scores + step * slopes, value
        if best < before + _LEAST_GAIN:
            break
    return weights, best


@compiled
def _project(features: NDArray[np.float32], weights: Vector) -> NDArray[np.float64]:
    out = np.empty(len(features))
    for row in range(len(features)):
        total = 0.0
        for column in range(len(weights)):
            total += features[row, column] * weights[column]
        out[row] = total
    return out


@compiled
def _envelopes(
    offsets: Indices, scores: NDArray[np.float64], slopes: NDArray[np.float64], statistics: NDArray[np.int32]
) -> tuple[Indices, NDArray[np.float64], Indices]:
    """The statistics at a step of minus infinity; the steps where a choice changes; from which to which."""
    sums, count = np.zeros(statistics.shape[1], np.int64), 0
    steps, changes = np.empty(len(scores)), np.empty((len(scores), 2), np.int64)
    for sentence in range(len(offsets) - 1):
        rows = range(offsets[sentence], offsets[sentence + 1])
        top = offsets[sentence]
        for row in rows:
            if slopes[row] < slopes[top] or (slopes[row] == slopes[top] and scores[row] > scores[top]):
                top = row
        for column in range(len(sums)):
            sums[column] += statistics[top, column]
        while True:  # on to the line that overtakes this one first
            step, successor, score, slope = np.inf, top, scores[top], slopes[top]
            for row in rows:
                crossing = (score - scores[row]) / (slopes[row] - slope) if slopes[row] > slope else np.inf
                if crossing < step:
                    step, successor = crossing, row
            if successor == top:
                break
            steps[count], changes[count, 0], changes[count, 1] = step, top, successor
            top, count = successor, count + 1
    return sums, steps[:count], changes[:count]


@compiled
def _bleu_after_each(sums: Indices, changes: Indices, statistics: NDArray[np.int32]) -> NDArray[np.float64]:
    values = np.empty(len(changes) + 1)
    values[0] = bleu(sums)
    for index in range(len(changes)):
        for column in range(len(sums)):
            sums[column] += statistics[changes[index, 1], column] - statistics[changes[index, 0], column]
        values[index + 1] = bleu(sums)
    return values
