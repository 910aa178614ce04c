"""Token ids of many sequences in one array, and their division into batches."""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_COUNTED_AT_ONCE = 2**22
_MOST_PADDING = 8  # times a batch's size: some attention pads, so one long example could exhaust memory


class Sequences:
    def __init__(self, ids: NDArray[np.int32], lengths: Indices) -> None:
        self.ids, self.lengths = ids, lengths
        self._starts = lengths.cumsum() - lengths

    @classmethod
    def pack(cls, sequences: Iterable[Sequence[int]]) -> Self:
        ids, lengths = array("i"), array("q")
        for sequence in sequences:
            ids.extend(sequence)
            lengths.append(len(sequence))
        return cls(np.asarray(ids, dtype=np.int32), np.asarray(lengths, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> list[int]:
        return self.ids[self._starts[index] : self._starts[index] + self.lengths[index]].tolist()

    def rows(self, indices: Indices, lengths: Indices | None = None) -> Indices:
        """Where in `ids` these sequences lie, or their first `lengths` tokens."""
        lengths = self.lengths[indices] if lengths is None else lengths
        return np.arange(lengths.sum()) + (self._starts[indices] - (lengths.cumsum() - lengths)).repeat(
            lengths
        )

    def view(self, indices: Indices) -> Self:
        """These sequences to `take` from. Unlike a copy's, its `ids` still hold the others too."""
        chosen = copy(self)
        chosen.lengths, chosen._starts = self.lengths[indices], self._starts[indices]
        return chosen

    def counts(self, symbols: int) -> Indices:
        """How often each id occurs. The ids may be on disk, so a part is counted at a time."""
        parts = (self.ids[at : at + _COUNTED_AT_ONCE] for at in range(0, len(self.ids), _COUNTED_AT_ONCE))
        return sum((np.bincount(part, minlength=symbols) for part in parts), np.zeros(symbols, np.int64))

    def take(self, indices: Indices, most: int | None = None) -> Self:
        """These sequences in this order. One longer than `most` keeps its start and its last token."""
        whole = self.lengths[indices]
        lengths = whole if most is None else np.minimum(whole, most)
        rows = self.rows(indices, lengths)
        if most is not None:
            cut = whole > lengths
            rows[np.cumsum(lengths)[cut] - 1] += whole[cut] - most
        return type(self)(self.ids[rows], lengths)


def distinct(keys: Iterable[Hashable]) -> tuple[Indices, Indices]:
    """Where each distinct key first occurs, in order; and every key's hash, by which they were told apart.

    It holds none of the keys, so they may be on disk.
    """
    hashes = np.fromiter(map(hash, keys), np.int64)
    return np.sort(np.unique(hashes, return_index=True)[1]), hashes


def _cut_evenly(order: Indices, sizes: Indices, batch_tokens: int) -> list[Indices]:
    """Consecutive batches of close to `batch_tokens` each, with no small one left at the end."""
    ends = np.cumsum(sizes[order])
    count = max(1, round(ends[-1] / batch_tokens))
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, side="right")
    return [batch for batch in np.split(order, cuts) if len(batch)]


def _limit_padding(batch: Indices, sizes: Indices, most: int) -> list[Indices]:
    """Split the longest examples off an ascending batch while padding to them would exceed `most` tokens."""
    parts = []
    while len(batch):
        count = max(1, most // int(sizes[batch[-1]]))
        parts.append(batch[-count:])
        batch = batch[:-count]
    return parts


def training_batches(
    sizes: Indices, batch_tokens: int, pool: int, random: np.random.Generator
) -> list[Indices]:
    """One shuffled epoch in batches of about `batch_tokens`, counted by `sizes`.

    Each run of `pool` batches is sorted by size first, which trades variety within a batch for less
    padding in attention and fewer steps of recurrence.
    """
    batches: list[Indices] = []
    for members in _cut_evenly(random.permutation(len(sizes)), sizes, batch_tokens * pool):
        for batch in _cut_evenly(members[np.argsort(sizes[members], kind="stable")], sizes, batch_tokens):
            batches += _limit_padding(batch, sizes, _MOST_PADDING * batch_tokens)
    return [batches[index] for index in random.permutation(len(batches))]


def sorted_batches(lengths: Indices, most_sequences: int, most_padded_tokens: int) -> list[Indices]:
    """Batches of similar lengths for inference, longest first."""
    order = np.argsort(-lengths, kind="stable")
    batches, start = [], 0
    while start < len(order):
        size = max(1, min(most_sequences, most_padded_tokens // int(lengths[order[start]])))
        batches.append(order[start : start + size])
        start += size
    return batches
