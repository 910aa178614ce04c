"""One phrase table from two, about as if it had been counted from both their corpora."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.table import Entries, PhraseTable, joined, number_phrases, offsets_of, select


def merge_tables(
    old: PhraseTable, new: PhraseTable, source_ids: Indices, target_ids: NDArray[np.int32]
) -> PhraseTable:
    """Return the table of both. The ids give each word of the `new` one in the `old` one's numbering."""
    keys, nodes = _united([old.keys, new.keys], source_ids)
    tables, both = (old, new), (old.entries, new.entries)
    sources = np.concatenate(
        [np.repeat(own, np.diff(one.offsets)) for own, one in zip(nodes, tables, strict=True)]
    )
    renumbered = Sequences(target_ids[new.entries.targets.ids], new.entries.targets.lengths)
    words, links = joined(old.entries.targets, renumbered), joined(*(one.links for one in both))
    targets = number_phrases(words.ids, offsets_of(words.lengths)[:-1], words.lengths)[1]
    _, firsts, pairs = np.unique(sources << 32 | targets, return_index=True, return_inverse=True)
    scores, reordering, counts = (
        np.vstack([getattr(one, name) for one in both]) for name in ("scores", "reordering", "counts")
    )

    def total(phrases: NDArray[np.integer], column: int) -> NDArray[np.float64]:
        """Of each pair's phrase on one side. Every entry of a table has that table's count of it."""
        by_table = np.zeros((2, int(phrases.max()) + 1))
        by_table[(np.arange(len(phrases)) >= len(old.entries)).astype(int), phrases] = counts[:, column]
        return by_table.sum(0)[phrases[firsts]]

    totals = np.column_stack([total(targets, 0), total(sources, 1), np.bincount(pairs, counts[:, 2])])

    def mean(logarithms: NDArray[np.float32], count: int) -> NDArray[np.float32]:
        """Of the two probabilities, weighted by a column of the counts."""
        weighted = np.bincount(pairs, counts[:, count] * np.exp(logarithms, dtype=np.float64))
        return np.log(weighted / totals[:, count]).astype(np.float32)

    entries = Entries(
        select(words, firsts),
        select(links, firsts),
        np.column_stack([mean(column, count) for column, count in zip(scores.T, (0, 2, 1, 2), strict=True)]),
        np.column_stack([mean(column, 2) for column in reordering.T]),
        totals.astype(np.float32),
    )
    return PhraseTable.build(keys, sources[firsts], entries)


def _united(tries: Sequence[Indices], second_ids: Indices) -> tuple[Indices, list[Indices]]:
    """Return the keys of a trie with the phrases of both, and its node for each node of either."""
    parents = [trie >> 32 for trie in tries]
    words = [tries[0] & 0xFFFFFFFF, second_ids[tries[1] & 0xFFFFFFFF]]
    keys, nodes = np.empty(0, np.int64), [np.zeros(1, np.int64) for _ in tries]
    while any(len(own) <= len(trie) for own, trie in zip(nodes, tries, strict=True)):
        extended = []  # the phrases that are one word longer than those so far
        for own, above, last in zip(nodes, parents, words, strict=True):
            level = slice(len(own) - 1, np.searchsorted(above, len(own)))
            extended.append(own[above[level]] << 32 | last[level])
        level_keys = np.unique(np.concatenate(extended))
        nodes = [
            np.append(own, 1 + len(keys) + np.searchsorted(level_keys, more))
            for own, more in zip(nodes, extended, strict=True)
        ]
        keys = np.append(keys, level_keys)
    return keys, nodes
