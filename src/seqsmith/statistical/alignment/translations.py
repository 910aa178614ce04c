"""The M-step for words: translation probabilities from expected counts, stems and similar spellings."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.statistical.alignment.bitext import Vocabulary
from seqsmith.statistical.alignment.expectation import FORWARD, REVERSE, Counts, Emissions
from seqsmith.statistical.alignment.grid import Entries
from seqsmith.statistical.alignment.settings import AlignmentSettings

_ACCENTS = re.compile("[\u0300-\u036f]")
_COMPARED = 63  # letters of a word, one for each bit of a mask
_CHANCE = 0.4  # the share of letters that unrelated words often have in common

_FLOOR = 1e-12  # nothing is impossible, and float32 has room for the products
_NULL_SMOOTHING = 0.1  # as a share of all tokens


def fold_spelling(word: str) -> str:
    """Return the word in lower case and without accents."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold())))


def stem_ids(words: Sequence[str], length: int) -> NDArray[np.int64]:
    """Return an id for each word's prefix of this length."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word[:length], len(numbers)) for word in words], np.int64)


def spelling_similarity(
    entries: Entries, sources: Sequence[str], targets: Sequence[str]
) -> NDArray[np.float32]:
    """Return each entry's similarity, from 0 to 1, by the longest common subsequence of its words."""
    spellings = [word[:_COMPARED] for word in (*sources, *targets)]
    letters = np.frombuffer("".join(spellings).encode("utf-32-le", "surrogatepass"), np.uint32)
    starts = np.cumsum([0, *map(len, spellings)])
    places = np.zeros(letters.max(initial=0) + 1, np.uint64)
    result = np.empty(len(entries.targets), np.float32)
    _compare(*entries, letters, starts, places, result)
    return result


@compiled
def _compare(
    entry_starts: NDArray,
    targets: NDArray,
    letters: NDArray,
    starts: NDArray,
    places: NDArray,
    result: NDArray,
) -> None:
    """Fill `result` by bit-parallel matching. `places` holds each letter's positions in the source word."""
    sources, one = len(entry_starts) - 1, np.uint64(1)
    for word in range(sources):
        length = starts[word + 1] - starts[word]
        for place in range(length):
            places[letters[starts[word] + place]] |= one << np.uint64(place)
        for entry in range(entry_starts[word], entry_starts[word + 1]):
            first, last = starts[sources + targets[entry]], starts[sources + targets[entry] + 1]
            unmatched = ~np.uint64(0)
            for place in range(first, last):
                matches = unmatched & places[letters[place]]
                unmatched = (unmatched + matches) | (unmatched - matches)
            shared, matched = 0, ~unmatched
            while matched:
                shared, matched = shared + 1, matched & (matched - one)
            longer = max(length, last - first)
            beyond_chance = max(shared / (longer + 1) - _CHANCE, 0.0) / (1 - _CHANCE)
            result[entry] = 1.0 if shared == longer else beyond_chance * beyond_chance
        for place in range(length):
            places[letters[starts[word] + place]] = 0


