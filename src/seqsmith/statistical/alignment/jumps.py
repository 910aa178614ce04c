"""The HMM alignment model, in which a link's position depends on the jump from the previous link.

A jump is either near, with a probability for each width up to `REACH`, or far, with a uniform landing
position. So a step's cost is linear in the sentence's length, not quadratic. A path starts before the first
given word and ends with a jump to the position after the last. Jumps out of the sentence are lost.
"""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.statistical.alignment.positions import Direction, PositionModel

REACH = 7
FAR = 2 * REACH + 1  # a row of parameters holds the near jumps from -REACH on, then the far one

_MARGIN = REACH + 1  # a row of states holds zeros, the start, the given words, and zeros again
_LANES = 8  # loops run to a multiple of this, so that they are vector instructions to the end
_PADDING = 2 * _MARGIN + _LANES
_SHARED_WEIGHT = 60  # pseudo-count of the shared distribution in each word's own


class HMM(PositionModel):
    """Jump probabilities, with a row for each of the `own_rows` commonest words and a last for all others."""

    own_rows: ClassVar[int] = 0

    @classmethod
    def initial(cls, words: int) -> Self:
        near = 0.6 ** np.abs(np.arange(-REACH, REACH + 1) - 1)
        shared = np.append(0.5 * near / near.sum(), 0.5)
        return cls(np.tile(shared, (min(words, cls.own_rows) + 1, 1)).astype(np.float32))

    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        heights, widths, links, nulls, words = direction
        grids = np.empty((2, ((heights + 1) * (widths + _PADDING)).max()), np.float32)
        rows = np.empty((3, max(heights.max(), widths.max()) + _PADDING), np.float32)
        kinds = np.minimum(words, len(self.parameters) - 1)
        return _infer(heights, widths, links, nulls, kinds, self.parameters, statistics, grids, rows)

    def updated(self, statistics: NDArray[np.float64]) -> Self:
        shared = statistics.sum(0) + 1e-6 * (1 + statistics.sum())  # no jump becomes impossible
        shared /= shared.sum()
        own = statistics[:-1] + _SHARED_WEIGHT * shared
        return type(self)(np.vstack([own / own.sum(1, keepdims=True), shared]).astype(np.float32))


class LexicalisedHMM(HMM):
    """Frequent words have their own jump probabilities: an adjective may step back, for instance."""

    own_rows = 500


@compiled
def _infer(
    heights: NDArray,
    widths: NDArray,
    links: NDArray,
    nulls: NDArray,
    kinds: NDArray,
    table: NDArray,
    counts: NDArray,
    grids: NDArray,
    rows: NDArray,
) -> float:
    """Run the forward-backward algorithm on each pair, and return the log-likelihood."""
    likelihood, start, token = 0.0, 0, 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        if height:
            words, unlinked, own = links[start:], nulls[token : token + height], kinds[token:]
            likelihood += _forward(width, words, unlinked, own, table, grids[0], grids[1], rows[0])
            _backward(width, words, unlinked, own, table, grids[0], grids[1], rows, counts)
        start, token = start + height * width, token + height
    return likelihood


@compiled
def _forward(
    width: int,
    links: NDArray,
    nulls: NDArray,
    kinds: NDArray,
    table: NDArray,
    states: NDArray,
    reached: NDArray,
    scales: NDArray,
) -> float:
    """Run the forward pass over one pair, and return its log-likelihood.

    It fills `states` with the distribution of the last link before each word, and `reached` with that of the
    position after the jump.
    """
    height, stride, likelihood = len(nulls), width + _PADDING, 0.0
    for place in range((height + 1) * stride):
        states[place] = 0
    states[_MARGIN - 1] = 1
    for row in range(height):
        before, after, reach = states[row * stride :], states[(row + 1) * stride :], reached[row * stride :]
        words, null, jumps = links[row * width :], nulls[row], table[kinds[row]]
        far = jumps[FAR] / np.float32(width)
        for column in range((width + _LANES - 1) // _LANES * _LANES):
            value = far
            for jump in range(FAR):
                value += jumps[jump] * before[column + (_MARGIN + REACH - jump)]
            reach[column] = value
        total = null
        for column in range(width):
            total += reach[column] * words[column]
        scale = scales[row] = np.float32(1) / total
        likelihood += math.log(total)
        after[_MARGIN - 1] = before[_MARGIN - 1] * null * scale
        for column in range(width):
            after[column + _MARGIN] = (
                reach[column] * words[column] + before[column + _MARGIN] * null
            ) * scale
    total = table[-1, FAR] / np.float32(width)
    for jump in range(REACH + 1, FAR):
        total += table[-1, jump] * states[height * stride + width + _MARGIN + REACH - jump]
    scales[height] = np.float32(1) / total
    return likelihood + math.log(total)


@compiled
def _backward(
    width: int,
    links: NDArray,
    nulls: NDArray,
    kinds: NDArray,
    table: NDArray,
    states: NDArray,
    reached: NDArray,
    rows: NDArray,
    counts: NDArray,
) -> None:
    """Turn `links` and `nulls` into posteriors, and add the expected jumps to `counts`."""
    height, stride = len(nulls), width + _PADDING
    # Backward probabilities: `ahead` from each state, counted from the start; `landing` on jumping to each.
    scales, ahead, landing = rows[0], rows[1], rows[2]
    for place in range(stride):
        ahead[place] = landing[place] = 0
    landed = landing[_MARGIN + width] = scales[height]
    kind, stay = len(table) - 1, np.float32(0)
    for row in range(height, -1, -1):
        if row < height:
            words, reach, scale = links[row * width :], reached[row * stride :], scales[row]
            kind, stay = kinds[row], nulls[row] * scale
            landed = linked = landing[_MARGIN + width] = np.float32(0)
            for column in range(width):
                value = landing[column + _MARGIN] = words[column] * ahead[column + 1] * scale
                posterior = words[column] = value * reach[column]
                landed += value
                linked += posterior
            nulls[row] = max(np.float32(1) - linked, np.float32(0))
        before, jumps, tally = states[row * stride :], table[kind], counts[kind]
        far = jumps[FAR] / np.float32(width) * landed
        tally[FAR] += far
        for column in range(width + 1):
            state = before[column + _MARGIN - 1]
            if state > 1e-6:  # most states are unlikely, and add nothing
                for jump in range(FAR):
                    tally[jump] += state * jumps[jump] * landing[column + jump]
        for column in range((width + _LANES) // _LANES * _LANES):
            value = far + stay * ahead[column]
            for jump in range(FAR):
                value += jumps[jump] * landing[column + jump]
            ahead[column] = value
