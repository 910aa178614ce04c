"""The ways to translate each stretch of some sentences, ranked before the search starts."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.features import (
    DISTORTION,
    LANGUAGE_MODEL,
    REORDERING,
    Judges,
    Vector,
    copy_features,
    pair_features,
    weighted,
)
from seqsmith.statistical.phrase.table import (
    DISCONTINUOUS,
    MONOTONE,
    ORIENTATIONS,
    SWAP,
    PhraseTable,
    best_of_each,
    offsets_of,
    runs,
    select,
)


class Choices(NamedTuple):
    """What the search needs of the options, with the weights applied."""

    scores: NDArray[np.float64]
    estimates: NDArray[np.float64]  # with the language models' opinion of the phrase on its own
    reordering: NDArray[np.float64]
    offsets: Indices
    symbols: NDArray[np.int32]  # [language model, words of all options]


@dataclass(frozen=True)
class Options:
    spans: Indices  # [word, length - 1] to the first option of that phrase and the end of them, best first
    targets: Sequences
    features: NDArray[np.float64]  # [options, DISTORTION]
    reordering: NDArray[np.float64]
    choices: Choices

    @classmethod
    def gather(
        cls,
        table: PhraseTable,
        judges: Judges,
        weights: Vector,
        sentences: Sequences,
        copies: NDArray[np.int32],
        most: int,
    ) -> Self:
        """The `most` best for each phrase. A word without a translation of its own becomes its `copies`."""
        matched = table.match(sentences)
        nodes, first_place, phrase_at = np.unique(matched, return_index=True, return_inverse=True)
        phrase_at = phrase_at.reshape(matched.shape)
        sizes = table.offsets[nodes + 1] - table.offsets[nodes]
        entries = table.entries.select(runs(table.offsets[nodes], sizes))
        phrases = np.repeat(np.arange(len(nodes)), sizes)
        features = pair_features(entries, (first_place % table.longest + 1)[phrases])

        lacking = np.flatnonzero(sizes[phrase_at[:, 0]] == 0)
        phrase_at[lacking, 0] = len(nodes) + np.arange(len(lacking))
        phrases = np.concatenate([phrases, phrase_at[lacking, 0]])
        features = np.vstack([features, copy_features(len(lacking))])
        reordering = np.vstack([entries.reordering, np.tile(_typical(table), (len(lacking), 1))])
        targets = Sequences(
            np.concatenate([entries.targets.ids, copies[lacking]]),
            np.concatenate([entries.targets.lengths, np.ones_like(lacking)]),
        )

        scores = weighted(features, weights[:DISTORTION])
        alone = judges.log_probabilities(targets, offsets_of(targets.lengths), whole=False)
        estimates = scores + weighted(alone.T, weights[LANGUAGE_MODEL:])
        kept = best_of_each(phrases, estimates, most)
        bounds = offsets_of(np.bincount(phrases[kept], minlength=len(nodes) + len(lacking)))
        targets, reordering = select(targets, kept), reordering[kept]
        choices = Choices(
            scores[kept],
            estimates[kept],
            reordering * weights[REORDERING:LANGUAGE_MODEL],
            offsets_of(targets.lengths),
            judges.spell(targets.ids),
        )
        spans = np.stack([bounds[phrase_at], bounds[phrase_at + 1]], axis=-1)
        return cls(spans, targets, features[kept], reordering, choices)


def _typical(table: PhraseTable) -> NDArray[np.float64]:
    """Orientation scores for a copied word: those of the table's first entries, which are single words."""
    sample = table.entries.reordering[:1000].astype(np.float64)
    return np.log(np.exp(sample).mean(axis=0)) if len(sample) else np.zeros(2 * ORIENTATIONS)


# Which source words are translated, and what the others are likely to cost.
#
# A coverage is the first untranslated word, the `gap`, and a bit for each later one: bit i is word gap + i.
# The distortion limit keeps all translated words near the gap, so one integer serves any length of sentence.


WIDEST_DISTORTION = 60


@compiled
def cover(gap: int, covered: int, start: int, length: int) -> tuple[int, int]:
    covered |= ((1 << length) - 1) << (start - gap)
    while covered & 1:
        gap, covered = gap + 1, covered >> 1
    return gap, covered


@compiled
def orientation(previous_start: int, previous_end: int, start: int, end: int) -> int:
    return MONOTONE if start == previous_end else SWAP if end == previous_start else DISCONTINUOUS


@compiled
def future_scores(spans: Indices, estimates: NDArray[np.float64], limit: int) -> NDArray[np.float64]:
    """The best estimate for the words from each start on, by their number; in column 0, for all of them."""
    words, longest = spans.shape[:2]
    future = np.zeros((words + 1, limit + 1))
    for start in range(words - 1, -1, -1):
        for column in range(min(limit, words - start) + 1):
            size, best = column if column else words - start, -np.inf
            for length in range(1, min(size, longest) + 1):
                if spans[start, length - 1, 0] < spans[start, length - 1, 1]:
                    rest = future[start + length, column - length if column else 0] if length < size else 0.0
                    best = max(best, estimates[spans[start, length - 1, 0]] + rest)
            future[start, column] = best
    return future


@compiled
def outlook(future: NDArray[np.float64], gap: int, covered: int, end: int, jump_weight: float) -> float:
    """The estimate for every untranslated stretch, less the jumps that cannot be avoided from `end`."""
    if gap == len(future) - 1:
        return 0.0
    total, jumps, start, word = 0.0, abs(end - gap), gap, gap
    while covered:
        if covered & 1:
            if start < word:
                total += future[start, word - start]
            start, jumps = word + 1, jumps + 1
        word, covered = word + 1, covered >> 1
    return total + future[start, 0] - jump_weight * jumps