class Translations(ABC):
    """Estimates the emission probabilities of a corpus's entries from their expected counts."""

    def __init__(self, entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> None:
        self._entries, self._sides, self._settings = entries, sides, settings

    @abstractmethod
    def emissions(self, counts: Counts, early: bool = False) -> Emissions:
        """Return the emissions for these counts; zeros give the start of EM.

        `early` counts come from IBM 1, and are still spread thinly.
        """

    def _totals(self, counts: Counts) -> list[NDArray[np.float64]]:
        """Return each given word's expected number of links, in each direction."""
        totals = [np.zeros(len(side.words)) for side in self._sides]
        _add_up(*self._entries, counts.entries, *totals)
        return totals


class WholeWords(Translations):
    """Relative frequencies, or their variational Bayes counterpart under a Dirichlet prior."""

    def emissions(self, counts: Counts, early: bool = False) -> Emissions:
        null, prior = self._settings.null_prior, self._settings.sparse_prior
        table, nulls = self._weights(counts.entries), []
        for given, totals in enumerate(self._totals(counts)):
            smoothing = prior * math.sqrt(np.count_nonzero(self._sides[1 - given].frequencies))
            scales = (1 - null) / np.maximum(self._weights(totals + smoothing), _FLOOR)
            table[:, given] *= scales[self._entries.targets if given else self._entries.sources]
            unlinked = counts.nulls[given]
            total = max(math.fsum(unlinked) + smoothing, _FLOOR)
            nulls.append(np.maximum(self._weights(unlinked) * np.float32(null / total), _FLOOR * null))
        return Emissions(np.maximum(table, _FLOOR * (1 - null), out=table), nulls)

    def _weights(self, counts: NDArray) -> NDArray[np.float32]:
        weights = counts.astype(np.float32)
        if self._settings.sparse_prior:
            _exp_digamma(weights.reshape(-1), self._settings.sparse_prior)
        return weights


class _Level(NamedTuple):
    """Words grouped by a prefix, or each by itself. Lists hold the source side, then the target side."""

    groups: list[NDArray[np.int64]]  # [words]
    inverse_frequencies: list[NDArray[np.float64]]  # [groups]: 1 / the share of tokens
    order: NDArray[np.int64]  # the source words, by group


class BackedOff(Translations):
    """Words back off to ever shorter prefixes, and those to word frequency and similarity of spelling.

    Probabilities are divided by the generated word's share of tokens. That changes no posterior, and makes
    those of prefixes and of words comparable.
    """

    def __init__(self, entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> None:
        super().__init__(entries, sides, settings)
        spellings = [[fold_spelling(word) for word in side.words] for side in sides]
        self._prior = 1 + np.float32(settings.spelling) * spelling_similarity(entries, *spellings)
        stems = [[stem_ids(words, length) for words in spellings] for length in sorted(settings.stems)]
        self._levels = [
            self._level(groups) for groups in (*stems, [np.arange(len(one)) for one in spellings])
        ]

    def _level(self, groups: list[NDArray[np.int64]]) -> _Level:
        tokens = [np.bincount(ids, side.frequencies) for ids, side in zip(groups, self._sides, strict=True)]
        inverse_frequencies = [max(counts.sum(), 1) / np.maximum(counts, 1.0) for counts in tokens]
        return _Level(groups, inverse_frequencies, np.argsort(groups[0], kind="stable"))

    def emissions(self, counts: Counts, early: bool = False) -> Emissions:
        null, backoff = self._settings.null_prior, self._settings.backoff
        table = np.repeat(self._prior * np.float32(1 - null), 2).reshape(-1, 2)
        totals = self._totals(counts)
        for groups, inverse_frequencies, order in self._levels:
            # For each group: the factor of its links where it is generated, and of the sum where it is given.
            source, target = (
                np.stack([(1 - null) * inverse_frequency, 1 / (np.bincount(ids, links) + backoff)], 1)
                for ids, inverse_frequency, links in zip(groups, inverse_frequencies, totals, strict=True)
            )
            sums, sparsity = np.zeros(len(target)), _FLOOR if early else 1.0
            _back_off(
                *self._entries, counts.entries, order, *groups, source, target, backoff, sparsity, sums, table
            )
        nulls = []
        for given, unlinked in enumerate(counts.nulls):
            smoothing = 1 + _NULL_SMOOTHING * self._sides[1 - given].frequencies.sum()
            ratios = unlinked * self._levels[-1].inverse_frequencies[1 - given] + smoothing
            nulls.append((null * ratios / (math.fsum(unlinked) + smoothing)).astype(np.float32))
        return Emissions(np.maximum(table, _FLOOR, out=table), nulls)


@compiled
def _add_up(
    starts: NDArray, targets: NDArray, counts: NDArray, by_source: NDArray, by_target: NDArray
) -> None:
    for word in range(len(starts) - 1):
        for entry in range(starts[word], starts[word + 1]):
            by_source[word] += counts[entry, 0]
            by_target[targets[entry]] += counts[entry, -1]


@compiled
def _exp_digamma(counts: NDArray, prior: float) -> None:
    """Replace each count by exp(digamma(count + prior)), to a relative error below 2e-4."""
    for place in range(len(counts)):
        x = counts[place] + prior
        if x < 0.02:  # the result is below e^-50
            counts[place] = 0
        else:
            y = x + 2.5  # three steps up, where the series around x - 1/2 is good
            counts[place] = (y + 1 / (24 * y)) * math.exp(-1 / x - 1 / (x + 1) - 1 / (x + 2))


@compiled
def _back_off(
    starts: NDArray,
    targets: NDArray,
    counts: NDArray,
    order: NDArray,
    source_groups: NDArray,
    target_groups: NDArray,
    source_factors: NDArray,
    target_factors: NDArray,
    backoff: float,
    sparsity: float,
    sums: NDArray,
    table: NDArray,
) -> None:
    """Mix one level's relative frequencies into `table`, which holds those of the coarser levels.

    A count c is taken as c² / (c + sparsity), a sparse prior: what was seen once may well be chance.
    """
    first = 0
    while first < len(order):
        group, last = source_groups[order[first]], first
        while last < len(order) and source_groups[order[last]] == group:
            for entry in range(starts[order[last]], starts[order[last] + 1]):
                sums[target_groups[targets[entry]]] += counts[entry, 0]
            last += 1
        inverse_frequency, scale = source_factors[group, 0], source_factors[group, 1]
        for member in range(first, last):
            for entry in range(starts[order[member]], starts[order[member] + 1]):
                other = target_groups[targets[entry]]
                links = sums[other] * sums[other] / (sums[other] + sparsity)
                forward = links * target_factors[other, 0] + backoff * table[entry, FORWARD]
                reverse = links * inverse_frequency + backoff * table[entry, REVERSE]
                table[entry, FORWARD] = forward * scale
                table[entry, REVERSE] = reverse * target_factors[other, 1]
        for member in range(first, last):
            for entry in range(starts[order[member]], starts[order[member] + 1]):
                sums[target_groups[targets[entry]]] = 0
        first = last
