"""Translation options: the ways to translate each span of some sentences, ranked before the search."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.features import (
    DISTORTION,
    LANGUAGE_MODEL,
    REORDERING,
    LanguageModelSet,
    Vector,
    copy_features,
    pair_features,
    weighted,
)
from seqsmith.statistical.phrase.table import (
    ORIENTATIONS,
    PhraseTable,
    best_of_each,
    offsets_of,
    runs,
    select,
)


class WeightedOptions(NamedTuple):
    """The arrays of the options that the compiled search reads, with the weights applied."""

    scores: NDArray[np.float64]
    estimates: NDArray[np.float64]  # plus the language models' scores of the phrase without context
    reordering: NDArray[np.float64]
    offsets: Indices
    symbols: NDArray[np.int32]  # [language model, words of all options]


@dataclass(frozen=True)
class Options:
    """The translation options of a batch of sentences."""

    spans: Indices  # [word, length - 1] to the first option of that phrase and the end of them, best first
    targets: Sequences
    features: NDArray[np.float64]  # [options, DISTORTION]
    reordering: NDArray[np.float64]
    for_search: WeightedOptions

    @classmethod
    def gather(
        cls,
        table: PhraseTable,
        models: LanguageModelSet,
        weights: Vector,
        sentences: Sequences,
        copies: NDArray[np.int32],
        most: int,
    ) -> Self:
        """Return the `most` best options for each phrase. A word with none becomes its entry in `copies`."""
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
        reordering = np.vstack([entries.reordering, np.tile(_mean_reordering(table), (len(lacking), 1))])
        targets = Sequences(
            np.concatenate([entries.targets.ids, copies[lacking]]),
            np.concatenate([entries.targets.lengths, np.ones_like(lacking)]),
        )

        scores = weighted(features, weights[:DISTORTION])
        alone = models.log_probabilities(targets, offsets_of(targets.lengths), whole=False)
        estimates = scores + weighted(alone.T, weights[LANGUAGE_MODEL:])
        kept = best_of_each(phrases, estimates, most)
        bounds = offsets_of(np.bincount(phrases[kept], minlength=len(nodes) + len(lacking)))
        targets, reordering = select(targets, kept), reordering[kept]
        for_search = WeightedOptions(
            scores[kept],
            estimates[kept],
            reordering * weights[REORDERING:LANGUAGE_MODEL],
            offsets_of(targets.lengths),
            models.symbols_of(targets.ids),
        )
        spans = np.stack([bounds[phrase_at], bounds[phrase_at + 1]], axis=-1)
        return cls(spans, targets, features[kept], reordering, for_search)


def _mean_reordering(table: PhraseTable) -> NDArray[np.float64]:
    """Return orientation scores for a copied word: the mean of the table's first, single-word entries."""
    sample = table.entries.reordering[:1000].astype(np.float64)
    return np.log(np.exp(sample).mean(axis=0)) if len(sample) else np.zeros(2 * ORIENTATIONS)
