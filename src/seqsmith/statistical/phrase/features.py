"""The features of the log-linear model, in the order of a weight vector, and its language models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, END, UNKNOWN
from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.checking import checked_array
from seqsmith.statistical.ngram import NgramModel, NgramSettings, Tables, advance, estimate
from seqsmith.statistical.phrase.table import LONGEST_PHRASE, Entries

Vector = NDArray[np.float64]

# Each with the weight that tuning starts from. These belong to a phrase pair, wherever it stands.
_PHRASE_PAIR = {
    "inverse_phrase": 0.1,
    "inverse_lexical": 0.25,
    "direct_phrase": 0.3,
    "direct_lexical": 0.15,
    "phrases": 0.5,
    "words": 0.8,
    "rarity": 0.1,
    "unlinked_source": 0.2,
    "unlinked_target": -0.1,
    "doubt": 0.25,
    "singletons": 0.2,
    "source_count": 0.0,
    "target_count": 0.0,
    "characters": 0.13,
    "unfinished_words": 0.2,
    "copied": -0.5,
    "copied_names": 2.5,
    "copied_known": -0.5,
    "copied_pieces": -1.0,
}
WORD_FEATURES = ("characters", "unfinished_words")  # sums over the target's words
_REORDERING = {
    f"{orientation}_{side}": weight
    for side, weights in (("before", (0.25, 0.1, 0.45)), ("after", (0.7, 0.1, 0.35)))
    for orientation, weight in zip(("monotone", "swap", "discontinuous"), weights, strict=True)
}
LANGUAGE_MODELS = {
    "language_model": 0.35,
    "class_model": 0.1,
    "monolingual_model": 0.2,
    "arpa_model": 0.2,
    "recent_model": 0.1,  # of the text on which a model was continued
}
INITIAL_WEIGHTS = _PHRASE_PAIR | {"distortion": 0.15} | _REORDERING | LANGUAGE_MODELS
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


def pair_features(
    entries: Entries, source_lengths: NDArray[np.integer], word_features: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the features that belong to each phrase pair alone, `[entries, DISTORTION]`."""
    together, words = entries.counts[:, 2], entries.targets.lengths
    sources, targets = np.divmod(entries.links.ids, LONGEST_PHRASE)
    owners = np.repeat(np.arange(len(entries)), entries.links.lengths)

    def unlinked(positions: NDArray[np.int32], lengths: NDArray[np.integer]) -> NDArray[np.integer]:
        linked = np.zeros((len(entries), LONGEST_PHRASE), np.bool_)
        linked[owners, positions] = True
        return np.where((entries.links.lengths > 0) | (words == 0), lengths - linked.sum(axis=1), 0)

    counted = together > 0  # an imported table may have no counts
    target_owners = np.repeat(np.arange(len(entries)), words)
    values = {
        **dict(zip(FEATURES, entries.scores.T, strict=False)),
        "phrases": 1.0,
        "words": words,
        "rarity": counted / np.maximum(together, 1, dtype=np.float64),
        "unlinked_source": unlinked(sources, source_lengths),
        "unlinked_target": unlinked(targets, words),
        "doubt": np.log(np.where(counted, np.minimum(together, 1), 1)),
        "singletons": counted & (together <= 1),
        "source_count": np.log1p(entries.counts[:, 1]),
        "target_count": np.log1p(entries.counts[:, 0]),
    }
    for name, column in zip(WORD_FEATURES, word_features.T, strict=True):
        values[name] = np.bincount(target_owners, column[entries.targets.ids], len(entries))
    return feature_rows(values, len(entries))


def feature_rows(values: Mapping[str, ArrayLike], count: int) -> NDArray[np.float64]:
    """Return `[count, DISTORTION]` from the named features of phrase pairs, with 0 for the others."""
    rows = np.zeros((count, DISTORTION))
    for name, column in values.items():
        rows[:, FEATURES.index(name)] = column
    return rows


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
