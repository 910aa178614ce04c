"""Sentences of whole words to the ids of their features, for models that label words or texts."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences

Sentence = Sequence[str]
Feature = Literal["word", "shape", "prefix", "suffix", "pair_before", "pair_after"]

_MOST_FEATURES = 200_000  # the commonest
_SPELLED_ENDS = 10  # of a longer word, this many characters at each end are read
_UNKNOWN_CHARACTER, _WORD_START, _WORD_END, RESERVED_CHARACTERS = range(4)
_DIGIT = re.compile(r"\d")
_RUN = re.compile(r"(.)\1{2,}", re.DOTALL)
_SHAPES = {"Lu": "X", "Lt": "X", "Ll": "x", "Lo": "o", "Lm": "o", "Mn": "", "Mc": "", "Nd": "0"}


@lru_cache(2**16)
def fold(word: str) -> str:
    """In lower case, with 0 for every digit."""
    return _DIGIT.sub("0", word.lower())


@lru_cache(2**16)
def _shape(word: str) -> str:
    """`Xxx-00` for `Covid-19`."""
    return _RUN.sub(r"\1\1", "".join(_SHAPES.get(unicodedata.category(letter), letter) for letter in word))


def _pairs(words: Sentence) -> list[str]:
    folded = list(map(fold, words))
    return [f"{first} {second}" for first, second in zip(["", *folded], [*folded, ""], strict=True)]


# Stored models depend on these: add new ones, and never change one.
_FEATURES: dict[str, Callable[[Sentence], Iterable[str]]] = {
    "word": lambda words: map(fold, words),
    "shape": lambda words: map(_shape, words),
    "prefix": lambda words: (fold(word)[:3] for word in words),
    "suffix": lambda words: (fold(word)[-3:] for word in words),
    "pair_before": lambda words: _pairs(words)[:-1],
    "pair_after": lambda words: _pairs(words)[1:],
}


def _values(feature: str, sentences: Sequence[Sentence]) -> Iterable[str]:
    return chain.from_iterable(map(_FEATURES[feature], sentences))


@dataclass(frozen=True)
class EncodedWords:
    """Packed sentences. What depends only on a word's spelling is held once for each distinct word."""

    features: NDArray[np.int32]  # [tokens, kinds of feature]
    words: Sequences  # for each token, which distinct word it is
    spellings: Sequences  # of each distinct word
    vector_rows: Indices  # of each distinct word; 0 if it has no vector

    @property
    def lengths(self) -> Indices:
        return self.words.lengths

    def take(self, indices: Indices) -> Self:
        rows = self.words.rows(indices)
        distinct, words = np.unique(self.words.ids[rows].astype(np.int64), return_inverse=True)
        taken = Sequences(words.astype(np.int32), self.lengths[indices])
        return type(self)(
            self.features[rows], taken, self.spellings.take(distinct), self.vector_rows[distinct]
        )


@dataclass(frozen=True)
class Lexicon:
    """Id k is an unknown value of feature k. The later ids are the entries: a feature's name, and a value."""

    features: Sequence[str]
    entries: list[str] = field(default_factory=list)
    characters: list[str] = field(default_factory=list)
    vector_words: list[str] = field(default_factory=list)  # word i has row i + 1 of the pretrained vectors
    vector_width: int = 0

    def __len__(self) -> int:
        return len(self.features) + len(self.entries)

    @cached_property
    def _ids(self) -> dict[str, dict[str, int]]:
        ids: dict[str, dict[str, int]] = {feature: {} for feature in self.features}
        for id_, entry in enumerate(self.entries, len(self.features)):
            feature, _, value = entry.partition(" ")
            ids[feature][value] = id_
        return ids

    @cached_property
    def _character_ids(self) -> dict[str, int]:
        return {character: id_ for id_, character in enumerate(self.characters, RESERVED_CHARACTERS)}

    @cached_property
    def _vector_rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.vector_words, 1)}

    def knows(self, word: str) -> bool:
        return fold(word) in self._ids.get("word", ())

    def grown(self, sentences: Sequence[Sentence]) -> Self:
        """With the words of `sentences`, and those of their other features that recur. Old ids stay."""
        counts = {
            f"{feature} {value}": count
            for feature in self.features
            for value, count in Counter(_values(feature, sentences)).items()
            if (count > 1 or feature == "word") and value not in self._ids[feature]
        }
        entries = self.entries + sorted(counts, key=lambda entry: -counts[entry])[:_MOST_FEATURES]
        letters = Counter("".join(dict.fromkeys(chain.from_iterable(sentences))))
        new = sorted(
            letter for letter, count in letters.items() if count > 1 and letter not in self._character_ids
        )
        return type(self)(self.features, entries, self.characters + new, self.vector_words, self.vector_width)

    def encode(self, sentences: Sequence[Sentence]) -> EncodedWords:
        distinct: dict[str, int] = {}
        words = Sequences.pack(
            [distinct.setdefault(word, len(distinct)) for word in one] for one in sentences
        )
        features = np.empty((len(words.ids), len(self.features)), np.int32)
        for unknown, (feature, ids) in enumerate(self._ids.items()):
            features[:, unknown] = [ids.get(value, unknown) for value in _values(feature, sentences)]
        rows = [self._vector_rows.get(word) or self._vector_rows.get(word.lower(), 0) for word in distinct]
        return EncodedWords(
            features, words, Sequences.pack(map(self._spell, distinct)), np.array(rows, np.int64)
        )

    def _spell(self, word: str) -> list[int]:
        if len(word) > 2 * _SPELLED_ENDS:
            word = word[:_SPELLED_ENDS] + word[-_SPELLED_ENDS:]
        return [_WORD_START, *(self._character_ids.get(one, _UNKNOWN_CHARACTER) for one in word), _WORD_END]

    def to_json(self) -> bytes:
        content = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return json.dumps(content, ensure_ascii=False, indent=0).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
