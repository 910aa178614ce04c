"""The HMM: a word's partner lies a jump away from that of the last linked word.

A jump is either near, with a probability for each width up to `REACH`, or far, landing anywhere alike. A
step so costs time in proportion to the sentence's length, not to its square. The walk starts before the
first given word and ends with a jump to the place after the last.
"""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.statistical.alignment.positions import Direction, Positions

REACH = 7
_NEAR = 2 * REACH + 1  # parameters: the near jumps from -REACH on, then the far one
_MARGIN = REACH + 1  # zeros around a row of states; the place just before the first word is the start


class Jumps(Positions):
    @classmethod
    def initial(cls) -> Self:
        near = 0.6 ** np.abs(np.arange(-REACH, REACH + 1) - 1)
        return cls(np.append(0.5 * near / near.sum(), 0.5).astype(np.float32))

    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        tallest, widest = int(direction.heights.max()), int(direction.widths.max())
        room = int(((direction.heights + 1) * (direction.widths + 2 * _MARGIN + 8)).max())
        states, reached = np.empty((2, room), np.float32)
        ahead, arriving = np.empty((2, widest + 2 * _MARGIN + 8), np.float32)
        scales, near = np.empty(tallest, np.float32), np.empty(_NEAR + 1, np.float32)
        return _infer(*direction, self.parameters, statistics, states, reached, ahead, arriving, scales, near)

    def updated(self, statistics: NDArray[np.float64]) -> Self:
        counts = statistics + 1e-6 * (1 + statistics.sum())  # no jump becomes impossible
        return type(self)((counts / counts.sum()).astype(np.float32))


@compiled
def _infer(heights, widths, links, nulls, jumps, statistics, states, reached, ahead, arriving, scales, near):  # type: ignore
    likelihood, start, token = 0.0, 0, 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        if width == 0 or height == 0:
            for row in range(height):
                likelihood += math.log(nulls[token + row])
                nulls[token + row] = 1
            token += height
            continue
        stride = width + 2 * _MARGIN + 8
        far = np.float32(jumps[_NEAR] / width)
        states[: (height + 1) * stride] = 0
        states[_MARGIN - 1] = 1
        for row in range(height):
            before, after = states[row * stride :], states[(row + 1) * stride :]
            words, reach, null = links[start + row * width :], reached[row * stride :], nulls[token + row]
            for column in range((width + 7) // 8 * 8):
                value = far
                for jump in range(_NEAR):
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
        last = states[height * stride :]
        total = far
        for jump in range(REACH + 1, _NEAR):
            total += jumps[jump] * last[width + _MARGIN + REACH - jump]
        likelihood += math.log(total)
        arriving[:stride] = 0
        ahead[:stride] = 0
        near[:] = 0
        arrived = arriving[_MARGIN + width] = np.float32(1) / total
        for jump in range(REACH + 1, _NEAR):
            near[jump] += arrived * last[width + _MARGIN + REACH - jump]
        stay = np.float32(0)
        for row in range(height - 1, -1, -1):
            statistics[_NEAR] += far * arrived
            for column in range((width + 8) // 8 * 8):  # from the start on
                value = far * arrived + stay * ahead[column]
                for jump in range(_NEAR):
                    value += jumps[jump] * arriving[column + jump]
                ahead[column] = value
            arriving[_MARGIN + width] = 0
            before, words, reach = (
                states[row * stride :],
                links[start + row * width :],
                reached[row * stride :],
            )
            arrived, linked, scale = np.float32(0), np.float32(0), scales[row]
            for column in range(width):
                value = arriving[column + _MARGIN] = words[column] * ahead[column + 1] * scale
                words[column] = value * reach[column]
                arrived += value
                linked += value * reach[column]
            for jump in range(_NEAR):
                value = np.float32(0)
                for column in range(width):
                    value += arriving[column + _MARGIN] * before[column + (_MARGIN + REACH - jump)]
                near[jump] += value
            stay = nulls[token + row] * scale
            nulls[token + row] = max(np.float32(1) - linked, np.float32(0))
        statistics[_NEAR] += far * arrived
        for jump in range(_NEAR):
            statistics[jump] += near[jump] * jumps[jump]
        start, token = start + height * width, token + height
    return likelihood
