"""Symmetrisation: one set of links from the posteriors of both directions."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.statistical.alignment.positions import Direction
from seqsmith.statistical.alignment.settings import Symmetrisation

# What is known of a cell, as bits.
FORWARD_LINK, REVERSE_LINK, BOTH, _CHOSEN = 1, 2, 3, 4

# The first step of each heuristic: whether a cell is chosen, by the directions that link it.
_SEEDS = {"union": (1, 2, 3), "forward": (1, 3), "reverse": (2, 3)}
# The last step: how many of a link's two words must still be free. No link has three.
_FREE_WORDS = {"grow-diag": 3, "grow-diag-final": 1, "grow-diag-final-and": 2}

BlockLinks = tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]  # counts by pair, and positions


def symmetrise(forward: Direction, reverse: Direction, name: Symmetrisation, threshold: float) -> BlockLinks:
    """Return a block's links, chosen by mean posterior or by a heuristic over each direction's best."""
    heights, widths = reverse.heights, reverse.widths
    marks = np.zeros(len(reverse.links), np.uint8)
    if name == "posterior":
        _mark_likely(heights, widths, forward.links, reverse.links, threshold, marks)
    else:
        _mark_best(*forward[:4], FORWARD_LINK, marks)
        _mark_best(*reverse[:4], REVERSE_LINK, marks)
        join(heights, widths, marks, name)
    return list_links(heights, widths, marks)


def join(heights: NDArray, widths: NDArray, marks: NDArray[np.uint8], name: Symmetrisation) -> None:
    """Choose among the cells that the directions marked."""
    for seed in _SEEDS.get(name, (BOTH,)):
        marks[marks == seed] |= _CHOSEN
    if name in _FREE_WORDS:
        taken = (np.empty(lengths.max(), np.bool_) for lengths in (heights, widths))
        candidates = np.empty((heights.max() + widths.max(), 2), np.int64)
        _grow(heights, widths, marks, _FREE_WORDS[name], *taken, candidates)


def list_links(heights: NDArray, widths: NDArray, marks: NDArray[np.uint8]) -> BlockLinks:
    """Return the chosen cells as each pair's number of links, and their source and target positions."""
    cells, ends = np.flatnonzero(marks >= _CHOSEN), np.cumsum(heights * widths)
    counts = np.diff(np.searchsorted(cells, ends), prepend=0)
    source, target = np.divmod(cells - np.repeat(ends - heights * widths, counts), np.repeat(widths, counts))
    return counts, source.astype(np.int32), target.astype(np.int32)


@compiled
def _mark_likely(
    heights: NDArray, widths: NDArray, forward: NDArray, reverse: NDArray, threshold: float, marks: NDArray
) -> None:
    start = 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            for column in range(width):
                cell = start + row * width + column
                if forward[start + column * height + row] + reverse[cell] >= 2 * threshold:
                    marks[cell] = _CHOSEN
        start += height * width


@compiled
def _mark_best(
    heights: NDArray, widths: NDArray, links: NDArray, nulls: NDArray, mark: int, marks: NDArray
) -> None:
    """Mark each generated word's likeliest partner, unless having none is likelier."""
    start, token = 0, 0
    for pair in range(len(heights)):
        height, width = heights[pair], widths[pair]
        for row in range(height):
            best, highest = -1, nulls[token + row]
            for column in range(width):
                if links[start + row * width + column] > highest:
                    best, highest = column, links[start + row * width + column]
            if best >= 0:
                marks[start + (row * width + best if mark == REVERSE_LINK else best * height + row)] |= mark
        start, token = start + height * width, token + height


@compiled
def _grow(
    heights: NDArray,
    widths: NDArray,
    marks: NDArray,
    free_words: int,
    row_taken: NDArray,
    column_taken: NDArray,
    candidates: NDArray,
) -> None:
    """Add links that touch a chosen one and have a free word, then each direction's with `free_words`."""
    start = 0
    for pair in range(len(heights)):
        height, width, count = heights[pair], widths[pair], 0
        grid = marks[start:]
        row_taken[:height], column_taken[:width] = False, False
        for row in range(height):
            for column in range(width):
                if grid[row * width + column] & _CHOSEN:
                    row_taken[row] = column_taken[column] = True
                elif grid[row * width + column]:
                    candidates[count, 0], candidates[count, 1] = row, column
                    count += 1
        growing = True
        while growing:
            growing = False
            for index in range(count):
                row, column = candidates[index, 0], candidates[index, 1]
                if row_taken[row] and column_taken[column]:
                    continue
                around = 0
                for near_row in range(max(row - 1, 0), min(row + 2, height)):
                    for near_column in range(max(column - 1, 0), min(column + 2, width)):
                        around |= grid[near_row * width + near_column]
                if around & _CHOSEN:
                    grid[row * width + column] |= _CHOSEN
                    growing = row_taken[row] = column_taken[column] = True
        for mark in (FORWARD_LINK, REVERSE_LINK):
            for index in range(count):
                row, column = candidates[index, 0], candidates[index, 1]
                free = 2 - int(row_taken[row]) - int(column_taken[column])
                if grid[row * width + column] == mark and free >= free_words:
                    grid[row * width + column] |= _CHOSEN
                    row_taken[row] = column_taken[column] = True
        start += height * width
