"""Texts as TF-IDF vectors of their word and character n-grams."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.text.lexicon import Sentence

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters
_PUNCTUATION = r"!-/:-@\[-^`{-~¡«»¿\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff20\U0001f000-\U0001faff"
_WORD = re.compile(rf"[^\s{_PUNCTUATION}{_UNSPACED}]+|\S")
_CHARACTER_ORDERS = (2, 3, 4, 5)
_LONGEST_SPELLED, _GAPS = 40, (1, 2, 3)
# The length of each kind's part of a row, by its n-grams' first letter. Stored models depend on these.
_KINDS, _LENGTHS = "cwgx", np.array([1, 1, 0.6, 0.6])


def split_words(text: str) -> list[str]:
    """Each punctuation mark, emoji, kana or Chinese character is a word. An empty text is one empty word."""
    return _WORD.findall(text) or [""]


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


class NGrams:
    """In lower case: words and word pairs (`w…`), 2 to 5 characters of a word (`c…`), and patterns."""

    def __init__(self, texts: int, frequencies: dict[str, int]) -> None:
        self._texts, self._frequencies = texts, frequencies
        self._ids = {ngram: id_ for id_, ngram in enumerate(frequencies)}
        self._idf = 1 + np.log((1 + texts) / (1 + np.fromiter(frequencies.values(), np.float64)))
        self._kinds = np.array([_KINDS.index(ngram[0]) for ngram in frequencies], np.int64)

    def __len__(self) -> int:
        return len(self._ids)

    @classmethod
    def learn(cls, sentences: Sequence[Sentence], most: int) -> Self:
        """The `most` n-grams that occur in the most texts. A pattern must occur in two."""
        counts: Counter[str] = Counter()
        spelled = cache(_character_ngrams)
        for sentence in sentences:
            words = [word.lower() for word in sentence]
            own = chain(_word_ngrams(words), _patterns(sentence, words), *map(spelled, words))
            counts.update(dict.fromkeys(own).keys())
        kept = Counter({ngram: count for ngram, count in counts.items() if count > 1 or ngram[0] in "cw"})
        return cls(len(sentences), dict(kept.most_common(most)))

    def continuing(self, earlier: Self) -> Self:
        """The n-grams of both, counted over the texts of both. The earlier ones keep their ids."""
        return type(self)(
            earlier._texts + self._texts, Counter(earlier._frequencies) + Counter(self._frequencies)
        )

    def encode(self, sentences: Sequence[Sentence]) -> SparseRows:
        """`(1 + log count) * idf`. Each kind's part of a row has a fixed length."""
        ids = self._ids

        @cache
        def spelled(word: str) -> list[int]:
            return [ids[ngram] for ngram in _character_ngrams(word) if ngram in ids]

        found: list[int] = []
        ends = []
        for sentence in sentences:
            words = [word.lower() for word in sentence]
            found += [
                ids[ngram] for ngram in chain(_word_ngrams(words), _patterns(sentence, words)) if ngram in ids
            ]
            found += chain.from_iterable(map(spelled, words))
            ends.append(len(found))
        owners = np.repeat(np.arange(len(ends)), np.diff([0, *ends]))
        cells, counts = np.unique(owners * len(ids) + np.array(found, np.int64), return_counts=True)
        rows, columns = np.divmod(cells, len(ids))
        values, kinds = (1 + np.log(counts)) * self._idf[columns], self._kinds[columns]
        parts = len(_KINDS) * rows + kinds
        values *= _LENGTHS[kinds] / np.sqrt(np.bincount(parts, values**2))[parts]
        return SparseRows(np.searchsorted(rows, np.arange(len(ends) + 1)), columns, values.astype(np.float32))

    def to_json(self) -> bytes:
        return json.dumps(
            {"texts": self._texts, "frequencies": self._frequencies}, ensure_ascii=False
        ).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
