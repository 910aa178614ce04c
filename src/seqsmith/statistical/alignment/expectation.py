"""The E-step: posteriors of links in both directions, and the counts that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled, map_in_threads
from seqsmith.statistical.alignment.grid import Block, Grid
from seqsmith.statistical.alignment.positions import Direction, Positions

FORWARD, REVERSE = 0, 1  # a direction's number is that of its given side

# Counts are whole multiples of 1 / _UNIT, so their sums are the same in any order, on any number of threads.
_UNIT = 2.0**30
_TALLY_BYTES = 2**30  # for all threads together, if there are more than two


class Emissions(NamedTuple):
    """The probability of an explained word, times that of being linked or of not being so."""

    entries: NDArray[np.float32]  # [entries, direction]
    nulls: Sequence[NDArray[np.float32]]  # for each direction, [explained words]


@dataclass
class Expectations:
    entries: NDArray  # [entries, direction]
    nulls: list[NDArray]  # for each direction, [explained words]
    positions: list[NDArray]  # for each direction, the statistics of its position model
    likelihoods: NDArray  # [direction]

    def arrays(self) -> list[NDArray]:
        return [self.entries, *self.nulls, *self.positions, self.likelihoods]


def block_posteriors(
    block: Block, emissions: Emissions, positions: Sequence[Positions]
) -> tuple[list[Direction], list[NDArray], list[float]]:
    """For each direction: its posteriors, the statistics of its position model, and its log-likelihood."""
    links = np.empty((2, len(block.cells)), np.float32)
    _gather(*block.lengths, block.cells, emissions.entries, *links)
    directions = [
        Direction(block.lengths[1 - given], block.lengths[given], links[given], nulls[block.words[1 - given]])
        for given, nulls in enumerate(emissions.nulls)
    ]
    statistics = [model.empty_statistics() for model in positions]
    likelihoods = [model.infer(*work) for model, *work in zip(positions, directions, statistics, strict=True)]
    return directions, statistics, likelihoods


def expect(
    grid: Grid, emissions: Emissions, positions: Sequence[Positions], agree: bool, threads: int
) -> Expectations:
    """Expected counts. With `agree`, a link counts by the product of its posteriors in both directions."""
    threads = max(1, min(threads, len(grid.blocks), max(2, _TALLY_BYTES // (1 + 16 * len(grid.targets)))))
    tallies = [
        Expectations(
            np.zeros(emissions.entries.shape, np.int64),
            [np.zeros(len(nulls), np.int64) for nulls in emissions.nulls],
            [np.zeros(len(model.empty_statistics()), np.int64) for model in positions],
            np.zeros(2, np.int64),
        )
        for _ in range(threads)
    ]
    idle: SimpleQueue[Expectations] = SimpleQueue()
    for tally in tallies:
        idle.put(tally)

    def count(block: Block) -> None:
        (forward, reverse), statistics, likelihoods = block_posteriors(block, emissions, positions)
        tally = idle.get()
        try:
            _count_links(*block.lengths, block.cells, forward.links, reverse.links, agree, tally.entries)
            _count_nulls(block.words[1], forward.nulls, tally.nulls[FORWARD])
            _count_nulls(block.words[0], reverse.nulls, tally.nulls[REVERSE])
            for sums, values in zip(tally.positions, statistics, strict=True):
                sums += (values * _UNIT).astype(np.int64)
            tally.likelihoods += np.array(likelihoods).astype(np.int64)
        finally:
            idle.put(tally)

    map_in_threads(count, grid.blocks, threads)
    total = tallies[0]
    for tally in tallies[1:]:
        for sums, values in zip(total.arrays(), tally.arrays(), strict=True):
            sums += values
    return Expectations(
        np.multiply(total.entries, 1 / _UNIT, dtype=np.float32),
        [np.multiply(nulls, 1 / _UNIT, dtype=np.float32) for nulls in total.nulls],
        [statistics / _UNIT for statistics in total.positions],
        total.likelihoods,
    )


@compiled
def _gather(
    heights: NDArray, widths: NDArray, cells: NDArray, table: NDArray, forward: NDArray, reverse: NDArray
) -> None:
    """Each cell's values, with a row for each target token in `forward` and each source token in `reverse`."""
    start = 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            for column in range(width):
                cell, turned = (
                    np.uint64(start + row * width + column),
                    np.uint64(start + column * height + row),
                )
                entry = cells[cell]
                forward[turned], reverse[cell] = table[entry, FORWARD], table[entry, REVERSE]
        start += height * width


@compiled
def _count_links(
    heights: NDArray,
    widths: NDArray,
    cells: NDArray,
    forward: NDArray,
    reverse: NDArray,
    agree: bool,
    counts: NDArray,
) -> None:
    start, unit = 0, np.float32(_UNIT)
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            for column in range(width):
                cell, turned = (
                    np.uint64(start + row * width + column),
                    np.uint64(start + column * height + row),
                )
                entry, one, other = cells[cell], forward[turned], reverse[cell]
                if agree:
                    one = other = one * other
                counts[entry, FORWARD] += np.int64(one * unit)
                counts[entry, REVERSE] += np.int64(other * unit)
        start += height * width


@compiled
def _count_nulls(words: NDArray, posteriors: NDArray, counts: NDArray) -> None:
    for token in range(len(words)):
        counts[words[token]] += np.int64(posteriors[token] * _UNIT)
