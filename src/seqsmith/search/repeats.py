"""Blocking repeated n-grams."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.search.stepper import Constraint, Stepper
from seqsmith.search.top_k import Scores


class NoRepeat(Constraint):
    """No run of `size` tokens is written twice. Each sequence's first `exempt` tokens may repeat."""

    def __init__(self, inner: Stepper, size: int, exempt: NDArray[np.int64]) -> None:
        super().__init__(inner, len(exempt))
        self._size, self._exempt = size, exempt

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        if position:
            self.states = np.concatenate([self.states, tokens[:, :, None]], 2)
        if position < self._size:
            return
        ngrams = sliding_window_view(self.states, self._size, axis=2)  # [batch, beam, start, size]
        latest = self.states[:, :, None, position - self._size + 1 :]
        repeats = (ngrams[..., :-1] == latest).all(3) & (ngrams[..., -1] != END)
        repeats[self._exempt[self.rows] > position] = False
        rows, beams, starts = np.nonzero(repeats)
        scores[rows, beams, ngrams[rows, beams, starts, -1]] = -np.inf
