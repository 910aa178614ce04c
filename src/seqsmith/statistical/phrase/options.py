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
    pair_features,
    weighted,
)
from seqsmith.statistical.phrase.table import (
    ORIENTATIONS,
    PhraseTable,
    best_of_each,
    joined,
    offsets_of,
    runs,
    select,
)


class Offers(NamedTuple):
    """Translations from outside the table for spans of the input, such as copies, sorted by `starts`."""

    starts: Indices  # words are numbered through all the sentences
    lengths: Indices
    targets: Sequences
    features: NDArray[np.float64]  # [offers, DISTORTION]

    def between(self, first: int, stop: int) -> "Offers":
        """Return those for some of the words, which are then numbered from 0."""
        rows = np.arange(*np.searchsorted(self.starts, [first, stop]))
        return Offers(
            self.starts[rows] - first, self.lengths[rows], select(self.targets, rows), self.features[rows]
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
        word_features: NDArray[np.float64],
        weights: Vector,
        sentences: Sequences,
        offers: Offers,
        most: int,
    ) -> Self:
        """Return the `most` best options for each phrase, from the table and the offers."""
        matched = table.match(sentences)
        matched = np.pad(matched, ((0, 0), (0, max(0, offers.lengths.max(initial=0) - table.longest))))
        # Equal phrases share their options, but a span with an offer has options of its own.
        keys, offered = matched.copy(), (offers.starts, offers.lengths - 1)
        keys[offered] = -1 - np.ravel_multi_index(offered, keys.shape)
        _, first_place, phrase_at = np.unique(keys, return_index=True, return_inverse=True)
        nodes, phrase_at = matched.ravel()[first_place], phrase_at.reshape(matched.shape)
        sizes = table.offsets[nodes + 1] - table.offsets[nodes]
        entries = table.entries.select(runs(table.offsets[nodes], sizes))
        phrases = np.repeat(np.arange(len(nodes)), sizes)
        features = pair_features(entries, (first_place % matched.shape[1] + 1)[phrases], word_features)

        phrases = np.concatenate([phrases, phrase_at[offered]])
        features = np.vstack([features, offers.features])
        typical = np.tile(_mean_reordering(table), (len(offers.starts), 1))
        reordering, targets = (
            np.vstack([entries.reordering, typical]),
            joined(entries.targets, offers.targets),
        )

        scores = weighted(features, weights[:DISTORTION])
        alone = models.log_probabilities(targets, offsets_of(targets.lengths), whole=False)
        estimates = scores + weighted(alone.T, weights[LANGUAGE_MODEL:])
        kept = best_of_each(phrases, estimates, most)
        bounds = offsets_of(np.bincount(phrases[kept], minlength=len(nodes)))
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
    """Return orientation scores for an offer: the mean of the table's first, single-word entries."""
    sample = table.entries.reordering[:1000].astype(np.float64)
    return np.log(np.exp(sample).mean(axis=0)) if len(sample) else np.zeros(2 * ORIENTATIONS)
