"""How long outputs may be, and must be."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.search.settings import SearchSettings
from seqsmith.search.stepper import Constraint, Stepper
from seqsmith.search.top_k import Scores


def length_limits(
    settings: SearchSettings, source_tokens: NDArray[np.int64], room: NDArray[np.int64] | int, most: int
) -> NDArray[np.int64]:
    """The most tokens in each output. `room` is added for what it must hold, unless `max_length` is set."""
    if settings.max_length is not None:
        return np.full(len(source_tokens), min(settings.max_length, most))
    scaled = np.minimum(np.ceil(settings.max_length_ratio * source_tokens), most).astype(np.int64)
    limits = np.maximum(scaled, settings.min_length - 1) + min(settings.max_length_extra, most) + room
    return np.minimum(limits, most)


class MinLength(Constraint):
    def __init__(self, inner: Stepper, batch: int, length: int) -> None:
        super().__init__(inner, batch)
        self._length = length

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        if position < self._length:
            scores[:, :, END] = -np.inf
