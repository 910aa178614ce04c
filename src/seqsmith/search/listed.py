"""Searching among a few symbols for each sequence, which are numbered by their places in its list."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.search.beam import Hypothesis
from seqsmith.search.stepper import Stepper
from seqsmith.search.top_k import Scores


class Listed:
    """`inner` is fed symbols, and scores places. Each of the `lists` starts with the control symbols."""

    def __init__(self, inner: Stepper, lists: NDArray[np.int64]) -> None:
        self._inner, self._lists, self._rows = inner, lists, np.arange(len(lists))[:, None]

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        return self._inner.step(self._lists[self._rows, tokens], position)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._rows = self._rows[sequences]
        self._inner.select(sequences, beams)

    def in_symbols(self, found: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
        return [
            [
                Hypothesis(symbols[one.tokens].tolist(), one.log_probability, one.score, one.capped)
                for one in own
            ]
            for own, symbols in zip(found, self._lists, strict=True)
        ]
