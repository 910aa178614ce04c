"""Counts n-grams, and smooths them by interpolated modified Kneser-Ney (Chen and Goodman 1998).

Counting takes linear time, without hashing or comparing. If the positions of the (n-1)-grams are in sorted
order, one stable counting sort by the word to their left sorts the n-grams. Equal n-grams are then adjacent,
and each one's suffix is already known. The smoothed model is written out in back-off form.
"""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.core.settings import Settings
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, PAD, START
from seqsmith.core.threads import compiled, map_in_threads
from seqsmith.data.batching import Sequences
from seqsmith.statistical.ngram.model import NgramModel
from seqsmith.statistical.ngram.trie import Ids, Level, Trie, Weights

_LEAST_PER_THREAD = 100_000

Floats = NDArray[np.float64]

FIXED_DISCOUNTS = np.array([0, 0.5, 1, 1.5])  # of the counts 0, 1, 2, and 3 or more
_NEVER_PREDICTED = [PAD, START]


class NgramCounts(NamedTuple):
    """The distinct n-grams of one order, sorted. Contexts and suffixes index the order below."""

    first_words: Ids
    suffixes: Ids
    contexts: Ids
    occurrences: Ids


def count_ngrams(text: Sequences, symbols: int, order: int, threads: int) -> Iterator[NgramCounts]:
    """Yield the counts of each order, up to `order` or the longest sequence. All symbols are unigrams."""
    tokens = np.insert(text.ids, np.cumsum(text.lengths) - text.lengths, START)
    places = np.arange(1, len(tokens) + 1, dtype=np.int32)
    places, _, sizes = _extend_left(tokens, places, np.zeros_like(places), symbols, -1, threads)
    words, empty = np.arange(symbols, dtype=np.int32), np.zeros(symbols, np.int32)
    counted = NgramCounts(words, empty, empty, sizes.astype(np.int32))
    ngrams = np.repeat(words, sizes)
    yield counted
    for _ in range(1, order):
        # END is to the left of every START: of the first one too, since index -1 is the last token.
        places, ngrams, sizes = _extend_left(tokens, places, ngrams, symbols, END, threads)
        if not len(places):
            return
        room = NgramCounts(*(np.empty(len(places), np.int32) for _ in NgramCounts._fields))
        distinct = _merge_equal(ngrams, sizes, counted, room)
        counted = NgramCounts(*(column[:distinct].copy() for column in room))
        yield counted


