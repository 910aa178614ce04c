"""The edits that turn each training word into its target, found by aligning their symbols.

An edit is a pair: whether it moves on in the source, and the symbol that it writes, or COPY, or NOTHING.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled

Word = Sequence[int]  # symbols, numbered from 1
Edit = tuple[int, int]

NOTHING, COPY = 0, -1
STOP, DELETE, KEEP = (0, NOTHING), (1, NOTHING), (1, COPY)
_NEW_RUN = 3.5  # in nats, what it costs to start copying again
_ROUNDS = 4


def mostly_copies(sources: Sequence[Any], targets: Sequence[Any]) -> bool:
    """Whether targets keep most of their sources' symbols, as inflected forms do."""
    kept = sum(symbol in target for source, target in zip(sources, targets, strict=True) for symbol in source)
    return kept > 0.7 * sum(map(len, sources))


def find_edits(
    sources: Sequence[Word], targets: Sequence[Word], symbols: int, copies: bool
) -> list[list[Edit]]:
    """The edits of each pair, ending in STOP. `symbols` is above the highest symbol.

    If the targets are mostly `copies`, no symbol replaces another in one edit.
    """
    if copies:
        # What is predictable is cheap to delete and write, so no affix is pieced together from the stem.
        costs, new_run = np.where(np.eye(symbols), 0, np.inf), _NEW_RUN
        gaps = [_surprisals(sources), _surprisals(targets)]
        edits = _align_all(sources, targets, gaps[0], gaps[1], costs, new_run)
        for nats, length in zip(gaps[0], _ending_lengths(sources, edits), strict=True):
            nats[len(nats) - length :] = -100
        return _align_all(sources, targets, gaps[0], gaps[1], costs, new_run)
    counts = np.zeros((symbols, symbols))
    for source, target in zip(sources, targets, strict=True):
        places = [(np.arange(len(word)) + 0.5) / len(word) for word in (source, target)]
        nearness = np.exp(-1.5 * len(source) * abs(places[0][:, None] - places[1]))
        np.add.at(counts, (np.array(source)[:, None], np.array(target)), nearness)
    gaps = [[np.full(len(word), 2.5) for word in side] for side in (sources, targets)]
    for _ in range(_ROUNDS):
        counts += 0.01
        costs = -np.log(counts / np.sqrt(counts.sum(0) * counts.sum(1)[:, None]))
        edits, counts = _align_all(sources, targets, gaps[0], gaps[1], costs, 0.0), np.zeros_like(counts)
        for source, own in zip(sources, edits, strict=True):
            for symbol, written in zip(source, (written for moves, written in own if moves), strict=True):
                counts[symbol, symbol if written == COPY else written] += written != NOTHING
    return edits


def _ending_lengths(sources: Sequence[Word], edits: Sequence[Sequence[Edit]]) -> list[int]:
    """The length of each source's ending, such as an infinitive's: it is common, and often not kept.

    An ending is always deleted, so that an affix is written the same way after every stem.
    """
    seen, kept = Counter[tuple[int, ...]](), Counter[tuple[int, ...]]()
    endings = [[tuple(word[-length:]) for length in range(1, min(len(word), 6))] for word in sources]
    for own, made in zip(endings, edits, strict=True):
        seen.update(own)
        moves = [edit for edit in reversed(made) if edit[0]]
        kept.update(ending for ending, edit in zip(own, moves, strict=False) if edit == KEEP)
    dropped = {one for one, count in seen.items() if count > len(sources) / 20 and kept[one] < 0.8 * count}
    return [len(list(takewhile(dropped.__contains__, own))) for own in endings]


def _surprisals(words: Sequence[Word]) -> list[NDArray[np.float64]]:
    """Of each symbol after the two before it, in nats, as the other words predict it."""
    padded = [(0, 0, *word) for word in words]
    grams = Counter(
        word[at - size : at] for word in padded for at in range(3, len(word) + 1) for size in (1, 2, 3)
    )
    contexts = Counter[tuple[int, ...]]()
    for gram, count in grams.items():
        contexts[gram[:-1]] += count
    nats = {}
    for gram in (gram for gram in grams if len(gram) == 3):
        chance = 0.01
        for start in (2, 1, 0):
            chance = (grams[gram[start:]] - 1 + 10 * chance) / (contexts[gram[start:-1]] + 9)
        nats[gram] = 0.3 - log(chance)
    return [np.array([nats[word[at : at + 3]] for at in range(len(word) - 2)]) for word in padded]


def _align_all(
    sources: Sequence[Word],
    targets: Sequence[Word],
    deletions: Sequence[NDArray],
    insertions: Sequence[NDArray],
    costs: NDArray,
    new_run: float,
) -> list[list[Edit]]:
    found = []
    for source, target, *gaps in zip(sources, targets, deletions, insertions, strict=True):
        edits = _align(np.array(source, np.int64), np.array(target, np.int64), *gaps, costs, new_run)
        found.append([*map(tuple, edits.tolist()), STOP])
    return found


@compiled
def _align(
    source: NDArray, target: NDArray, deletions: NDArray, insertions: NDArray, costs: NDArray, new_run: float
) -> NDArray:
    """The cheapest edits, [edits, 2]. Between matches, deletions come before insertions."""
    rows, columns = len(source), len(target)
    rest = np.full((rows + 1, columns + 1, 3), np.inf)  # to the end, after a match, deletion, insertion
    best = np.zeros(rest.shape, np.int8)
    rest[rows, columns] = 0
    for row in range(rows, -1, -1):
        for column in range(columns, -1, -1):
            for last in range(3):
                for move in range(3):
                    if move == 0 and row < rows and column < columns:
                        cost = (
                            costs[source[row], target[column]]
                            + new_run * (last > 0)
                            + rest[row + 1, column + 1, 0]
                        )
                    elif move == 1 and row < rows and last < 2:
                        cost = deletions[row] + rest[row + 1, column, 1]
                    elif move == 2 and column < columns:
                        cost = insertions[column] + rest[row, column + 1, 2]
                    else:
                        continue
                    if cost < rest[row, column, last] - 1e-9:
                        rest[row, column, last], best[row, column, last] = cost, move
    edits = np.zeros((rows + columns, 2), np.int64)
    row = column = move = count = 0
    while row < rows or column < columns:
        move = best[row, column, move]
        edits[count, 0] = move < 2
        if move != 1:
            edits[count, 1] = COPY if move == 0 and source[row] == target[column] else target[column]
        row, column, count = row + (move < 2), column + (move != 1), count + 1
    return edits[:count]


def find_vowels(words: Sequence[Word], symbols: int) -> NDArray[np.bool_]:
    """Sukhotin's algorithm: in any alphabet, vowels stand beside consonants more than beside each other."""
    neighbours = np.zeros((symbols, symbols))
    for word in words:
        np.add.at(neighbours, (list(word[:-1]), list(word[1:])), 1)
    neighbours += neighbours.T
    np.fill_diagonal(neighbours, 0)
    is_vowel = np.zeros(symbols, bool)
    while (gains := np.where(is_vowel, 0, neighbours @ np.where(is_vowel, -1, 1))).max() > 0:
        is_vowel[gains.argmax()] = True
    return is_vowel
