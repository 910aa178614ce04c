"""Forcing the start of an output."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.search.stepper import Constraint, Stepper
from seqsmith.search.top_k import Scores


class Prefix(NamedTuple):
    tokens: Sequence[int] = ()
    not_next: NDArray[np.int64] | None = None  # symbols that would spoil it by following
    other_last: int | None = None  # a symbol that spells the last token too


class ForcePrefix(Constraint):
    def __init__(self, inner: Stepper, prefixes: Sequence[Prefix]) -> None:
        super().__init__(inner, len(prefixes))
        self._prefixes = prefixes

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        for row, sequence in enumerate(self.rows.tolist()):
            forced, not_next, other_last = self._prefixes[sequence]
            if position < len(forced):
                wanted = [forced[position]]
                if other_last is not None and position == len(forced) - 1:
                    wanted.append(other_last)
                kept = scores[row][:, wanted]
                scores[row] = -np.inf
                scores[row][:, wanted] = kept
            elif position == len(forced) and not_next is not None:
                scores[row][:, not_next] = -np.inf
