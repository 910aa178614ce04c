"""The E-step: posteriors of links in both directions, and the counts that they add up to."""

import math
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled, map_in_threads
from seqsmith.statistical.alignment.grid import Block
from seqsmith.statistical.alignment.positions import Direction, PositionModel

FORWARD, REVERSE = 0, 1  # a direction's number is that of its given side

# Counts are whole multiples of 1 / _UNIT, so their sums are the same in any order, on any number of threads.
_UNIT = 2.0**30
_TALLY_BYTES = 2**30  # for all threads together, if there are more than two


class Emissions(NamedTuple):
    """Translation probabilities of generated words, times the prior of having a link or having none."""

    entries: NDArray[np.float32]  # [entries, direction]
    nulls: Sequence[NDArray[np.float32]]  # for each direction, [generated words]


class Counts(NamedTuple):
    """The expected counts of links between words, and of words with no link."""

    entries: NDArray  # [entries, direction]; one column serves both directions if they agree
    nulls: Sequence[NDArray]  # for each direction, [generated words]


class Expectations(NamedTuple):
    counts: Counts
    statistics: list[NDArray[np.float64]]  # of each direction's position model
    likelihoods: NDArray[np.float64]  # [direction], as logarithms


def block_posteriors(
    block: Block, emissions: Emissions, positions: Sequence[PositionModel]
) -> tuple[list[Direction], list[NDArray], list[float]]:
    """Return each direction's posteriors, position statistics and log-likelihood for a block."""
    links = np.empty((2, len(block.cells)), np.float32)
    _gather(*block.lengths, block.cells, emissions.entries, *links)
    directions, statistics, likelihoods = [], [], []
    for given, model in enumerate(positions):
        heights, words = block.lengths[1 - given], block.words[1 - given]
        nulls = emissions.nulls[given][words]
        directions.append(Direction(heights, block.lengths[given], links[given], nulls, words))
        statistics.append(model.empty_statistics())
        likelihoods.append(model.infer(directions[-1], statistics[-1]))
    return directions, statistics, likelihoods


def expect(
    blocks: Sequence[Block],
    emissions: Emissions,
    positions: Sequence[PositionModel],
    agree: bool,
    threads: int,
) -> Expectations:
    """Run the E-step over the corpus. With `agree`, links count by both directions' posteriors together."""
    shapes = [
        (len(emissions.entries), 1 if agree else 2),
        *(nulls.shape for nulls in emissions.nulls),
        *(model.empty_statistics().shape for model in positions),
    ]
    threads = max(1, min(threads, len(blocks), max(2, _TALLY_BYTES // (1 + 8 * math.prod(shapes[0])))))
    tallies: SimpleQueue[list[NDArray[np.int64]]] = SimpleQueue()
    for _ in range(threads):
        tallies.put([np.zeros(shape, np.int64) for shape in shapes])

    def count(block: Block) -> list[float]:
        directions, statistics, likelihoods = block_posteriors(block, emissions, positions)
        tally = tallies.get()
        try:
            _count_links(*block.lengths, block.cells, *(one.links for one in directions), tally[0])
            for given, direction in enumerate(directions):
                _count_nulls(direction.words, direction.nulls, tally[1 + given])
                tally[3 + given] += (statistics[given] * _UNIT).astype(np.int64)
        finally:
            tallies.put(tally)
        return likelihoods

    likelihoods = np.sum([[0.0, 0.0], *map_in_threads(count, blocks, threads)], axis=0)
    totals = tallies.get()
    while not tallies.empty():
        for sums, values in zip(totals, tallies.get(), strict=True):
            sums += values
    entries, *nulls = (np.multiply(sums, 1 / _UNIT, dtype=np.float32) for sums in totals[:3])
    return Expectations(Counts(entries, nulls), [sums / _UNIT for sums in totals[3:]], likelihoods)


@compiled
def _gather(
    heights: NDArray, widths: NDArray, cells: NDArray, table: NDArray, forward: NDArray, reverse: NDArray
) -> None:
    """Look up each cell's emissions: `forward` has a row per target token, `reverse` per source token."""
    start = 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            for column in range(width):
                cell = np.uint64(start + row * width + column)
                transposed = np.uint64(start + column * height + row)
                entry = cells[cell]
                forward[transposed], reverse[cell] = table[entry, FORWARD], table[entry, REVERSE]
        start += height * width


@compiled
def _count_links(
    heights: NDArray, widths: NDArray, cells: NDArray, forward: NDArray, reverse: NDArray, counts: NDArray
) -> None:
    """Add the posteriors of links to the counts of their entries."""
    start, unit = 0, np.float32(_UNIT)
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            for column in range(width):
                cell = np.uint64(start + row * width + column)
                transposed = np.uint64(start + column * height + row)
                entry, one, other = cells[cell], forward[transposed], reverse[cell]
                if counts.shape[1] == 1:
                    # The product to the power 3/4: the full product converges on its first guesses too soon.
                    root = np.sqrt(one * other)
                    counts[entry, 0] += np.int64(root * np.sqrt(root) * unit)
                else:
                    counts[entry, FORWARD] += np.int64(one * unit)
                    counts[entry, REVERSE] += np.int64(other * unit)
        start += height * width


@compiled
def _count_nulls(words: NDArray, posteriors: NDArray, counts: NDArray) -> None:
    for token in range(len(words)):
        counts[words[token]] += np.int64(posteriors[token] * _UNIT)
