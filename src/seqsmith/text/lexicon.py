"""Sentences of whole words to the ids of their features, for models that label words or texts."""

import hashlib
import itertools
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise, repeat
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.windows import Spans
from seqsmith.text.scripts import fold_case, match_key

if TYPE_CHECKING:
    from seqsmith.networks.pretrained_reader import PretrainedReader, Reading

Sentence = Sequence[str]
Fold = Callable[[str], str]
Feature = Literal["word", "shape", "prefix", "suffix", "pair_before", "pair_after"]

_MOST_FEATURES = 200_000  # the commonest
_SPELLED_ENDS = 10  # of a longer word, this many characters at each end are read
_UNKNOWN_CHARACTER, _WORD_START, _WORD_END, RESERVED_CHARACTERS = range(4)
_DIGIT, _SPACE = re.compile(r"\d"), re.compile(r"\s+")
_HASHED = "#"  # before the name of a feature whose value is stored as a hash
_RUN = re.compile(r"(.)\1{2,}", re.DOTALL)
_SHAPES = {"Lu": "X", "Lt": "X", "Ll": "x", "Lo": "o", "Lm": "o", "Mn": "", "Mc": "", "Nd": "0"}


@lru_cache(2**16)
def _lower(word: str) -> str:
    return _DIGIT.sub("0", word.lower())


@lru_cache(2**16)
def fold(word: str) -> str:
    """The same for any capitals, with 0 for every digit and one kind of space and of apostrophe."""
    return _DIGIT.sub("0", _SPACE.sub(" ", fold_case(word))).replace("’", "'")


def hashed(text: str) -> str:
    """What a model stores in place of a text that it must recognise but not reveal."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()


@lru_cache(2**16)
def _shape(word: str) -> str:
    """`Xxx-00` for `Covid-19`."""
    return _RUN.sub(r"\1\1", "".join(_SHAPES.get(unicodedata.category(letter), letter) for letter in word))


def _pairs(folded: Iterable[str]) -> list[str]:
    return [f"{first} {second}" for first, second in pairwise(["", *folded, ""])]


# Stored models depend on these: add new ones, and never change one.
_FOLDS: dict[int, Fold] = {1: _lower, 2: fold}  # by the lexicon's version
_FEATURES: dict[str, Callable[[Sentence, Fold], Iterable[str]]] = {
    "word": lambda words, fold: map(fold, words),
    "shape": lambda words, _: map(_shape, words),
    "prefix": lambda words, fold: (fold(word)[:3] for word in words),
    "suffix": lambda words, fold: (fold(word)[-3:] for word in words),
    "pair_before": lambda words, fold: _pairs(map(fold, words))[:-1],
    "pair_after": lambda words, fold: _pairs(map(fold, words))[1:],
}
_IN_CONTEXT = ("pair_before", "pair_after")  # the others are found once for each distinct word


def distinct_sentences(sentences: Iterable[Sentence]) -> Iterable[Sentence]:
    """One of each group of sentences that differ only in capitals and spacing."""
    return {hash(match_key("".join(words))): words for words in sentences}.values()


def numbered(sentences: Sequence[Sentence]) -> tuple[Sequences, list[str]]:
    """For each token, which distinct word it is; and those words."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(sentences)), np.int32)
    return Sequences(ids, np.fromiter(map(len, sentences), np.int64)), list(numbers)


@dataclass(frozen=True)
class EncodedWords:
    """Packed sentences. What depends only on a word's spelling is held once for each distinct word."""

    features: NDArray[np.int32]  # [tokens, kinds of feature]
    words: Sequences  # for each token, which distinct word it is
    spellings: Sequences  # of each distinct word
    vector_rows: Indices  # of each distinct word; 0 if it has no vector
    reading: "Reading | None" = None  # of the tokens by a pretrained model

    @property
    def lengths(self) -> Indices:
        return self.words.lengths

    def take(self, indices: Indices) -> Self:
        return self._gather(self.words.rows(indices), self.lengths[indices])

    def runs(self, spans: Spans) -> Self:
        """Runs of the packed tokens, each as a sentence. They may overlap."""
        return self._gather(spans.rows(), spans.lengths)

    def _gather(self, rows: Indices, lengths: Indices) -> Self:
        distinct, words = np.unique(self.words.ids[rows].astype(np.int64), return_inverse=True)
        taken = Sequences(words.astype(np.int32), lengths)
        reading = self.reading and self.reading.at(rows)
        return type(self)(
            self.features[rows], taken, self.spellings.take(distinct), self.vector_rows[distinct], reading
        )


