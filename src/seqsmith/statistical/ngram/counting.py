"""Counting n-grams in linear time, without hashing or comparing.

If the places of the (n-1)-grams are in sorted order, one stable pass that deals them out by the word to
their left sorts the n-grams. Equal n-grams are then adjacent, and each one's suffix is already known.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled, map_in_threads
from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Sequences
from seqsmith.statistical.ngram.trie import Ids

_LEAST_PER_THREAD = 100_000


class Counted(NamedTuple):
    """The distinct n-grams of one order, sorted. Contexts and suffixes index the order below."""

    first_words: Ids
    suffixes: Ids
    contexts: Ids
    occurrences: Ids


def count_ngrams(text: Sequences, symbols: int, order: int, threads: int) -> Iterator[Counted]:
    """Each order in turn, until `order` or the longest sequence. The unigrams are all the symbols."""
    tokens = np.insert(text.ids, np.cumsum(text.lengths) - text.lengths, START)
    places = np.arange(1, len(tokens) + 1, dtype=np.int32)
    places, _, sizes = _extend_left(tokens, places, np.zeros_like(places), symbols, -1, threads)
    words, empty = np.arange(symbols, dtype=np.int32), np.zeros(symbols, np.int32)
    counted = Counted(words, empty, empty, sizes.astype(np.int32))
    ngrams = np.repeat(words, sizes)
    yield counted
    for _ in range(1, order):
        # END is to the left of every START: of the first one too, since index -1 is the last token.
        places, ngrams, sizes = _extend_left(tokens, places, ngrams, symbols, END, threads)
        if not len(places):
            return
        room = Counted(*(np.empty(len(places), np.int32) for _ in Counted._fields))
        distinct = _merge_equal(ngrams, sizes, counted, room)
        counted = Counted(*(column[:distinct].copy() for column in room))
        yield counted


def _extend_left(
    tokens: Ids, places: Ids, ngrams: Ids, symbols: int, barrier: int, threads: int
) -> tuple[Ids, Ids, NDArray[np.int64]]:
    """The places one to the left, sorted stably by their words; their `ngrams`; and each word's share."""
    count = max(1, min(threads, len(places) // _LEAST_PER_THREAD))
    place_parts, ngram_parts = np.array_split(places, count), np.array_split(ngrams, count)
    word_parts = [np.empty_like(part) for part in place_parts]
    sizes = np.zeros((count, symbols), np.int64)

    def look(part: int) -> None:
        _look_left(tokens, place_parts[part], barrier, word_parts[part], sizes[part])

    map_in_threads(look, range(count), count)
    cursors = np.ascontiguousarray(np.cumsum(sizes.T).reshape(symbols, count).T - sizes)
    moved, suffixes = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.int32)

    def deal(part: int) -> None:
        _deal(word_parts[part], place_parts[part], ngram_parts[part], barrier, cursors[part], moved, suffixes)

    map_in_threads(deal, range(count), count)
    return moved, suffixes, sizes.sum(axis=0)


@compiled
def _look_left(tokens: Ids, places: Ids, barrier: int, words: Ids, sizes: NDArray[np.int64]) -> None:
    for index in range(len(places)):
        words[index] = tokens[places[index] - 1]
    for word in words:
        sizes[word] += word != barrier


@compiled
def _deal(
    words: Ids, places: Ids, ngrams: Ids, barrier: int, cursors: NDArray[np.int64], moved: Ids, suffixes: Ids
) -> None:
    for index in range(len(words)):
        word = words[index]
        if word != barrier:
            moved[cursors[word]] = places[index] - 1
            suffixes[cursors[word]] = ngrams[index]
            cursors[word] += 1


@compiled
def _merge_equal(ngrams: Ids, sizes: NDArray[np.int64], below: Counted, out: Counted) -> int:
    """Fill `out` and return its length. In `ngrams`, each place's suffix is replaced by its n-gram."""
    distinct = end = context = 0
    for word in range(len(sizes)):
        begin, end, previous = end, end + sizes[word], -1
        for index in range(begin, end):
            suffix = ngrams[index]
            if suffix != previous:
                # The context is this word before the suffix's context, and contexts too come in order.
                while below.first_words[context] != word or below.suffixes[context] != below.contexts[suffix]:
                    context += 1
                out.first_words[distinct] = word
                out.suffixes[distinct] = previous = suffix
                out.contexts[distinct] = context
                out.occurrences[distinct] = 0
                distinct += 1
            out.occurrences[distinct - 1] += 1
            ngrams[index] = distinct - 1
    return distinct
