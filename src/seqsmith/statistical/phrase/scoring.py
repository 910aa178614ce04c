"""Scores extracted phrase pairs: translation probabilities, lexical weights and reordering."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import map_in_threads
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.ngram.kneser_ney import FIXED_DISCOUNTS, estimate_discounts
from seqsmith.statistical.phrase.extraction import AlignedCorpus, Side
from seqsmith.statistical.phrase.table import (
    LONGEST_PHRASE,
    ORIENTATIONS,
    Entries,
    PhraseTable,
    best_of_each,
    number_phrases,
    offsets_of,
    runs,
)

Floats = NDArray[np.float64]

_ORIENTATION_PRIOR = 1.5  # occurrences' worth of the whole corpus's orientations that each pair starts with


def score_phrases(
    corpus: AlignedCorpus, found: NDArray, smooth: bool, keep: int, threads: int, alignments: int = 1
) -> PhraseTable:
    """Return the table of these occurrences, with the `keep` best translations of each source phrase.

    If the corpus holds each pair once for each of several `alignments`, an occurrence counts for its share.
    """
    (keys, source_nodes), (_, target_nodes) = map_in_threads(
        lambda name: number_phrases(getattr(corpus, name).words, found[name], found[f"{name}_length"]),
        ("source", "target"),
        threads,
    )
    order, offsets = _group(source_nodes.astype(np.int64) << 32 | target_nodes)
    sources, targets = source_nodes[order[offsets[:-1]]], target_nodes[order[offsets[:-1]]]
    found, together = found[order], np.diff(offsets) / alignments
    del order, source_nodes, target_nodes

    scores = np.empty((len(together), 4), np.float32)
    scores[:, 0] = np.log(_conditional(together, targets, sources, smooth))
    scores[:, 2] = np.log(_conditional(together, sources, targets, smooth))
    typical, scores[:, 1], scores[:, 3] = _best_linked(corpus, found, offsets)
    kept = best_of_each(sources, scores[:, 2] + scores.sum(axis=1), keep)
    if alignments > 1:  # most pairs are then long and hardly attested, and no translation misses them
        sizes, seen = found["source_length"][typical[kept]], together[kept]
        kept = kept[(sizes <= 2) | (seen > 1) | ((seen >= 0.5) & (sizes <= sizes.max() - 3))]

    counts = np.empty((len(kept), 3), np.float32)
    counts[:, 0] = np.bincount(targets, together)[targets[kept]]
    counts[:, 1] = np.bincount(sources, together)[sources[kept]]
    counts[:, 2] = together[kept]
    reordering = np.hstack(
        [_orientations(found[side], offsets, kept, alignments) for side in ("before", "after")]
    )
    shown = found[typical[kept]]
    lengths = shown["target_length"].astype(np.int64)
    words = Sequences(corpus.target.words[runs(shown["target"], lengths)], lengths)
    entries = Entries(words, _links_inside(corpus, shown), scores[kept], reordering, counts)
    return PhraseTable.build(keys, sources[kept], entries)


def _group(keys: Indices) -> tuple[Indices, Indices]:
    """Return an order that puts equal keys together, and the offsets of the groups in it."""
    order = np.argsort(keys)
    keys = keys[order]
    return order, np.flatnonzero(np.concatenate([[len(keys) > 0], keys[1:] != keys[:-1], [True]]))


def _conditional(
    together: Floats, given: NDArray[np.int32], outcome: NDArray[np.int32], smooth: bool
) -> Floats:
    """Return each pair's p(outcome | given): its relative frequency, or that with Kneser-Ney smoothing."""
    totals = np.bincount(given, together)[given]
    if not smooth:
        return together / totals
    by_count = estimate_discounts(np.ceil(together).astype(np.int64))
    discounts = np.interp(together, range(4), FIXED_DISCOUNTS if by_count is None else by_count)
    seen = np.minimum(together, 1)
    fallback = np.bincount(outcome, seen)[outcome] / seen.sum()
    return (together - discounts + np.bincount(given, discounts)[given] * fallback) / totals


def _best_linked(corpus: AlignedCorpus, found: NDArray, offsets: Indices) -> tuple[Indices, Floats, Floats]:
    """Return each pair's occurrence whose links give the highest lexical weights, and those weights."""
    inverse = _lexical_weights(corpus.source, corpus.target, found["source"], found["source_length"])
    direct = _lexical_weights(corpus.target, corpus.source, found["target"], found["target_length"])
    both = inverse + direct
    best = both == np.repeat(np.maximum.reduceat(both, offsets[:-1]), np.diff(offsets))
    # Of equally good ones, the first in the corpus: the order within a group is arbitrary.
    place = np.where(best, found["source"].astype(np.int64) << 32 | found["target"], np.iinfo(np.int64).max)
    chosen = np.flatnonzero(place == np.repeat(np.minimum.reduceat(place, offsets[:-1]), np.diff(offsets)))
    return chosen, inverse[chosen], direct[chosen]


def _lexical_weights(own: Side, other: Side, starts: NDArray[np.int32], lengths: NDArray[np.int8]) -> Floats:
    """Return each phrase's sum of log mean w(word | linked word), or log w(word | NULL) without a link.

    No link leaves a phrase, so a token's term is the same in every phrase that holds it.
    """
    unlinked, unlinked_other = np.flatnonzero(own.last < 0), other.words[other.last < 0]
    words, given = own.words[own.linked], other.words[other.linked]
    _, pairs, together = np.unique(
        words.astype(np.int64) << 32 | given, return_inverse=True, return_counts=True
    )
    linked = together[pairs] / np.bincount(np.concatenate([given, unlinked_other]))[given]
    links = np.bincount(own.linked, minlength=len(own.words))
    terms = np.bincount(own.linked, linked, len(own.words)) / np.maximum(links, 1)
    terms[unlinked] = np.bincount(own.words[unlinked])[own.words[unlinked]] / max(len(unlinked), 1)
    sums = np.concatenate([[0.0], np.cumsum(np.log(terms))])
    return np.minimum(sums[starts + lengths] - sums[starts], 0.0)


def _orientations(
    seen: NDArray[np.int8], offsets: Indices, kept: Indices, alignments: int
) -> NDArray[np.float32]:
    counts = np.empty((len(kept), ORIENTATIONS), np.float32)
    for orientation in range(ORIENTATIONS):
        counts[:, orientation] = np.add.reduceat(seen == orientation, offsets[:-1], dtype=np.int32)[kept]
    overall = np.bincount(seen, minlength=ORIENTATIONS) + 1
    counts += alignments * _ORIENTATION_PRIOR * overall / overall.sum()
    return np.log(counts / counts.sum(axis=1, keepdims=True))


def _links_inside(corpus: AlignedCorpus, found: NDArray) -> Sequences:
    sources, targets = corpus.source.linked, corpus.target.linked
    offsets = offsets_of(np.bincount(sources, minlength=len(corpus.source.words)))
    first = offsets[found["source"]]
    sizes = offsets[found["source"] + found["source_length"]] - first
    single = (found["source_length"] == 1) & (found["target_length"] == 1)
    sizes[single] = 1  # the word may have other links too
    rows = runs(first, sizes)
    links = (sources[rows] - np.repeat(found["source"], sizes)) * LONGEST_PHRASE
    links += targets[rows] - np.repeat(found["target"], sizes)
    links[np.repeat(single, sizes)] = 0
    return Sequences(links.astype(np.int32), sizes)
