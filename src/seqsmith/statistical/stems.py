"""Where a word's form keeps its stem, by aligning their letters; and which letters are vowels."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from math import log

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled

Word = Sequence[int]  # letters, numbered from 1
Copies = NDArray[np.int64]  # for each letter of a word, its position in the form, or DELETED

DELETED = -1
_NEW_RUN = 3.5  # in nats, what it costs to start copying again


def find_copies(words: Sequence[Word], forms: Sequence[Word]) -> list[Copies]:
    """What is predictable is cheap to delete and to insert, so no affix is pieced together from the stem."""
    costs = _surprisals(words), _surprisals(forms)
    pairs = list(
        zip(*([np.array(one, np.int64) for one in side] for side in (words, forms)), *costs, strict=True)
    )
    for nats, length in zip(costs[0], _ending_lengths(words, [_align(*pair) for pair in pairs]), strict=True):
        nats[len(nats) - length :] = -100  # an ending is no part of the stem
    return [_align(*pair) for pair in pairs]


def _ending_lengths(words: Sequence[Word], copies: Sequence[Copies]) -> list[int]:
    """The length of each word's ending, such as an infinitive's: it is common, and often not kept."""
    seen, kept = Counter[tuple[int, ...]](), Counter[tuple[int, ...]]()
    endings = [[tuple(word[-length:]) for length in range(1, min(len(word), 6))] for word in words]
    for own, places in zip(endings, copies, strict=True):
        seen.update(own)
        kept.update(ending for ending in own if places[-len(ending)] != DELETED)
    dropped = {one for one, count in seen.items() if count > len(words) / 20 and kept[one] < 0.8 * count}
    return [len(list(takewhile(dropped.__contains__, own))) for own in endings]


def _surprisals(words: Sequence[Word]) -> list[NDArray[np.float64]]:
    """Of each letter after the two before it, in nats, as the other words predict it."""
    padded = [(0, 0, *word) for word in words]
    grams = Counter(
        word[at - size : at] for word in padded for at in range(3, len(word) + 1) for size in (1, 2, 3)
    )
    contexts = Counter[tuple[int, ...]]()
    for gram, count in grams.items():
        contexts[gram[:-1]] += count
    nats: dict[tuple[int, ...], float] = {}
    for gram in (gram for gram in grams if len(gram) == 3):
        chance = 0.01
        for start in (2, 1, 0):
            chance = (grams[gram[start:]] - 1 + 10 * chance) / (contexts[gram[start:-1]] + 9)
        nats[gram] = 0.3 - log(chance)
    return [np.array([nats[word[at : at + 3]] for at in range(len(word) - 2)]) for word in padded]


@compiled
def _align(word: NDArray, form: NDArray, deletions: NDArray, insertions: NDArray) -> Copies:
    """The cheapest way from one to the other. The moves are 0 to copy, 1 to delete and 2 to insert."""
    rows, columns = len(word), len(form)
    rest = np.full((rows + 1, columns + 1, 3), np.inf)  # the cost to the end, after each kind of move
    best = np.zeros(rest.shape, np.int8)
    rest[rows, columns] = 0
    for row in range(rows, -1, -1):
        for column in range(columns, -1, -1):
            for last in range(3):
                for move in range(3):
                    if move == 0 and row < rows and column < columns and word[row] == form[column]:
                        cost = _NEW_RUN * (last > 0) + rest[row + 1, column + 1, 0]
                    elif move == 1 and row < rows and last < 2:
                        cost = deletions[row] + rest[row + 1, column, 1]
                    elif move == 2 and column < columns:
                        cost = insertions[column] + rest[row, column + 1, 2]
                    else:
                        continue
                    if cost < rest[row, column, last] - 1e-9:
                        rest[row, column, last], best[row, column, last] = cost, move
    copies = np.full(rows, DELETED)
    row = column = move = 0
    while row < rows:
        move = best[row, column, move]
        if move == 0:
            copies[row] = column
        row, column = row + (move < 2), column + (move != 1)
    return copies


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
