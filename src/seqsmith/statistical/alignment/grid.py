"""A corpus as grids. A cell is a source token beside a target token; an entry is a distinct pair of words.

Each cell's entry is found once, for both directions, so that no round of EM hashes or searches.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Sequences

_BLOCK_CELLS = 100_000  # the grids of a block stay in a core's cache


class Block(NamedTuple):
    """Consecutive pairs. Tuples hold the source side, then the target side."""

    lengths: tuple[NDArray[np.int64], NDArray[np.int64]]
    words: tuple[NDArray[np.int32], NDArray[np.int32]]
    cells: NDArray[np.uint32]  # the entry of each cell; a pair's grid has a row for each source token


class Entries(NamedTuple):
    """Distinct pairs of words, grouped by source word."""

    starts: NDArray[np.int64]  # [source words + 1]
    targets: NDArray[np.int32]  # [entries]

    @property
    def sources(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def select(self, chosen: NDArray[np.int64]) -> "Entries":
        """Return the entries at these ascending indices."""
        return Entries(np.searchsorted(chosen, self.starts), self.targets[chosen])


NO_ENTRIES = Entries(np.zeros(1, np.int64), np.zeros(0, np.int32))


class Grid(NamedTuple):
    blocks: list[Block]  # they depend on the corpus alone, never on the number of threads
    entries: Entries


def build_grid(
    source: Sequences, target: Sequences, source_size: int, target_size: int, known: Entries = NO_ENTRIES
) -> Grid:
    """Return a corpus's blocks of cells and its entries.

    Each source word's entries start with its `known` ones, in their order, whether they occur or not.
    """
    sizes = source.lengths * target.lengths
    source_at, target_at, cell_at = (_offsets(one) for one in (source.lengths, target.lengths, sizes))
    row_starts = _offsets(np.bincount(source.ids, minlength=source_size))
    rows = np.empty((len(source.ids), 2), np.int32)
    _group_rows(source.ids, source_at, row_starts.copy(), rows)

    cells, starts = np.empty(cell_at[-1], np.uint32), np.zeros(source_size + 1, np.int64)
    targets = np.empty(len(cells) + len(known.targets), np.int32)  # only pages that are written take memory
    latest = np.full(target_size, -1, np.int64)
    _number_cells(rows, row_starts, target.ids, target_at, cell_at, *known, latest, cells, starts, targets)

    cuts = np.searchsorted(cell_at, np.arange(_BLOCK_CELLS, len(cells), _BLOCK_CELLS))
    blocks = [
        Block(
            (source.lengths[first:last], target.lengths[first:last]),
            (source.ids[source_at[first] : source_at[last]], target.ids[target_at[first] : target_at[last]]),
            cells[cell_at[first] : cell_at[last]],
        )
        for first, last in pairwise(sorted({0, *cuts.tolist(), len(sizes)}))
    ]
    return Grid(blocks, Entries(starts, targets[: starts[-1]].copy()))


def _offsets(lengths: NDArray) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@compiled
def _group_rows(words: NDArray, pair_starts: NDArray, free: NDArray, rows: NDArray) -> None:
    """Fill `rows` with the pair and position of each source token, grouped by word."""
    for pair in range(len(pair_starts) - 1):
        for token in range(pair_starts[pair], pair_starts[pair + 1]):
            place = free[words[token]]
            rows[place, 0], rows[place, 1] = pair, token - pair_starts[pair]
            free[words[token]] += 1


@compiled
def _number_cells(
    rows: NDArray,
    row_starts: NDArray,
    target_words: NDArray,
    target_at: NDArray,
    cell_at: NDArray,
    known_starts: NDArray,
    known_targets: NDArray,
    latest: NDArray,
    cells: NDArray,
    starts: NDArray,
    targets: NDArray,
) -> None:
    """Fill `cells`, `starts` and `targets`. `latest` holds each target word's newest entry."""
    entries = 0
    for word in range(len(row_starts) - 1):
        first_entry = entries
        if word < len(known_starts) - 1:
            for known in range(known_starts[word], known_starts[word + 1]):
                latest[known_targets[known]], targets[entries] = entries, known_targets[known]
                entries += 1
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
