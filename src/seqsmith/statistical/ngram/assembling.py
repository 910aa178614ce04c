"""A trie from lists of n-grams in any order, which pruning may have left without their contexts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import START
from seqsmith.statistical.ngram.arpa_rows import Rows
from seqsmith.statistical.ngram.automaton import build_tables
from seqsmith.statistical.ngram.trie import Level, Trie

Keys = NDArray[np.int64]  # an n-gram's context times the number of symbols, plus its last word


class RepeatedNgram(ValueError):
    def __init__(self, order: int, row: int) -> None:
        super().__init__(f"row {row} of the {order}-grams repeats an earlier one")
        self.order, self.row = order, row


def assemble(sections: Sequence[Rows]) -> Trie:
    """The first section has every symbol, by id. A missing context is added so that no score changes."""
    unigrams, symbols = sections[0], len(sections[0].words)
    levels = [Level(np.zeros(symbols, np.int32), unigrams.words[:, 0], unigrams.log_probs, unigrams.backoffs)]
    # For the rows of each order still to come: where their first words are in the latest level.
    prefixes = [rows.words[:, 0].astype(np.int64) for rows in sections[1:]]
    for order, rows in enumerate(sections[1:], 2):
        for prefix, later in zip(prefixes, sections[order - 1 :], strict=True):
            prefix *= symbols
            prefix += later.words[:, order - 1]
        listed, *needed = prefixes
        keys, prefixes = _sorted_with(listed, needed, order)
        log_probs, backoffs = np.full(len(keys), np.nan, np.float32), np.zeros(len(keys), np.float32)
        places = _find(keys, listed)
        log_probs[places], backoffs[places] = rows.log_probs, rows.backoffs
        contexts, words = (part.astype(np.int32) for part in np.divmod(keys, symbols))
        log_probs[words == START] = -np.inf
        levels.append(Level(contexts, words, log_probs, backoffs))
    trie = Trie.of_levels(levels)
    if np.isnan(trie.log_probs).any():
        build_tables(trie)  # which gives the added contexts their probabilities
    return trie


def _sorted_with(listed: Keys, needed: Sequence[Keys], order: int) -> tuple[Keys, list[Keys]]:
    """The sorted union of all the keys, and the places of the needed ones in it."""
    keys = np.sort(listed)
    if (keys[1:] == keys[:-1]).any():
        ranking = np.argsort(listed, kind="stable")
        raise RepeatedNgram(order, int(ranking[1:][keys[1:] == keys[:-1]].min()))
    places, padded = [_find(keys, part) for part in needed], np.append(keys, -1)
    missing = [part[padded[place] != part] for part, place in zip(needed, places, strict=True)]
    if any(map(len, missing)):
        keys = np.sort(np.concatenate([keys, np.unique(np.concatenate(missing))]))
        places = [_find(keys, part) for part in needed]
    return keys, places


def _find(keys: Keys, wanted: Keys) -> Keys:
    """`searchsorted`, which is several times faster for ascending queries."""
    if (wanted[1:] >= wanted[:-1]).all():
        return np.searchsorted(keys, wanted)
    ranking, places = np.argsort(wanted), np.empty_like(wanted)
    places[ranking] = np.searchsorted(keys, wanted[ranking])
    return places