def _extend_left(
    tokens: Ids, places: Ids, ngrams: Ids, symbols: int, barrier: int, threads: int
) -> tuple[Ids, Ids, NDArray[np.int64]]:
    """Return the positions one to the left, sorted stably by word; their `ngrams`; and each word's count."""
    count = max(1, min(threads, len(places) // _LEAST_PER_THREAD))
    place_parts, ngram_parts = np.array_split(places, count), np.array_split(ngrams, count)
    word_parts = [np.empty_like(part) for part in place_parts]
    sizes = np.zeros((count, symbols), np.int64)

    def look(part: int) -> None:
        _look_left(tokens, place_parts[part], barrier, word_parts[part], sizes[part])

    map_in_threads(look, range(count), count)
    cursors = np.ascontiguousarray(np.cumsum(sizes.T).reshape(symbols, count).T - sizes)
    moved, suffixes = np.empty(sizes.sum(), np.int32), np.empty(sizes.sum(), np.int32)

    def scatter(part: int) -> None:
        _scatter(
            word_parts[part], place_parts[part], ngram_parts[part], barrier, cursors[part], moved, suffixes
        )

    map_in_threads(scatter, range(count), count)
    return moved, suffixes, sizes.sum(axis=0)


@compiled
def _look_left(tokens: Ids, places: Ids, barrier: int, words: Ids, sizes: NDArray[np.int64]) -> None:
    for index in range(len(places)):
        words[index] = tokens[places[index] - 1]
    for word in words:
        sizes[word] += word != barrier


@compiled
def _scatter(
    words: Ids, places: Ids, ngrams: Ids, barrier: int, cursors: NDArray[np.int64], moved: Ids, suffixes: Ids
) -> None:
    for index in range(len(words)):
        word = words[index]
        if word != barrier:
            moved[cursors[word]] = places[index] - 1
            suffixes[cursors[word]] = ngrams[index]
            cursors[word] += 1


@compiled
def _merge_equal(ngrams: Ids, sizes: NDArray[np.int64], below: NgramCounts, out: NgramCounts) -> int:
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


class NgramSettings(Settings):
    order: int = Field(5, ge=1, description="Tokens in the longest n-gram.")
    min_count: int = Field(1, ge=1, description="Prune n-grams that occur fewer times than this.")
    prune_from: int = Field(3, ge=2, description="The lowest order to which `min_count` applies.")


def estimate(text: Sequences, symbols: int, settings: NgramSettings, threads: int = 1) -> NgramModel:
    """Return the model of sequences that each end in END and have no START."""
    _check(text, symbols)
    levels: list[Level] = []
    fixed_orders = []
    # Below the unigrams lies the empty n-gram, which gives the uniform distribution.
    probs = np.array([1 / (symbols - len(_NEVER_PREDICTED))])
    kept = np.ones(1, bool)
    for order, (counted, counts) in enumerate(_adjusted_counts(text, symbols, settings.order, threads), 1):
        discounts = estimate_discounts(counts)
        if discounts is None:
            discounts = FIXED_DISCOUNTS
            fixed_orders.append(order)
        kept_below = kept
        kept = counted.occurrences >= (settings.min_count if order >= settings.prune_from else 0)
        below, probs, backoffs = probs, np.empty(len(counts)), np.ones(len(probs), np.float32)
        _interpolate(counted, counts, kept, discounts, below, probs, backoffs)
        if order == 1:
            words, contexts = counted.first_words, counted.contexts
        else:
            words, contexts = words[counted.suffixes], counted.contexts[kept]
            if not kept_below.all():
                contexts = (np.cumsum(kept_below, dtype=np.int32) - 1)[contexts]
            levels[-1] = levels[-1]._replace(backoffs=np.log(backoffs[kept_below]))
        if not kept.any():
            break
        log_probs = np.log(probs, dtype=np.float32)[kept]
        levels.append(Level(contexts, words[kept], log_probs, np.empty(0, np.float32)))
    levels[0].log_probs[_NEVER_PREDICTED] = -np.inf
    _report(fixed_orders, len(levels), settings)
    return NgramModel(Trie.of_levels(levels))


def _check(text: Sequences, symbols: int) -> None:
    if not len(text):
        raise InputError("there is no text to count n-grams in. Give at least one line.")
    if len(text.ids) + len(text) >= np.iinfo(np.int32).max:
        raise InputError("an n-gram model can count at most 2.1 billion tokens. Give it less text.")
    if symbols < CONTROL_SYMBOLS or not np.array_equal(
        np.flatnonzero(text.ids == END) + 1, np.cumsum(text.lengths)
    ):
        raise ValueError("every sequence must have one END, as its last token")
    if text.ids.min() < END or text.ids.max() >= symbols:
        raise ValueError(f"the text must have no PAD, no START and no id of {symbols:,} or more")


def _adjusted_counts(
    text: Sequences, symbols: int, order: int, threads: int
) -> Iterator[tuple[NgramCounts, Ids]]:
    """Yield each order's n-grams with their Kneser-Ney counts.

    Below the top order, that is the number of distinct words to the left, unless the n-gram starts a
    sequence.
    """
    orders = chain(count_ngrams(text, symbols, order, threads), [None])
    for index, (counted, above) in enumerate(pairwise(orders)):
        assert counted is not None
        counts = counted.occurrences.copy()
        if above is not None:
            neighbours = np.bincount(above.suffixes, minlength=len(counts))
            np.copyto(counts, neighbours, where=counted.first_words != START)
        if index == 0:
            counts[START] = 0
        yield counted, counts


def estimate_discounts(counts: NDArray[np.integer]) -> Floats | None:
    """Return the discounts from how many n-grams have the counts 1 to 4, or None if they are unusable."""
    have = np.array([np.count_nonzero(counts == count) for count in range(1, 5)])
    if not have.all():
        return None
    count = np.arange(1, 4)
    discounts = count - (count + 1) * have[0] / (have[0] + 2 * have[1]) * have[1:] / have[:-1]
    return np.concatenate([[0], discounts]) if (discounts > 0).all() else None


@compiled
def _interpolate(
    counted: NgramCounts,
    counts: Ids,
    kept: NDArray[np.bool_],
    discounts: Floats,
    below: Floats,
    probs: Floats,
    backoffs: Weights,
) -> None:
    """Fill in each n-gram's probability, and the share that each context leaves to the order below."""
    end = 0
    while end < len(counts):
        begin, context, total, freed = end, counted.contexts[end], 0.0, 0.0
        while end < len(counts) and counted.contexts[end] == context:
            count = counts[end]
            # A pruned n-gram gives up its whole count.
            probs[end] = count - discounts[count if count < 3 else 3] if kept[end] else 0.0
            total, freed, end = total + count, freed + count - probs[end], end + 1
        backoffs[context] = freed / total
        for ngram in range(begin, end):
            probs[ngram] = (probs[ngram] + freed * below[counted.suffixes[ngram]]) / total


def _report(fixed_orders: list[int], order: int, settings: NgramSettings) -> None:
    if fixed_orders := [fixed for fixed in fixed_orders if fixed <= order]:
        logger.warning(
            "Using the fixed discounts 0.5, 1 and 1.5 for %s: too few n-grams are rare to estimate them, "
            "as is usual with little text, characters or a cut vocabulary.",
            name_lines(fixed_orders, "order"),
        )
    if order < settings.order:
        often = f" {settings.min_count} times" if settings.min_count > 1 else ""
        logger.warning("No %d-gram occurs%s in the text, so the model has order %d.", order + 1, often, order)
