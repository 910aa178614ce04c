"""The M-step for words: translation probabilities from expected counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.statistical.alignment.expectation import FORWARD, REVERSE, Counts, Emissions
from seqsmith.statistical.alignment.grid import Entries
from seqsmith.statistical.alignment.settings import AlignmentSettings
from seqsmith.statistical.alignment.spelling import bare, likeness, stem_ids
from seqsmith.statistical.alignment.vocabulary import Vocabulary

_FLOOR = 1e-12  # nothing is impossible, and float32 has room for the products
_NULL_SMOOTHING = 0.1  # as a share of all tokens


class Translations(ABC):
    def __init__(self, entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> None:
        self._entries, self._sides, self._settings = entries, sides, settings

    @abstractmethod
    def emissions(self, counts: Counts, early: bool = False) -> Emissions:
        """`early` counts come from IBM 1, and are still spread thinly. Counts of 0 give the start of EM."""

    def _totals(self, counts: Counts) -> list[NDArray[np.float64]]:
        """The links of each given word, in each direction."""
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
    rarities: list[NDArray[np.float64]]  # [groups]: 1 / the share of tokens
    order: NDArray[np.int64]  # the source words, by group


class BackedOff(Translations):
    """Words back off to ever shorter prefixes, and those to word frequency and likeness of spelling.

    Probabilities are divided by the explained word's share of tokens. That changes no posterior, and makes
    those of prefixes and of words comparable.
    """

    def __init__(self, entries: Entries, sides: Sequence[Vocabulary], settings: AlignmentSettings) -> None:
        super().__init__(entries, sides, settings)
        spellings = [[bare(word) for word in side.words] for side in sides]
        self._prior = 1 + np.float32(settings.spelling) * likeness(entries, *spellings)
        stems = [[stem_ids(words, length) for words in spellings] for length in sorted(settings.stems)]
        self._levels = [
            self._level(groups) for groups in (*stems, [np.arange(len(one)) for one in spellings])
        ]

    def _level(self, groups: list[NDArray[np.int64]]) -> _Level:
        tokens = [np.bincount(ids, side.frequencies) for ids, side in zip(groups, self._sides, strict=True)]
        rarities = [max(counts.sum(), 1) / np.maximum(counts, 1.0) for counts in tokens]
        return _Level(groups, rarities, np.argsort(groups[0], kind="stable"))

    def emissions(self, counts: Counts, early: bool = False) -> Emissions:
        null, backoff = self._settings.null_prior, self._settings.backoff
        table = np.repeat(self._prior * np.float32(1 - null), 2).reshape(-1, 2)
        totals = self._totals(counts)
        for groups, rarities, order in self._levels:
            # For each group: the factor of its links where it is explained, and of the sum where it is given.
            source, target = (
                np.stack([(1 - null) * rarity, 1 / (np.bincount(ids, links) + backoff)], 1)
                for ids, rarity, links in zip(groups, rarities, totals, strict=True)
            )
            sums, doubt = np.zeros(len(target)), _FLOOR if early else 1.0
            _back_off(
                *self._entries, counts.entries, order, *groups, source, target, backoff, doubt, sums, table
            )
        nulls = []
        for given, unlinked in enumerate(counts.nulls):
            smoothing = 1 + _NULL_SMOOTHING * self._sides[1 - given].frequencies.sum()
            ratios = unlinked * self._levels[-1].rarities[1 - given] + smoothing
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
    doubt: float,
    sums: NDArray,
    table: NDArray,
) -> None:
    """Mix one level's relative frequencies into `table`, which holds those of the coarser levels.

    A count c is taken as c² / (c + doubt), a sparse prior: what was seen once may well be chance.
    """
    first = 0
    while first < len(order):
        group, last = source_groups[order[first]], first
        while last < len(order) and source_groups[order[last]] == group:
            for entry in range(starts[order[last]], starts[order[last] + 1]):
                sums[target_groups[targets[entry]]] += counts[entry, 0]
            last += 1
        rarity, scale = source_factors[group, 0], source_factors[group, 1]
        for member in range(first, last):
            for entry in range(starts[order[member]], starts[order[member] + 1]):
                other = target_groups[targets[entry]]
                links = sums[other] * sums[other] / (sums[other] + doubt)
                forward = links * target_factors[other, 0] + backoff * table[entry, FORWARD]
                reverse = links * rarity + backoff * table[entry, REVERSE]
                table[entry, FORWARD], table[entry, REVERSE] = (
                    forward * scale,
                    reverse * target_factors[other, 1],
                )
        for member in range(first, last):
            for entry in range(starts[order[member]], starts[order[member] + 1]):
                sums[target_groups[targets[entry]]] = 0
        first = last
