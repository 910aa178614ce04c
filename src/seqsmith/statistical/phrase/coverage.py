"""Which source words are translated, and what the others are likely to cost.

A coverage is the first untranslated word, the `gap`, and a bit for each word after it: bit i is word gap + i.
The distortion limit keeps all translated words near the gap, so one integer serves any length of sentence.
"""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.table import DISCONTINUOUS, MONOTONE, SWAP

WIDEST_DISTORTION = 60


@compiled
def cover(gap: int, covered: int, start: int, length: int) -> tuple[int, int]:
    covered |= ((1 << length) - 1) << (start - gap)
    while covered & 1:
        gap, covered = gap + 1, covered >> 1
    return gap, covered


@compiled
def orientation(previous_start: int, previous_end: int, start: int, end: int) -> int:
    return MONOTONE if start == previous_end else SWAP if end == previous_start else DISCONTINUOUS


@compiled
def future_scores(spans: Indices, estimates: NDArray[np.float64], limit: int) -> NDArray[np.float64]:
    """The best estimate for the words from each start on, by their number; in column 0, for all of them."""
    words, longest = spans.shape[:2]
    future = np.zeros((words + 1, limit + 1))
    for start in range(words - 1, -1, -1):
        for column in range(min(limit, words - start) + 1):
            size, best = column if column else words - start, -np.inf
            for length in range(1, min(size, longest) + 1):
                if spans[start, length - 1, 0] < spans[start, length - 1, 1]:
                    rest = future[start + length, column - length if column else 0] if length < size else 0.0
                    best = max(best, estimates[spans[start, length - 1, 0]] + rest)
            future[start, column] = best
    return future


@compiled
def outlook(future: NDArray[np.float64], gap: int, covered: int, end: int, jump_weight: float) -> float:
    """The estimate for every untranslated stretch, less the jumps that cannot be avoided from `end`."""
    if gap == len(future) - 1:
        return 0.0
    total, jumps, start, word = 0.0, abs(end - gap), gap, gap
    while covered:
        if covered & 1:
            if start < word:
                total += future[start, word - start]
            start, jumps = word + 1, jumps + 1
        word, covered = word + 1, covered >> 1
    return total + future[start, 0] - jump_weight * jumps
