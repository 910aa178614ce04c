"""Clusters words by their bigram contexts, for a class-based language model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences

_MOST_PASSES = 8
_TABULATED = 1 << 16


class _Neighbours(NamedTuple):
    """For each word, the distinct words on one side of it."""

    offsets: Indices
    words: Indices
    counts: Indices


def cluster_words(text: Sequences, words: int, classes: int) -> NDArray[np.int32]:
    """Return each word's class, by the exchange algorithm, which maximises the class bigram likelihood."""
    stream = np.append(np.insert(text.ids, np.cumsum(text.lengths) - text.lengths, words), words)
    left, right = stream[:-1].astype(np.int64), stream[1:].astype(np.int64)
    counts = np.bincount(left, minlength=words + 1)
    commonest = np.argsort(-counts[:words], kind="stable")
    class_of = np.full(words + 1, classes)  # the boundary between sentences keeps a class to itself
    class_of[commonest] = np.minimum(np.arange(words), classes - 1)
    bigrams = np.bincount(class_of[left] * (classes + 1) + class_of[right], minlength=(classes + 1) ** 2)
    bigrams = bigrams.reshape(classes + 1, classes + 1)
    before, after = _neighbours(right, left, words), _neighbours(left, right, words)
    table = np.arange(_TABULATED) * np.log(np.maximum(np.arange(_TABULATED), 1))
    seen = commonest[: np.count_nonzero(counts[:words])]
    for _ in range(_MOST_PASSES):
        if not _exchange(seen, counts, before, after, class_of, bigrams, bigrams.sum(axis=1), table):
            break
    return class_of[:words].astype(np.int32)


def _neighbours(own: Indices, other: Indices, words: int) -> _Neighbours:
    pairs, counts = np.unique(own << 32 | other, return_counts=True)
    return _Neighbours(np.searchsorted(pairs >> 32, np.arange(words + 1)), pairs & 0xFFFFFFFF, counts)


@compiled
def _growth(count: int, added: int, table: NDArray[np.float64]) -> float:
    """Return how much n log n grows when `added` is added to `count`."""
    total = count + added
    if total < _TABULATED:
        return table[total] - table[count]
    return total * np.log(total) - count * np.log(max(count, 1))


@compiled
def _by_class(word: int, neighbours: _Neighbours, class_of: Indices, classes: int) -> tuple[Indices, int]:
    """Return the counts of a word's neighbours by class, and how often it is its own neighbour."""
    counts, itself = np.zeros(classes, np.int64), 0
    for index in range(neighbours.offsets[word], neighbours.offsets[word + 1]):
        if neighbours.words[index] == word:
            itself = neighbours.counts[index]
        else:
            counts[class_of[neighbours.words[index]]] += neighbours.counts[index]
    return counts, itself


@compiled
def _shift(bigrams: Indices, home: int, left: Indices, right: Indices, itself: int, sign: int) -> None:
    for other in range(len(bigrams)):
        bigrams[other, home] += sign * left[other]
        bigrams[home, other] += sign * right[other]
    bigrams[home, home] += sign * itself


@compiled
def _exchange(
    order: Indices,
    counts: Indices,
    before: _Neighbours,
    after: _Neighbours,
    class_of: Indices,
    bigrams: Indices,
    sizes: Indices,
    table: NDArray[np.float64],
) -> int:
    """Move each word to its best class in turn, and return the number that moved."""
    moved, classes = 0, len(bigrams) - 1
    gains = np.empty(classes)
    for word in order:
        left, itself = _by_class(word, before, class_of, classes + 1)
        right, _ = _by_class(word, after, class_of, classes + 1)
        best = class_of[word]
        _shift(bigrams, best, left, right, itself, -1)
        sizes[best] -= counts[word]
        for home in range(classes):
            gains[home] = _growth(bigrams[home, home], left[home] + right[home] + itself, table)
            gains[home] -= 2 * _growth(sizes[home], counts[word], table)
        for other in range(classes + 1):
            for home in range(classes if left[other] or right[other] else 0):
                if home != other:
                    gains[home] += _growth(bigrams[other, home], left[other], table)
                    gains[home] += _growth(bigrams[home, other], right[other], table)
        for home in range(classes):
            if gains[home] > gains[best] + 1e-9:
                best = home
        _shift(bigrams, best, left, right, itself, 1)
        sizes[best] += counts[word]
        moved += best != class_of[word]
        class_of[word] = best
    return moved
