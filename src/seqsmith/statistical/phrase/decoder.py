"""The phrase-based decoder: n-best translations of sentences, with their phrases and feature values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.settings import Settings
from seqsmith.core.threads import map_in_threads
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.features import (
    DISTORTION,
    FEATURE_COUNT,
    LANGUAGE_MODEL,
    REORDERING,
    LanguageModel,
    LanguageModelSet,
    Vector,
)
from seqsmith.statistical.phrase.options import Offers, Options
from seqsmith.statistical.phrase.paths import best_paths, sampled_paths
from seqsmith.statistical.phrase.search import WIDEST_DISTORTION, Limits, search
from seqsmith.statistical.phrase.table import (
    DISCONTINUOUS,
    MONOTONE,
    ORIENTATIONS,
    SWAP,
    PhraseTable,
    offsets_of,
    select,
)

_EXTENSIONS_PER_PLACE = 4  # scored for each place in a stack
_FEWEST_EXTENSIONS = 40
_SENTENCES_AT_ONCE = 128


class SearchSettings(Settings):
    beam: int = Field(default=50, ge=1, le=100_000, description="Hypotheses kept in each stack.")
    options: int = Field(default=20, ge=1, description="Translations tried for each source phrase.")
    distortion_limit: int = Field(
        default=6,
        ge=0,
        le=WIDEST_DISTORTION,
        description="The longest jump in the source; 0 keeps its order.",
    )


@dataclass(frozen=True)
class Translations:
    """The translations of several sentences, one sentence after another, and best first."""

    counts: Indices  # [sentences]
    words: Sequences
    features: NDArray[np.float64]  # [translations, FEATURE_COUNT]
    phrase_counts: Indices  # [translations]
    phrases: Indices  # in the target's order: source start, source end, number of target words


class Decoder:
    """Translates with a phrase table and language models, under any feature weights."""

    def __init__(
        self, table: PhraseTable, models: Mapping[str, LanguageModel], word_features: NDArray[np.float64]
    ) -> None:
        """`word_features` has a row of `WORD_FEATURES` for each target word."""
        self._table, self._models, self._word_features = table, LanguageModelSet.of(models), word_features

    def translate(
        self,
        sentences: Sequences,
        offers: Offers,
        walls: NDArray[np.bool_],
        weights: Vector,
        settings: SearchSettings,
        count: int = 1,
        threads: int = 1,
        samples: bool = False,
    ) -> Iterator[Translations]:
        """Yield up to `count` distinct translations of each sentence, in batches. No sentence may be empty.

        Each word that the table cannot translate on its own needs one of the `offers`. Nothing is reordered
        across a word among the `walls`. With `samples`, the best translation is followed by samples, which
        may repeat.
        """
        uses_orientation = bool(weights[REORDERING:LANGUAGE_MODEL].any())
        extensions = max(_EXTENSIONS_PER_PLACE * settings.beam, _FEWEST_EXTENSIONS)
        limits = Limits(settings.beam, extensions, settings.distortion_limit, uses_orientation, count > 1)
        bounds = offsets_of(sentences.lengths)

        def translate_batch(batch: Indices) -> Translations:
            first, stop = bounds[[batch[0], batch[-1] + 1]]
            own, own_offers = select(sentences, batch), offers.between(first, stop)
            options = Options.gather(
                self._table, self._models, self._word_features, weights, own, own_offers, settings.options
            )
            return self._search(own.lengths, walls[first:stop], options, weights, limits, count, samples)

        at_once = 4 * threads * _SENTENCES_AT_ONCE
        for first in range(0, len(sentences), at_once):
            some = np.arange(first, min(first + at_once, len(sentences)))
            batches = min(len(some), threads * -(-len(some) // (threads * _SENTENCES_AT_ONCE)))
            yield from map_in_threads(translate_batch, np.array_split(some, batches), threads)

    def _search(
        self,
        lengths: Indices,
        walls: NDArray[np.bool_],
        options: Options,
        weights: Vector,
        limits: Limits,
        count: int,
        samples: bool,
    ) -> Translations:
        steps, sizes = [], []
        fluency, distortion = weights[LANGUAGE_MODEL:], weights[DISTORTION]
        for first, stop in pairwise(offsets_of(lengths).tolist()):
            spans, own_walls = options.spans[first:stop], walls[first:stop]
            lattice, best = search(
                spans, own_walls, options.for_search, self._models, fluency, distortion, limits
            )
            if samples:
                paths, own = sampled_paths(lattice, best, count)
            else:
                paths, own = best_paths(lattice, best, count, options.for_search.offsets, options.targets.ids)
            steps.append(np.column_stack([lattice[name][paths] for name in ("option", "start", "end")]))
            sizes.append(own)
        counts, phrase_counts = np.array([len(own) for own in sizes]), np.concatenate(sizes)
        chosen, starts, ends = np.concatenate(steps).T
        firsts = offsets_of(phrase_counts)[:-1]
        pieces = select(options.targets, chosen)
        words = Sequences(pieces.ids, np.add.reduceat(pieces.lengths, firsts))

        features = np.zeros((len(firsts), FEATURE_COUNT))
        features[:, :DISTORTION] = np.add.reduceat(options.features[chosen], firsts)
        order = _order_features(options.reordering[chosen], starts, ends, firsts, np.repeat(lengths, counts))
        features[:, DISTORTION:LANGUAGE_MODEL] = np.add.reduceat(order, firsts)
        features[:, LANGUAGE_MODEL:] = self._models.log_probabilities(
            words, offsets_of(words.lengths), True
        ).T
        phrases = np.column_stack([starts, ends, pieces.lengths])
        return Translations(counts, words, features, phrase_counts, phrases)


def _order_features(
    reordering: NDArray[np.float64], starts: Indices, ends: Indices, firsts: Indices, lengths: Indices
) -> NDArray[np.float64]:
    """Return each phrase's jump and orientation scores. `firsts` and `lengths` are by translation."""
    previous_starts, previous_ends = np.roll(starts, 1), np.roll(ends, 1)
    previous_starts[firsts], previous_ends[firsts] = -1, 0
    before = np.select([starts == previous_ends, ends == previous_starts], [MONOTONE, SWAP], DISCONTINUOUS)
    after, lasts = np.roll(before, -1), np.append(firsts[1:], len(starts)) - 1
    after[lasts] = np.where(ends[lasts] == lengths, MONOTONE, DISCONTINUOUS)
    taken = np.hstack([turns[:, None] == np.arange(ORIENTATIONS) for turns in (before, after)])
    return np.column_stack([-np.abs(starts - previous_ends), reordering * taken])
