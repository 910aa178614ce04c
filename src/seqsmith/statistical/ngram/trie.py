"""The n-grams of a back-off model as flat arrays. This is the stored form."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, START

Ids = NDArray[np.int32]
Weights = NDArray[np.float32]

_TYPES = {
    "sizes": np.int64,
    "words": np.int32,
    "log_probs": np.float32,
    "children": np.int32,
    "backoffs": np.float32,
}


class Level(NamedTuple):
    """The n-grams of one order, sorted by context and then by last word."""

    contexts: Ids  # indices into the level below
    words: Ids
    log_probs: Weights
    backoffs: Weights


class Trie(NamedTuple):
    """All levels end to end. The first has every symbol, and the last has no children or back-offs.

    The n-grams that extend one n-gram are adjacent, so their number is all that the tree's shape needs.
    Weights are natural logarithms.
    """

    sizes: NDArray[np.int64]
    words: Ids
    log_probs: Weights
    children: Ids
    backoffs: Weights

    @classmethod
    def of_levels(cls, levels: Sequence[Level]) -> Self:
        sizes = np.array([len(level.words) for level in levels], np.int64)
        children, backoffs = np.empty(sizes[:-1].sum(), np.int32), np.empty(sizes[:-1].sum(), np.float32)
        for end, size, level, above in zip(np.cumsum(sizes), sizes, levels, levels[1:], strict=False):
            children[end - size : end] = np.bincount(above.contexts, minlength=size)
            backoffs[end - size : end] = level.backoffs
        words = np.concatenate([level.words for level in levels], dtype=np.int32)
        log_probs = np.concatenate([level.log_probs for level in levels], dtype=np.float32)
        return cls(sizes, words, log_probs, children, backoffs)

    @classmethod
    def checked(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the trie of stored arrays. Raise `ValueError` unless they are safe for compiled code."""
        for name, kind in _TYPES.items():
            _require(name in arrays, f"'{name}' is missing")
            _require(arrays[name].dtype == kind and arrays[name].ndim == 1, f"'{name}' has the wrong type")
        trie = cls(*(np.require(arrays[name], requirements=["C", "A", "W"]) for name in _TYPES))
        trie._check_shape()
        trie._check_content()
        return trie

    def _check_shape(self) -> None:
        sizes = self.sizes.tolist()
        _require(bool(sizes) and sizes[0] >= CONTROL_SYMBOLS and min(sizes) >= 0, "the sizes are impossible")
        _require(
            len(self.words) == len(self.log_probs) == sum(sizes)
            and len(self.children) == len(self.backoffs) == sum(sizes[:-1]),
            "the lengths do not match the sizes",
        )
        levels = np.split(self.children, np.cumsum(sizes[:-1], dtype=np.int64))[:-1]
        _require(
            self.children.min(initial=0) >= 0
            and [level.sum(dtype=np.int64) for level in levels] == sizes[1:],
            "the numbers of children do not match the sizes",
        )

    def _check_content(self) -> None:
        symbols = self.sizes[0]
        longer = self.words[symbols:]
        _require(np.array_equal(self.words[:symbols], np.arange(symbols)), "the unigrams are out of order")
        _require(((longer >= START) & (longer < symbols)).all(), "a word is outside the vocabulary")
        ascending = np.ones(len(longer) + 1, bool)
        ascending[1:-1] = longer[1:] > longer[:-1]
        ascending[np.cumsum(self.children)] = True  # where the children of the next n-gram begin
        _require(ascending.all(), "n-grams are repeated or out of order")
        _require((self.log_probs < np.inf).all(), "a probability is not a number")
        _require(np.isfinite(self.backoffs).all(), "a back-off weight is not a number")


def _require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise ValueError(f"the n-gram arrays are damaged: {problem}")
