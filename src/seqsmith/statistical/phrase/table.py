"""The phrase table: a trie of source phrases in one sorted array, and the translations of each."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.checking import checked_array

LONGEST_PHRASE = 32  # words on either side, so that a position and a coverage fit their integers
MONOTONE, SWAP, DISCONTINUOUS = range(3)
ORIENTATIONS = 3
_WORD_BITS = 32


def runs(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> Indices:
    """Return the concatenated ranges that begin at `starts` and have these `lengths`."""
    before = np.cumsum(lengths, dtype=np.int64) - lengths
    return np.repeat(starts - before, lengths) + np.arange(lengths.sum(dtype=np.int64))


def offsets_of(lengths: NDArray[np.integer]) -> Indices:
    """Return where each of consecutive sequences begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def select(sequences: Sequences, indices: Indices) -> Sequences:
    """Return the sequences at `indices`. Unlike `Sequences.take`, this allows empty ones."""
    return Sequences(sequences.ids[sequences.rows(indices)], sequences.lengths[indices])


def joined(*parts: Sequences) -> Sequences:
    """Return the sequences of all the parts, one part after another."""
    return Sequences(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("ids", "lengths"))
    )


def respelled(text: Sequences, spellings: Sequences) -> Sequences:
    """Return the text with each id replaced by its sequence in `spellings`."""
    pieces = select(spellings, text.ids.astype(np.int64))
    return Sequences(pieces.ids, np.diff(offsets_of(pieces.lengths)[offsets_of(text.lengths)]))


def best_of_each(groups: NDArray[np.integer], scores: NDArray[np.floating], most: int) -> Indices:
    """Return the indices of each group's `most` best members: by group, and then best first."""
    order = np.lexsort((-scores, groups))
    sizes = np.bincount(groups)
    return order[runs(offsets_of(sizes)[:-1], np.minimum(sizes, most))]


def number_phrases(
    words: NDArray[np.int32], starts: NDArray[np.integer], lengths: NDArray[np.integer]
) -> tuple[Indices, NDArray[np.int32]]:
    """Return the keys of a trie of these spans of `words`, and each span's node. Node 0 is the empty phrase.

    Node n has the key at n - 1, made of its parent and its last word. Nodes are numbered by length and then
    by key, which leaves all the keys sorted.
    """
    reach = np.zeros(len(words) + 1, lengths.dtype)
    np.maximum.at(reach, starts, lengths)
    node_at, nodes = np.zeros(len(reach), np.int64), np.zeros(len(starts), np.int32)
    keys = np.empty(0, np.int64)
    for length in range(1, int(reach.max()) + 1):
        growing = np.flatnonzero(reach >= length)
        extended = node_at[growing] << _WORD_BITS | words[growing + length - 1]
        level, numbers = np.unique(extended, return_inverse=True)
        node_at[growing] = numbers + len(keys) + 1
        keys = np.concatenate([keys, level])
        ending = np.flatnonzero(lengths == length)
        nodes[ending] = node_at[starts[ending]]
    return keys, nodes


@dataclass(frozen=True)
class Entries:
    """Translations of phrases, a row for each."""

    targets: Sequences
    links: Sequences  # source position * LONGEST_PHRASE + target position
    scores: NDArray[np.float32]  # logarithms of p(f|e), lex(f|e), p(e|f), lex(e|f)
    reordering: NDArray[np.float32]  # logarithms of p(orientation) to the phrase before, then the one after
    counts: NDArray[np.float32]  # c(e), c(f), c(f,e); 0 where unknown

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, rows: Indices) -> Self:
        dense = (self.scores[rows], self.reordering[rows], self.counts[rows])
        return type(self)(select(self.targets, rows), select(self.links, rows), *dense)


