"""The language models that judge a translation, as the compiled search reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.checking import checked_array
from seqsmith.statistical.ngram import NgramModel, NgramSettings, Tables, advance, estimate
from seqsmith.statistical.phrase.features import LANGUAGE_MODELS


@dataclass(frozen=True)
class LanguageModel:
    """An n-gram model with its symbol for each target word, which may be a class that words share."""

    ngrams: NgramModel
    symbols: NDArray[np.int32]

    @classmethod
    def estimate(
        cls, text: Sequences, symbols: NDArray[np.int32], settings: NgramSettings, threads: int
    ) -> Self:
        """From target words. `symbols` count from 0 here."""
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


class Judges(NamedTuple):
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

    def spell(self, words: NDArray[np.int32]) -> NDArray[np.int32]:
        """[slot, words]"""
        return np.take(self.symbols, words, axis=1, mode="clip")

    def log_probabilities(self, text: Sequences, offsets: Indices, whole: bool) -> NDArray[np.float64]:
        """[slot, sequences], as whole sentences or as phrases without a context."""
        scores, symbols = np.zeros((len(self.tables), len(text))), self.spell(text.ids)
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