@dataclass(frozen=True)
class Lexicon:
    """Id k is an unknown value of feature k. The later ids are the entries: a feature's name, and a value.

    A value that only one training sentence has may be private, so its entry holds a hash.
    """

    features: Sequence[str]
    entries: list[str] = field(default_factory=list)
    characters: list[str] = field(default_factory=list)
    vector_words: list[str] = field(default_factory=list)  # word i has row i + 1 of the pretrained vectors
    vector_width: int = 0
    version: int = 2
    pretrained: "PretrainedReader | None" = None  # which has files of its own

    def __len__(self) -> int:
        return len(self.features) + len(self.entries)

    @property
    def reads_context(self) -> bool:
        """Whether a word's features depend on its neighbours."""
        return any(feature in _IN_CONTEXT for feature in self.features)

    @cached_property
    def _ids(self) -> dict[str, dict[str, int]]:
        ids: dict[str, dict[str, int]] = {
            mark + feature: {} for feature in self.features for mark in ("", _HASHED)
        }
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

    def _values(self, feature: str, sentences: Iterable[Sentence]) -> Iterable[Iterable[str]]:
        return (_FEATURES[feature](words, _FOLDS[self.version]) for words in sentences)

    def _id(self, feature: str, value: str) -> int | None:
        hashes = self._ids[_HASHED + feature]
        return self._ids[feature].get(value) or (hashes.get(hashed(value)) if hashes else None)

    def knows(self, word: str) -> bool:
        return "word" in self.features and self._id("word", _FOLDS[self.version](word)) is not None

    def grown(self, sentences: Sequence[Sentence]) -> Self:
        """With the words of `sentences`, and those of their other features that recur. Old ids stay."""
        counts, distinct = {}, distinct_sentences(sentences)
        for feature in self.features:
            spread = Counter(chain.from_iterable(map(set, self._values(feature, distinct))))
            for value, count in Counter(chain.from_iterable(self._values(feature, sentences))).items():
                if (count > 1 or feature == "word") and self._id(feature, value) is None:
                    is_shared = spread[value] > 1
                    counts[f"{feature} {value}" if is_shared else f"{_HASHED}{feature} {hashed(value)}"] = (
                        count
                    )
        entries = self.entries + sorted(counts, key=lambda entry: -counts[entry])[:_MOST_FEATURES]
        letters = Counter("".join(dict.fromkeys(chain.from_iterable(sentences))))
        new = sorted(
            letter for letter, count in letters.items() if count > 1 and letter not in self._character_ids
        )
        return replace(self, entries=entries, characters=self.characters + new)

    def encode(self, sentences: Sequence[Sentence]) -> EncodedWords:
        words, distinct = numbered(sentences)
        features = np.empty((len(words.ids), len(self.features)), np.int32)
        for unknown, feature in enumerate(self.features):
            texts, tokens = (sentences, slice(None)) if feature in _IN_CONTEXT else ([distinct], words.ids)
            ids, values = self._ids[feature], chain.from_iterable(self._values(feature, texts))
            found = [ids.get(value) or self._id(feature, value) or unknown for value in values]
            features[:, unknown] = np.array(found, np.int32)[tokens]
        rows = [self._vector_rows.get(word) or self._vector_rows.get(word.lower(), 0) for word in distinct]
        reading = self.pretrained.read(sentences) if self.pretrained else None
        return EncodedWords(features, words, self._spell(distinct), np.array(rows, np.int64), reading)

    def _spell(self, words: list[str]) -> Sequences:
        """The ids of each word's characters, between those of its start and its end."""
        most = 2 * _SPELLED_ENDS
        words = [
            word if len(word) <= most else word[:_SPELLED_ENDS] + word[-_SPELLED_ENDS:] for word in words
        ]
        lengths = np.fromiter(map(len, words), np.int64) + 2
        framed = "".join(map(" {} ".format, words))
        ids = np.fromiter(map(self._character_ids.get, framed, repeat(_UNKNOWN_CHARACTER)), np.int32)
        ends = lengths.cumsum()
        ids[ends - lengths], ids[ends - 1] = _WORD_START, _WORD_END
        return Sequences(ids, lengths)

    def to_json(self) -> bytes:
        content = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "pretrained"}
        return json.dumps(content, ensure_ascii=False, indent=0).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        lexicon = cls(**{"version": 1} | json.loads(content), pretrained=None)
        if lexicon.version not in _FOLDS:
            raise ValueError(f"it has version {lexicon.version}, which needs a later seqsmith")
        return lexicon
