"""Phrase extraction: finding every phrase pair that is consistent with the word alignment."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled, map_in_threads
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.table import DISCONTINUOUS, MONOTONE, SWAP, offsets_of

# One occurrence of a phrase pair. `source` and `target` are its first tokens in the whole corpus;
# `before` and `after` are its orientations to what precedes and follows it in the target.
OCCURRENCE = np.dtype(
    [
        *((name, np.int32) for name in ("source", "target")),
        *((name, np.int8) for name in ("source_length", "target_length", "before", "after")),
    ]
)
_PAIRS_AT_ONCE = 2000
_NOWHERE = np.iinfo(np.int32).max


class Side(NamedTuple):
    """One language of an aligned corpus. Tokens are numbered through the whole corpus."""

    words: NDArray[np.int32]
    offsets: Indices  # of the sentences
    linked: Indices  # the token at this end of each link
    first: Indices  # for each token, the first and the last one linked to it; `last` is -1 if none is
    last: Indices


@dataclass(frozen=True)
class AlignedCorpus:
    """Both sides of a word-aligned corpus, with links in the order of their source tokens."""

    source: Side
    target: Side

    @classmethod
    def of_tokens(cls, source: Sequences, target: Sequences, sources: Indices, targets: Indices) -> Self:
        """Return the corpus with links between these tokens, sorted by source and then by target."""
        return cls(_side(source, sources, targets), _side(target, targets, sources))


def _side(text: Sequences, own: Indices, other: Indices) -> Side:
    first, last = np.full(len(text.ids), _NOWHERE, np.int64), np.full(len(text.ids), -1, np.int64)
    np.minimum.at(first, own, other)
    np.maximum.at(last, own, other)
    return Side(text.ids, offsets_of(text.lengths), own, first, last)


def extract(corpus: AlignedCorpus, longest_source: int, longest_target: int, threads: int) -> NDArray:
    """Return an `OCCURRENCE` for each phrase pair with a link inside it and none that leaves it."""

    def extract_from(first: int) -> NDArray:
        stop = min(first + _PAIRS_AT_ONCE, len(corpus.source.offsets) - 1)
        arguments = (corpus.source, corpus.target, first, stop, longest_source, longest_target)
        found = np.empty(_extract(*arguments, np.empty(0, OCCURRENCE)), OCCURRENCE)
        _extract(*arguments, found)
        return found

    firsts = range(0, len(corpus.source.offsets) - 1, _PAIRS_AT_ONCE)
    return np.concatenate(map_in_threads(extract_from, firsts, threads))


def single_links(corpus: AlignedCorpus, found: NDArray) -> NDArray:
    """Return each link as a phrase pair, for the words that were only extracted inside longer phrases."""
    source = corpus.source
    alone = source.words[found["source"][found["source_length"] == 1]]
    lacking = np.flatnonzero(~np.isin(source.words[source.linked], alone))
    pairs = np.zeros(len(lacking), OCCURRENCE)
    pairs["source"], pairs["target"] = source.linked[lacking], corpus.target.linked[lacking]
    pairs["source_length"] = pairs["target_length"] = 1
    return pairs


def deletions(corpus: AlignedCorpus) -> NDArray:
    """Return a phrase pair with an empty target for each source token that has no link."""
    unlinked = np.flatnonzero(corpus.source.last < 0)
    pairs = np.zeros(len(unlinked), OCCURRENCE)
    pairs["source"], pairs["source_length"] = unlinked, 1
    return pairs


@compiled
def _extract(
    source: Side, target: Side, first: int, stop: int, longest_source: int, longest_target: int, out: NDArray
) -> int:
    """Count the occurrences, and write as many as `out` holds."""
    count = 0
    for pair in range(first, stop):
        source_begin, source_end = source.offsets[pair], source.offsets[pair + 1]
        target_begin, target_end = target.offsets[pair], target.offsets[pair + 1]
        for start in range(source_begin, source_end):
            low, high = _NOWHERE, -1
            for last in range(start, min(start + longest_source, source_end)):
                low, high = min(low, source.first[last]), max(high, source.last[last])
                if high - low >= longest_target:
                    break
                if high < 0 or not _stays_within(target.first, target.last, low, high, start, last):
                    continue
                for left in range(low, max(target_begin, high - longest_target + 1) - 1, -1):
                    if left < low and target.last[left] >= 0:
                        break
                    for right in range(high, min(target_end, left + longest_target)):
                        if right > high and target.last[right] >= 0:
                            break
                        if count < len(out):
                            found = out[count]
                            found.source, found.source_length = start, last - start + 1
                            found.target, found.target_length = left, right - left + 1
                            found.before = _orientation(source, target, pair, start, last, left, -1)
                            found.after = _orientation(source, target, pair, start, last, right, 1)
                        count += 1
    return count


@compiled
def _stays_within(first: Indices, last: Indices, low: int, high: int, start: int, end: int) -> bool:
    """Whether the tokens from `low` to `high` link only to those from `start` to `end`."""
    token = low
    while token <= high and first[token] >= start and last[token] <= end:
        token += 1
    return token > high


@compiled
def _orientation(source: Side, target: Side, pair: int, start: int, last: int, edge: int, step: int) -> int:
    """Return a phrase's orientation to the nearest linked target word beyond `edge`.

    The ends of the two sentences count as linked to each other.
    """
    neighbour = edge + step
    while target.offsets[pair] <= neighbour < target.offsets[pair + 1] and target.last[neighbour] < 0:
        neighbour += step
    if neighbour < target.offsets[pair]:
        low = high = source.offsets[pair] - 1
    elif neighbour >= target.offsets[pair + 1]:
        low = high = source.offsets[pair + 1]
    else:
        low, high = target.first[neighbour], target.last[neighbour]
    if high < start:
        between, side = range(high + 1, start), -1
    elif low > last:
        between, side = range(last + 1, low), 1
    else:
        return DISCONTINUOUS
    for token in between:
        if source.last[token] >= 0:
            return DISCONTINUOUS
    return MONOTONE if side == step else SWAP
