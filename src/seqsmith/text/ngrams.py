"""Texts as TF-IDF vectors of their word and character n-grams."""

import heapq
import json
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import regex
from numpy.typing import NDArray

from seqsmith.text.lexicon import Sentence, distinct_sentences, hashed
from seqsmith.text.scripts import SEPARATOR, UNSPACED, fold_case

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters
_PUNCTUATION = r"!-/:-@\[-^`{-~¡«»¿\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff20\U0001f000-\U0001faff"
_WORD = re.compile(rf"[^\s{_PUNCTUATION}{_UNSPACED}]+|\S")
_OWN_WORD = rf"[[{UNSPACED}\p{{P}}\p{{S}}]--{SEPARATOR}]"
_TOKEN = regex.compile(rf"(?={_OWN_WORD})\X|[^{SEPARATOR}{_OWN_WORD}]+", regex.V1)
_DIGIT, _PIECE = re.compile(r"\d"), re.compile(".{1,20}")
_HASHED = "#"  # before the kind of an n-gram that is stored as a hash
_LOWER = {1: str.lower, 2: fold_case}  # by version
_CHARACTER_ORDERS = (2, 3, 4, 5)
_LONGEST_SPELLED, _GAPS = 40, (1, 2, 3)
# The length of each kind's part of a row, by its n-grams' first letter. Stored models depend on these.
_KINDS, _LENGTHS = "cwgx", np.array([1, 1, 0.6, 0.6])


def split_words(text: str) -> list[str]:
    """Each punctuation mark, emoji, kana or Chinese character is a word. An empty text is one empty word."""
    return _WORD.findall(text) or [""]


def split_any_script(text: str, keeps_capitals: bool) -> list[str]:
    """As `split_words`, for every script's punctuation, separators and unspaced letters.

    A text all in capitals gives the words that it would in small letters, unless it `keeps_capitals`. A word
    too long to be spelled out, such as a gene, is read in pieces.
    """
    is_folded = text.isupper() and not keeps_capitals
    if text.isascii():
        words = _WORD.findall(text.lower() if is_folded else text)
    else:
        words = [fold_case(word) if is_folded or word.islower() else word for word in _TOKEN.findall(text)]
    if max(map(len, words), default=0) > _LONGEST_SPELLED:
        words = [
            piece for word in words for piece in (_PIECE.findall(word) if word[_LONGEST_SPELLED:] else [word])
        ]
    return words or [""]


def _word_ngrams(words: Sentence) -> Iterator[str]:
    yield from (f"w{word}" for word in words)
    yield from (f"w{first} {second}" for first, second in pairwise(["", *words, ""]))


def _character_ngrams(word: str) -> list[str]:
    word = f" {word[:_LONGEST_SPELLED]} "
    return [f"c{word[at : at + order]}" for order in _CHARACTER_ORDERS for at in range(len(word) - order + 1)]


def _patterns(sentence: Sentence, words: Sentence) -> Iterator[str]:
    """What holds across wordings: pairs with a gap, and short runs in which any name reads as X."""
    framed = ["", *words, ""]
    for gap in _GAPS:
        yield from (f"g{first} {second}" for first, second in zip(framed, framed[gap + 1 :], strict=False))
    framed[2:-1] = (
        "X" if word[:1].isupper() else own for word, own in zip(sentence[1:], words[1:], strict=True)
    )
    yield from (f"x{first} {second}" for first, second in pairwise(framed))
    yield from (
        f"x{first} {second} {third}"
        for first, second, third in zip(framed, framed[1:], framed[2:], strict=False)
    )


class SparseRows(NamedTuple):
    offsets: NDArray[np.int64]  # [rows + 1]
    columns: NDArray[np.int64]
    values: NDArray[np.float32]


def _hash(ngram: str) -> str:
    return _HASHED + ngram[0] + hashed(ngram)


