"""Consensus decoding: the text that has the most in common with many translations of one sentence.

This is minimum Bayes risk decoding against expected n-gram counts (DeNero et al. 2009). Whole translations of
a long sentence are all poor somewhere, so the best one is then improved with stretches of the others.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.overlap import (
    ORDERS,
    WORD_ORDERS,
    Codes,
    Expected,
    Floats,
    ends_word,
    expect,
    f_score,
    overlap,
    spell,
    unspell,
)
from seqsmith.statistical.phrase.search import mix
from seqsmith.statistical.phrase.table import offsets_of

_LONGEST_EDITED = 1500  # characters; editing takes time in proportion to the square


class Utility(NamedTuple):
    """The F-scores of character and of word n-grams, mixed."""

    beta: float  # how much more recall counts than precision, so a higher one gives longer outputs
    word_share: float


def _expected(weights: Mapping[str, float]) -> tuple[Expected, Codes, Indices]:
    """Return the expected n-gram counts of weighted texts, and the texts as `_spelled` gives them."""
    (codes, offsets), shares = _spelled(weights), np.array(list(weights.values()), np.float64)
    return expect(codes, offsets, shares / shares.sum()), codes, offsets


def _spelled(texts: Iterable[str]) -> tuple[Codes, Indices]:
    spelled = spell([f" {text}" for text in texts])  # so that each word brings its space along
    return spelled.ids, offsets_of(spelled.lengths)


def expected_utilities(weights: Mapping[str, float], texts: Iterable[str], utility: Utility) -> list[float]:
    """Return the expected utility of any texts against the weighted ones."""
    return _utilities(_expected(weights)[0], *_spelled(texts), utility).tolist()


def consensus(weights: Mapping[str, float], utility: Utility) -> list[tuple[str, float]]:
    """Return the texts with their expected utility, best first. A blend of them may lead them."""
    texts, (table, spelled, offsets) = list(weights), _expected(weights)
    values = _utilities(table, spelled, offsets, utility)
    order = np.argsort(-values, kind="stable")
    ranked = [(texts[index], float(values[index])) for index in order]
    if np.diff(offsets).max() <= _LONGEST_EDITED:
        codes, value = _edit(table, spelled, offsets, order, utility)
        if (edited := unspell(codes).strip(" ")) not in weights:
            return [(edited, value), *ranked]
    return ranked


@compiled
def _utility(table: Expected, codes: Codes, utility: Utility) -> float:
    statistics = overlap(table, codes)
    words = f_score(statistics, 0, WORD_ORDERS, utility.beta)
    characters = f_score(statistics, WORD_ORDERS, ORDERS, utility.beta)
    return utility.word_share * words + (1 - utility.word_share) * characters


@compiled
def _utilities(table: Expected, codes: Codes, offsets: Indices, utility: Utility) -> Floats:
    values = np.empty(len(offsets) - 1)
    for text in range(len(values)):
        values[text] = _utility(table, codes[offsets[text] : offsets[text + 1]], utility)
    return values


@compiled
def _words(codes: Codes) -> tuple[Indices, Indices]:
    """Return a hash of each word with the space before it, and the offsets of the words."""
    hashes, offsets = np.empty(len(codes), np.int64), np.zeros(len(codes) + 1, np.int64)
    count, word = 0, np.int64(0)
    for at in range(len(codes)):
        word = mix(word, np.int64(codes[at]))
        if ends_word(codes, at):
            hashes[count], offsets[count + 1] = word, at + 1
            count, word = count + 1, np.int64(0)
    return hashes[:count], offsets[: count + 1]


@compiled
def _differences(own: Indices, other: Indices) -> list[tuple[int, int, int, int]]:
    """Return the stretches outside the longest common subsequence, last first: start and end in each text."""
    common = np.zeros((len(own) + 1, len(other) + 1), np.int32)
    for row in range(len(own)):
        for column in range(len(other)):
            skipped = max(common[row, column + 1], common[row + 1, column])
            common[row + 1, column + 1] = common[row, column] + 1 if own[row] == other[column] else skipped
    found = []
    row, column = len(own), len(other)
    while row or column:
        end, other_end = row, column
        while (row or column) and not (row and column and own[row - 1] == other[column - 1]):
            if row and (column == 0 or common[row - 1, column] >= common[row, column - 1]):
                row -= 1
            else:
                column -= 1
        if row < end or column < other_end:
            found.append((row, end, column, other_end))
        if row:
            row, column = row - 1, column - 1
    return found


@compiled
def _spliced(text: Codes, start: int, end: int, stretch: Codes) -> Codes:
    out = np.empty(len(text) - (end - start) + len(stretch), np.int32)
    for at in range(len(out)):
        inside = at - start
        out[at] = (
            text[at]
            if inside < 0
            else stretch[inside]
            if inside < len(stretch)
            else text[end + inside - len(stretch)]
        )
    return out


@compiled
def _edit(
    table: Expected, codes: Codes, offsets: Indices, order: Indices, utility: Utility
) -> tuple[Codes, float]:
    """Start from the first text in `order`, and take over each difference of the others that gains utility.

    What stands on either side of a difference is the same in both texts, so the words still fit together.
    """
    best = codes[offsets[order[0]] : offsets[order[0] + 1]]
    value, tried = _utility(table, best, utility), {0}
    for text in order[1:]:
        other = codes[offsets[text] : offsets[text + 1]]
        (words, bounds), (other_words, other_bounds) = _words(best), _words(other)
        for start, end, other_start, other_end in _differences(words, other_words):
            if (start == end or other_start == other_end) and (start == 0 or end == len(words)):
                continue  # it would strand the capital of the first word, or the last mark
            edit = end - start
            for word in other_words[other_start:other_end]:
                edit = mix(edit, word)
            for word in words[max(start - 1, 0) : end + 1]:
                edit = mix(edit, word)
            if edit in tried:
                continue
            tried.add(edit)
            stretch = other[other_bounds[other_start] : other_bounds[other_end]]
            edited = _spliced(best, bounds[start], bounds[end], stretch)
            reached = _utility(table, edited, utility)
            if reached > value + 1e-9:
                best, value = edited, reached
    return best, value
