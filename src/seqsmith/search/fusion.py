"""Shallow fusion: a language model's weighted log-probabilities are added to another model's at each step."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import UNKNOWN
from seqsmith.search.stepper import Stepper
from seqsmith.search.top_k import Scores, on_host


class Fused:
    """Symbols past the language model's `symbols`, which only copying writes, count as unknown to it."""

    def __init__(self, main: Stepper, language_model: Stepper, symbols: int, weight: float) -> None:
        self._main, self._language_model, self._symbols, self._weight = main, language_model, symbols, weight

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        scores = on_host(self._main.step(tokens, position))
        known = np.where(tokens < self._symbols, tokens, UNKNOWN)
        added = self._weight * on_host(self._language_model.step(known, position))
        scores[:, :, : self._symbols] += added
        scores[:, :, self._symbols :] += added[:, :, UNKNOWN, None]
        return scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._main.select(sequences, beams)
        self._language_model.select(sequences, beams)
