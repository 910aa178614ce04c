"""The features of the log-linear model, in the order of a weight vector, and its language models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, END, UNKNOWN
from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.checking import checked_array
from seqsmith.statistical.ngram import NgramModel, NgramSettings, Tables, advance, estimate
from seqsmith.statistical.phrase.table import LONGEST_PHRASE, Entries

Vector = NDArray[np.float64]

# Each with the weight that tuning starts from. These belong to a phrase pair, wherever it stands.
_PHRASE_PAIR = {
    "inverse_phrase": 0.2,
    "inverse_lexical": 0.2,
    "direct_phrase": 0.2,
    "direct_lexical": 0.2,
    "phrases": 0.2,
    "words": 1.0,
    "rarity": 0.0,
    "unlinked_source": 0.0,
    "unlinked_target": 0.0,
    "copied": 0.0,
}
_REORDERING = {
    f"{orientation}_{side}": 0.3
    for side in ("before", "after")
    for orientation in ("monotone", "swap", "discontinuous")
}
LANGUAGE_MODELS = {
    "language_model": 0.5,
    "class_model": 0.1,
    "monolingual_model": 0.2,
    "arpa_model": 0.2,
}
INITIAL_WEIGHTS = _PHRASE_PAIR | {"distortion": 0.3} | _REORDERING | LANGUAGE_MODELS
# P(F|E) is the product of the phrases' p(f|e), halved for each word that the translation jumps over.
NOISY_CHANNEL = {"inverse_phrase": 1.0, "distortion": math.log(2), "language_model": 1.0}

FEATURES = tuple(INITIAL_WEIGHTS)
FEATURE_COUNT, MOST_LANGUAGE_MODELS = len(FEATURES), len(LANGUAGE_MODELS)
DISTORTION = len(_PHRASE_PAIR)
REORDERING = DISTORTION + 1
LANGUAGE_MODEL = REORDERING + len(_REORDERING)


def as_vector(weights: dict[str, float]) -> Vector:
    """Return named weights in the order of `FEATURES`, with 0 for those not given."""
    return np.array([weights.get(name, 0.0) for name in FEATURES])


def pair_features(entries: Entries, source_lengths: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return the features that belong to each phrase pair alone, `[entries, DISTORTION]`."""
    together, words = entries.counts[:, 2], entries.targets.lengths
    sources, targets = np.divmod(entries.links.ids, LONGEST_PHRASE)
    owners = np.repeat(np.arange(len(entries)), entries.links.lengths)

    def unlinked(positions: NDArray[np.int32], lengths: NDArray[np.integer]) -> NDArray[np.integer]:
        linked = np.zeros((len(entries), LONGEST_PHRASE), np.bool_)
        linked[owners, positions] = True
        return np.where((entries.links.lengths > 0) | (words == 0), lengths - linked.sum(axis=1), 0)

    rarity = np.divide(1, together, out=np.zeros(len(entries)), where=together > 0)
    others = [
        np.ones(len(entries)),
        words,
        rarity,
        unlinked(sources, source_lengths),
        unlinked(targets, words),
    ]
    return np.column_stack([entries.scores, *others, np.zeros(len(entries))])


def copy_features(count: int) -> NDArray[np.float64]:
    """As `pair_features`, for words that pass through untranslated."""
    return np.tile(as_vector({"phrases": 1.0, "words": 1.0, "copied": 1.0})[:DISTORTION], (count, 1))


def weighted(features: NDArray[np.floating], weights: Vector) -> NDArray[np.float64]:
    """Return `features @ weights`, summed in a fixed order, so that no row depends on the others."""
    total = np.zeros(len(features))
    for column in np.flatnonzero(weights):
        total += features[:, column] * weights[column]
    return total


@dataclass(frozen=True)
class LanguageModel:
    """An n-gram model with its symbol for each target word, which may be a class that words share."""

    ngrams: NgramModel
    symbols: NDArray[np.int32]

    @classmethod
    def estimate(
        cls, text: Sequences, symbols: NDArray[np.int32], settings: NgramSettings, threads: int
    ) -> Self:
        """Estimate a model of the target words' `symbols`, which count from 0 here."""
        symbols = symbols + np.int32(CONTROL_SYMBOLS)
        ended = Sequences(np.insert(symbols[text.ids], np.cumsum(text.lengths), END), text.lengths + 1)
        return cls(estimate(ended, int(symbols.max()) + 1, settings, threads), symbols)

    def arrays(self) -> dict[str, NDArray]:
        return self.ngrams.arrays() | {"symbols": self.symbols}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        model = cls(NgramModel.from_arrays(arrays), checked_array(arrays, "symbols", np.int32, None))
        if model.symbols.max() >= model.ngrams.symbols:
            raise ValueError("a language model lacks some of its words")
        return model


class LanguageModelSet(NamedTuple):
    """A slot for each of `LANGUAGE_MODELS`, so that one compiled search serves any choice among them."""

    tables: tuple[Tables, ...]
    starts: Indices
    symbols: NDArray[np.int32]  # [slot, word]; the last column stands for any new word
    used: Indices  # the slots that hold their own model

    @classmethod
    def of(cls, models: Mapping[str, LanguageModel]) -> Self:
        filler = next(iter(models.values()))
        slots = [models.get(name, filler) for name in LANGUAGE_MODELS]
        return cls(
            tuple(model.ngrams.tables for model in slots),
            np.array([model.ngrams.start for model in slots]),
            np.array([np.append(model.symbols, UNKNOWN) for model in slots], np.int32),
            np.flatnonzero([name in models for name in LANGUAGE_MODELS]),
        )

    def symbols_of(self, words: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return each model's symbol for each word, `[slot, words]`."""
        return np.take(self.symbols, words, axis=1, mode="clip")

    def log_probabilities(self, text: Sequences, offsets: Indices, whole: bool) -> NDArray[np.float64]:
        """Return `[slot, sequences]`: scores as `whole` sentences, or as phrases without a context."""
        scores, symbols = np.zeros((len(self.tables), len(text))), self.symbols_of(text.ids)
        for slot in self.used:
            start = int(self.starts[slot]) if whole else 0
            _score_sequences(self.tables[slot], start, symbols[slot], offsets, whole, scores[slot])
        return scores


@compiled
def _score_sequences(
    tables: Tables, start: int, symbols: NDArray[np.int32], offsets: Indices, ends: bool, out: NDArray
) -> None:
    for sequence in range(len(out)):
        state = start
        for place in range(offsets[sequence], offsets[sequence + 1] + ends):
            symbol = symbols[place] if place < offsets[sequence + 1] else END
            score, state = advance(tables, state, np.int64(symbol))
            out[sequence] += score
