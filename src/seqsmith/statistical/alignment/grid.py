"""A corpus as grids. A cell is a source token beside a target token; an entry is a distinct pair of words.

Each cell's entry is found once, for both directions, so that no round of EM hashes or searches.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.data.batching import Sequences

_BLOCK_CELLS = 100_000  # the grids of a block stay in a core's cache


class Block(NamedTuple):
    """Consecutive pairs. Tuples hold the source side, then the target side."""

    lengths: tuple[NDArray[np.int64], NDArray[np.int64]]
    words: tuple[NDArray[np.int32], NDArray[np.int32]]
    cells: NDArray[np.uint32]  # the entry of each cell; a pair's grid has a row for each source token


@dataclass(frozen=True)
class Grid:
    blocks: list[Block]  # they depend on the corpus alone, never on the number of threads
    starts: NDArray[np.int64]  # [source words + 1]: where each source word's entries start
    targets: NDArray[np.int32]  # [entries]: the target word of each

    @classmethod
    def of(cls, source: Sequences, target: Sequences, source_size: int, target_size: int) -> "Grid":
        sizes = source.lengths * target.lengths
        source_at, target_at, cell_at = (_offsets(one) for one in (source.lengths, target.lengths, sizes))
        cells = np.empty(cell_at[-1], np.uint32)
        targets = np.empty(len(cells), np.int32)  # only the pages that are written take memory
        token_starts = _offsets(np.bincount(source.ids, minlength=source_size))
        rows = _rows_by_word(source.ids, source_at, token_starts.copy())
        starts = np.zeros(source_size + 1, np.int64)
        latest = np.full(target_size, -1, np.int64)
        _number_cells(rows, token_starts, target.ids, target_at, cell_at, latest, cells, starts, targets)
        cuts = np.searchsorted(cell_at, np.arange(_BLOCK_CELLS, len(cells), _BLOCK_CELLS))
        blocks = [
            Block(
                (source.lengths[first:last], target.lengths[first:last]),
                (
                    source.ids[source_at[first] : source_at[last]],
                    target.ids[target_at[first] : target_at[last]],
                ),
                cells[cell_at[first] : cell_at[last]],
            )
            for first, last in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))
        ]
        return cls(blocks, starts, targets[: starts[-1]].copy())


def _offsets(lengths: NDArray) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@compiled
def _rows_by_word(words: NDArray, pair_starts: NDArray, free: NDArray) -> NDArray:
    """The pair and position of each source token, grouped by word."""
    rows = np.empty((len(words), 2), np.int32)
    for pair in range(len(pair_starts) - 1):
        for token in range(pair_starts[pair], pair_starts[pair + 1]):
            place = free[words[token]]
            rows[place, 0], rows[place, 1] = pair, token - pair_starts[pair]
            free[words[token]] += 1
    return rows


@compiled
def _number_cells(
    rows: NDArray,
    row_starts: NDArray,
    target_words: NDArray,
    target_at: NDArray,
    cell_at: NDArray,
    latest: NDArray,
    cells: NDArray,
    starts: NDArray,
    targets: NDArray,
) -> None:
    """Fill `cells`, `starts` and `targets`. `latest` holds each target word's newest entry."""
    entries = 0
    for word in range(len(row_starts) - 1):
        first_entry = entries
        for row in range(row_starts[word], row_starts[word + 1]):
            pair = rows[row, 0]
            first_token, width = target_at[pair], target_at[pair + 1] - target_at[pair]
            first_cell = cell_at[pair] + rows[row, 1] * width
            for column in range(width):
                other = target_words[first_token + column]
                if latest[other] < first_entry:
                    latest[other], targets[entries] = entries, other
                    entries += 1
                cells[first_cell + column] = latest[other]
        starts[word + 1] = entries