@dataclass(frozen=True)
class PhraseTable:
    """Source phrases as the nodes of a trie, each with its entries."""

    keys: Indices  # as `number_phrases` gives them
    offsets: Indices  # node n has the entries from offsets[n] up to offsets[n + 1]
    entries: Entries

    @classmethod
    def build(cls, keys: Indices, nodes: NDArray[np.int32], entries: Entries) -> Self:
        """Return the table of entries that are in the order of their source phrases' nodes."""
        return cls(keys, offsets_of(np.bincount(nodes, minlength=len(keys) + 1)), entries)

    @cached_property
    def longest(self) -> int:
        """The number of words in the longest source phrase."""
        return max(1, len(self.source(len(self.keys))))

    def source(self, node: int) -> list[int]:
        words = []
        while node:
            node, word = divmod(int(self.keys[node - 1]), 1 << _WORD_BITS)
            words.append(word)
        return words[::-1]

    def match(self, sentences: Sequences) -> Indices:
        """Return the node of the phrase at each word and of each length, `[words, longest]`; 0 for none."""
        nodes = np.zeros((len(sentences.ids), self.longest), np.int64)
        ends = np.repeat(np.cumsum(sentences.lengths), sentences.lengths)
        starts = np.arange(len(sentences.ids) if len(self.keys) else 0)
        for last in range(self.longest):
            starts = starts[starts + last < ends[starts]]
            parents = nodes[starts, last - 1] if last else np.zeros_like(starts)
            wanted = parents << _WORD_BITS | sentences.ids[starts + last]
            places = np.minimum(np.searchsorted(self.keys, wanted), len(self.keys) - 1)
            found = self.keys[places] == wanted
            starts = starts[found]
            nodes[starts, last] = places[found] + 1
        return nodes

    def translatable(self, words: int) -> NDArray[np.bool_]:
        """Return which of the source words have a translation on their own."""
        nodes = self.match(Sequences(np.arange(words, dtype=np.int32), np.ones(words, np.int64)))[:, 0]
        return self.offsets[nodes + 1] > self.offsets[nodes]

    def arrays(self) -> dict[str, NDArray]:
        entries = self.entries
        return {
            "keys": self.keys,
            "sizes": np.diff(self.offsets).astype(np.int32),
            "targets": entries.targets.ids,
            "target_lengths": entries.targets.lengths.astype(np.uint8),
            "links": entries.links.ids.astype(np.uint16),
            "link_lengths": entries.links.lengths.astype(np.uint16),
            "scores": entries.scores,
            "reordering": entries.reordering,
            "counts": entries.counts,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray], target_words: int) -> Self:
        """Return the table of stored arrays. Raise `ValueError` unless they are safe for compiled code."""
        checked = partial(checked_array, arrays)
        keys = checked("keys", np.int64, None)
        offsets = offsets_of(checked("sizes", np.int32, len(keys) + 1))
        rows = int(offsets[-1])
        target_lengths = checked("target_lengths", np.uint8, rows).astype(np.int64)
        link_lengths = checked("link_lengths", np.uint16, rows).astype(np.int64)
        targets = Sequences(checked("targets", np.int32, target_lengths.sum()), target_lengths)
        links = Sequences(checked("links", np.uint16, link_lengths.sum()).astype(np.int32), link_lengths)
        entries = Entries(
            targets,
            links,
            checked("scores", np.float32, rows, 4, signed=True),
            checked("reordering", np.float32, rows, 2 * ORIENTATIONS, signed=True),
            checked("counts", np.float32, rows, 3),
        )
        table = cls(keys, offsets, entries)
        if (
            offsets[1]  # the empty phrase stands for every stretch that the table lacks
            or (targets.ids >= target_words).any()
            or links.ids.max(initial=0) >= LONGEST_PHRASE**2
            or (keys >> _WORD_BITS > np.arange(len(keys))).any()
            or (np.diff(keys) <= 0).any()
            or table.longest > LONGEST_PHRASE
        ):
            raise ValueError("the parts of the phrase table do not fit together")
        return table
