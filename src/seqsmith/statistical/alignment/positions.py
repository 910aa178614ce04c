"""The position (distortion) models that link each word independently: IBM 1, IBM 2 and the diagonal.

A direction generates the words of one side from those of the other, the given side. Its grids have a row for
each generated word. A pair has words on both sides or on neither.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled

_LONGEST = 40  # IBM 2 stretches the table of this length over longer sentences
_SPAN = _LONGEST * (_LONGEST + 1) // 2


class Direction(NamedTuple):
    """A block of pairs, arranged for one direction."""

    heights: NDArray[np.int64]  # [pairs]: generated words
    widths: NDArray[np.int64]  # [pairs]: given words
    links: NDArray[np.float32]  # [cells]
    nulls: NDArray[np.float32]  # [generated tokens]: the same for having no partner
    words: NDArray[np.int32]  # [generated tokens], numbered from the most frequent


@dataclass(frozen=True)
class PositionModel(ABC):
    """A distribution over the position of the given word that a generated word links to."""

    parameters: NDArray[np.float32]

    @classmethod
    @abstractmethod
    def initial(cls, words: int) -> Self:
        """Return the model that EM starts from, for a generated side with this many distinct words."""

    @abstractmethod
    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        """Turn emissions into posteriors in place, add to `statistics`, and return the log-likelihood."""

    @abstractmethod
    def updated(self, statistics: NDArray[np.float64]) -> Self: ...

    def empty_statistics(self) -> NDArray[np.float64]:
        return np.zeros(self.parameters.shape)


class Uniform(PositionModel):
    """IBM 1: all positions are equally likely."""

    @classmethod
    def initial(cls, words: int) -> Self:
        return cls(np.zeros(0, np.float32))

    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        return _normalise(*direction[:4])

    def updated(self, statistics: NDArray[np.float64]) -> Self:
        return self


class Absolute(PositionModel):
    """IBM 2: a probability for each given position, generated position and pair of lengths."""

    @classmethod
    def initial(cls, words: int) -> Self:
        return cls(np.ones(_SPAN * _SPAN, np.float32))

    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        places = np.empty(len(direction.links), np.int64)
        _find_places(direction.heights, direction.widths, places)
        _weigh(direction.heights, direction.widths, direction.links, self.parameters[places])
        likelihood = _normalise(*direction[:4])
        statistics += np.bincount(places, direction.links, len(statistics))
        return likelihood

    def updated(self, statistics: NDArray[np.float64]) -> Self:
        return type(self)((statistics + 1e-6).astype(np.float32))  # rows are normalised where they are used


class Diagonal(PositionModel):
    """Dyer, Chahuneau and Smith's model: links fall off with their distance from the diagonal."""

    @classmethod
    def initial(cls, words: int) -> Self:
        return cls(np.array([4.0], np.float32))

    def empty_statistics(self) -> NDArray[np.float64]:
        return np.zeros(2)

    def infer(self, direction: Direction, statistics: NDArray[np.float64]) -> float:
        return _infer_diagonal(*direction[:4], float(self.parameters[0]), statistics)

    def updated(self, statistics: NDArray[np.float64]) -> Self:
        """Return the model after one Newton step on the tension."""
        slope, curvature = statistics
        step = slope / curvature if curvature > 1e-6 else 0.0
        return type(self)(np.clip(self.parameters + step, 0.1, 14).astype(np.float32))


@compiled
def _normalise(heights: NDArray, widths: NDArray, links: NDArray, nulls: NDArray) -> float:
    """Turn emissions into posteriors under uniform positions, and return the log-likelihood."""
    likelihood, start, token = 0.0, 0, 0
    for pair in range(len(heights)):
        width = widths[pair]
        for _ in range(heights[pair]):
            row, share = links[start : start + width], 1 / width
            linked = np.float32(0)
            for column in range(width):
                linked += row[column]
            total = nulls[token] + linked * share
            factor = np.float32(share / total)
            for column in range(width):
                row[column] *= factor
            nulls[token] /= total
            likelihood += math.log(total)
            start, token = start + width, token + 1
    return likelihood


@compiled
def _find_places(heights: NDArray, widths: NDArray, places: NDArray) -> None:
    """Fill `places` with each cell's index in IBM 2's table."""
    cell = 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        rows, columns = min(height, _LONGEST), min(width, _LONGEST)
        for row in range(height):
            first = (rows * (rows - 1) // 2 + row * rows // height) * _SPAN + columns * (columns - 1) // 2
            for column in range(width):
                places[cell] = first + (column if columns == width else column * columns // width)
                cell += 1


@compiled
def _weigh(heights: NDArray, widths: NDArray, links: NDArray, weights: NDArray) -> None:
    """Multiply by the weights, scaled to a mean of 1 in each row."""
    start = 0
    for pair in range(len(heights)):
        width = widths[pair]
        for _ in range(heights[pair]):
            total = 0.0
            for cell in range(start, start + width):
                total += weights[cell]
            for cell in range(start, start + width):
                links[cell] *= weights[cell] * (width / total)
            start += width


@compiled
def _infer_diagonal(
    heights: NDArray, widths: NDArray, links: NDArray, nulls: NDArray, tension: float, statistics: NDArray
) -> float:
    likelihood, slope, curvature, start, token = 0.0, 0.0, 0.0, 0, 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        across, down = 1 / width, 1 / height
        # exp(-t|x - y|) is the smaller of e^tx e^-ty and e^-tx e^ty, so a pair needs only two exponentials.
        step, row_step = math.exp(tension * across), math.exp(tension * down)
        back, row_rise = 1 / step, 1.0
        for position in range(height):
            row = links[start : start + width]
            row_rise *= row_step
            rise, fall, offset = 1 / row_rise, row_rise, -(position + 1) * down
            mass = first_moment = second_moment = linked = linked_distance = 0.0
            for column in range(width):
                rise, fall, offset = rise * step, fall * back, offset + across
                prior, distance = min(rise, fall), abs(offset)
                joint = row[column] * prior
                row[column] = joint
                mass += prior
                first_moment += prior * distance
                second_moment += prior * distance * distance
                linked += joint
                linked_distance += joint * distance
            share = 1 / mass
            total = nulls[token] + linked * share
            factor, mean = share / total, first_moment * share
            for column in range(width):
                row[column] *= np.float32(factor)
            nulls[token] /= total
            likelihood += math.log(total)
            slope += (linked * mean - linked_distance) * factor
            curvature += linked * factor * (second_moment * share - mean * mean)
            start, token = start + width, token + 1
    statistics[0] += slope
    statistics[1] += curvature
    return likelihood