class NGrams:
    """In lower case: words and word pairs (`w…`), 2 to 5 characters of a word (`c…`), and patterns.

    What only one training text has may be private, so it is stored as a hash.
    """

    def __init__(self, texts: int, frequencies: dict[str, int], version: int = 1) -> None:
        self._texts, self._frequencies, self._version = texts, frequencies, version
        self._lower = _LOWER[version]
        self._ids = {ngram: id_ for id_, ngram in enumerate(frequencies)}
        self._idf = 1 + np.log((1 + texts) / (1 + np.fromiter(frequencies.values(), np.float64)))
        self._kinds = np.array([_KINDS.index(name.lstrip(_HASHED)[0]) for name in frequencies], np.int64)

    def __len__(self) -> int:
        return len(self._ids)

    @classmethod
    def learn(cls, sentences: Sequence[Sentence], most: int, version: int = 2) -> Self:
        """The `most` n-grams that occur in the most texts, of which repeated ones count once.

        A pattern must occur in two. So must an n-gram with a digit, since its hash could be guessed.
        """
        counts: Counter[str] = Counter()
        spelled, distinct = lru_cache(2**16)(_character_ngrams), list(distinct_sentences(sentences))
        for sentence in distinct:
            words = list(map(_LOWER[version], sentence))
            own = chain(
                _word_ngrams(words), _patterns(sentence, words), chain.from_iterable(map(spelled, words))
            )
            counts.update(dict.fromkeys(own).keys())
        usable = (
            pair
            for pair in counts.items()
            if pair[1] > 1 or (pair[0][0] in "cw" and not _DIGIT.search(pair[0]))
        )
        kept = heapq.nlargest(most, usable, key=itemgetter(1))
        return cls(len(distinct), {one if count > 1 else _hash(one): count for one, count in kept}, version)

    def continuing(self, earlier: Self) -> Self:
        """The n-grams of both, counted over the texts of both. The earlier ones keep their ids."""
        counts = Counter(earlier._frequencies)
        as_text = {_hash(name): name for name in counts if name[0] != _HASHED}
        for name, count in self._frequencies.items():
            counts[_hash(name) if _hash(name) in counts else as_text.get(name, name)] += count
        return type(self)(earlier._texts + self._texts, counts, earlier._version)

    def _find(self, ngrams: Iterable[str], may_be_hashed: bool = True) -> Iterator[int]:
        """The ids of those that the model has."""
        for ngram in ngrams:
            if (id_ := self._ids.get(ngram)) is None and may_be_hashed:
                id_ = self._ids.get(_hash(ngram))
            if id_ is not None:
                yield id_

    def encode(self, sentences: Sequence[Sentence]) -> SparseRows:
        """`(1 + log count) * idf`. Each kind's part of a row has a fixed length."""

        @lru_cache(2**16)
        def spelled(word: str) -> list[int]:
            return list(self._find(_character_ngrams(word)))

        ids, counts, ends = array("q"), array("q"), [0]
        for sentence in sentences:
            words = list(map(self._lower, sentence))
            found = Counter(self._find(_word_ngrams(words)))
            found.update(self._find(_patterns(sentence, words), may_be_hashed=False))
            found.update(chain.from_iterable(map(spelled, words)))
            ids.extend(found)
            counts.extend(found.values())
            ends.append(len(ids))
        rows, columns = np.repeat(np.arange(len(sentences)), np.diff(ends)), np.asarray(ids, np.int64)
        values, kinds = (1 + np.log(counts)) * self._idf[columns], self._kinds[columns]
        parts = len(_KINDS) * rows + kinds
        values *= _LENGTHS[kinds] / np.sqrt(np.bincount(parts, values**2))[parts]
        return SparseRows(np.array(ends, np.int64), columns, values.astype(np.float32))

    def to_json(self) -> bytes:
        return json.dumps(
            {"texts": self._texts, "frequencies": self._frequencies, "version": self._version},
            ensure_ascii=False,
        ).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
