"""Texts as TF-IDF vectors of their word and character n-grams."""

import heapq
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import regex
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences
from seqsmith.text.lexicon import Sentence, distinct_sentences, hashed, numbered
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
_LONGEST_SPELLED = 40
# The n-grams of several words: each kind, with the places of its words, counted from the first. They include
# an empty word at each end of a text. `g` and `x` are patterns, which hold across wordings: pairs with a gap,
# and short runs in which any name reads as X.
_RUNS: list[tuple[str, list[tuple[int, ...]]]] = [
    ("w", [(0, 1)]),
    ("g", [(0, 2), (0, 3), (0, 4)]),
    ("x", [(0, 1)]),
    ("x", [(0, 1, 2)]),
]
_MAY_BE_RARE = "cw"  # the kinds that are kept, as a hash, even if only one text has them
_MISSING = -1
_LOOKED_UP_AT_ONCE, _COUNTED_AT_ONCE = 4096, 128  # texts
_REACH = 4  # the furthest place in a run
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


def _character_ngrams(word: str) -> list[str]:
    word = f" {word[:_LONGEST_SPELLED]} "
    return [f"c{word[at : at + order]}" for order in _CHARACTER_ORDERS for at in range(len(word) - order + 1)]


def _framed(sentence: Sentence, words: Sentence) -> dict[str, list[str]]:
    """What each kind of run is made of, given a sentence and its `words` in lower case."""
    plain = ["", *words, ""]
    later = ["X" if word[:1].isupper() else own for word, own in zip(sentence[1:], words[1:], strict=True)]
    return {"w": plain, "g": plain, "x": ["", *words[:1], *later, ""]}


def _names(kind: str, columns: Iterable[Iterable[str]]) -> list[str]:
    """The n-grams whose first, second and further words these columns hold."""
    return list(map(kind.__add__, map(" ".join, zip(*columns, strict=False))))


def _word_ngrams(sentence: Sentence, words: Sentence) -> Iterator[list[str]]:
    framed = _framed(sentence, words)
    yield _names("w", [words])
    for kind, shapes in _RUNS:
        yield from (_names(kind, [framed[kind][at:] for at in places]) for places in shapes)


def _keys(columns: Sequence[Indices], base: int) -> Indices:
    """One number for each row of numbers below `base`."""
    return reduce(lambda keys, column: keys * base + column, columns)


class _Runs:
    """The n-grams of several words, to be looked up many at once by the `numbers` of their words."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        by_shape = {(kind, len(shapes[0])): list[str]() for kind, shapes in _RUNS}
        for name in ids:
            if name[0] != "c" and (shape := (name[0], name.count(" ") + 1)) in by_shape:
                by_shape[shape].append(name)
        words = {
            shape: [word for name in names for word in name[1:].split(" ")]
            for shape, names in by_shape.items()
        }
        self._numbers = {word: at for at, word in enumerate(dict.fromkeys(chain(*words.values())), 1)}
        self._base, self._tables = len(self._numbers) + 1, {}
        for shape, names in by_shape.items():
            keys = _keys(list(self.numbers(words[shape]).reshape(-1, shape[1]).T), self._base)
            order, own = keys.argsort(), np.fromiter(map(ids.__getitem__, names), np.int32)
            self._tables[shape] = np.append(keys[order], 2**63 - 1), np.append(own[order], np.int32(_MISSING))

    def numbers(self, words: Iterable[str]) -> Indices:
        """0 for a word that is in none of them."""
        return np.fromiter(map(self._numbers.get, words, repeat(0)), np.int64)

    def find(self, kind: str, columns: Sequence[Indices]) -> NDArray[np.int32]:
        """The ids of the n-grams whose first, second and further words have these numbers."""
        (keys, ids), wanted = self._tables[kind, len(columns)], _keys(columns, self._base)
        order, places = wanted.argsort(), np.empty_like(wanted)
        places[order] = keys.searchsorted(wanted[order])  # twice as fast in order
        return np.where(keys[places] == wanted, ids[places], _MISSING)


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
            own = chain(*_word_ngrams(sentence, words), chain.from_iterable(map(spelled, words)))
            counts.update(dict.fromkeys(own).keys())
        usable = (
            pair
            for pair in counts.items()
            if pair[1] > 1 or (pair[0][0] in _MAY_BE_RARE and not _DIGIT.search(pair[0]))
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

    def _find(self, ngrams: list[str]) -> list[int]:
        """The ids of n-grams that may be stored as hashes."""
        ids = list(map(self._ids.get, ngrams, repeat(_MISSING)))
        if _MISSING not in ids:
            return ids
        pairs = zip(ngrams, ids, strict=True)
        return [self._ids.get(_hash(ngram), _MISSING) if id_ == _MISSING else id_ for ngram, id_ in pairs]

    @cached_property
    def _runs(self) -> _Runs:
        return _Runs(self._ids)

    def _own_ids(self, word: str) -> list[int]:
        """Of the known n-grams within one word."""
        return [id_ for id_ in self._find([f"w{word}", *_character_ngrams(word)]) if id_ != _MISSING]

    def _run_ids(self, tokens: Sequences, written: list[str], lowered: list[str]) -> NDArray[np.int32]:
        """`[tokens and ends, shapes]`: the run that starts at each place of the framed sentences."""
        rows = np.arange(len(tokens)).repeat(tokens.lengths + 2)
        inner = np.arange(len(tokens.ids)) + 2 * np.arange(len(tokens)).repeat(tokens.lengths) + 1
        words, has_capital = [*lowered, "", "X"], np.array([word[:1].isupper() for word in written], bool)
        plain = np.full(len(rows) + _REACH, len(lowered))
        plain[inner] = tokens.ids
        masked, is_later = plain.copy(), np.diff(inner, prepend=-1) == 1
        masked[inner[is_later & has_capital[tokens.ids]]] = len(lowered) + 1
        numbers, owners, found = self._runs.numbers(words), np.append(rows, [-1] * _REACH), []
        for kind, shapes in _RUNS:
            for places in shapes:
                columns = [(masked if kind == "x" else plain)[at : at + len(rows)] for at in places]
                is_whole = rows == owners[places[-1] : places[-1] + len(rows)]
                ids = np.where(is_whole, self._runs.find(kind, [numbers[one] for one in columns]), _MISSING)
                if kind in _MAY_BE_RARE:
                    missing = np.flatnonzero(is_whole & (ids == _MISSING))
                    spelled = [map(words.__getitem__, one[missing].tolist()) for one in columns]
                    ids[missing] = self._find(_names(kind, spelled))
                found.append(ids)
        return np.stack(found, 1)

    def encode(self, sentences: Sequence[Sentence]) -> SparseRows:
        """`(1 + log count) * idf`. Each kind's part of a row has a fixed length, and its columns ascend."""
        own_ids, parts = lru_cache(2**16)(self._own_ids), []
        for start in range(0, max(1, len(sentences)), _LOOKED_UP_AT_ONCE):
            tokens, written = numbered(sentences[start : start + _LOOKED_UP_AT_ONCE])
            lowered = list(map(self._lower, written))
            own, runs = Sequences.pack(map(own_ids, lowered)), self._run_ids(tokens, written, lowered)
            by_text = Sequences(runs.ravel(), (tokens.lengths + 2) * runs.shape[1])
            for first in range(0, max(1, len(tokens)), _COUNTED_AT_ONCE):
                few = np.arange(first, min(first + _COUNTED_AT_ONCE, len(tokens)))
                parts.append(self._weighed(tokens.take(few), own, by_text.take(few)))
        lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return SparseRows(np.concatenate([[0], np.cumsum(lengths)]), columns, values)

    def _weighed(
        self, tokens: Sequences, own: Sequences, runs: Sequences
    ) -> tuple[Indices, Indices, NDArray[np.float32]]:
        """The lengths of some texts' rows, and their columns and values. `own` has the ids of each word."""
        bits, within = len(self).bit_length(), own.take(tokens.ids.astype(np.int64))
        firsts = np.arange(len(tokens)) << bits  # a key is a row and an id
        keys = np.concatenate(
            [
                firsts.repeat(tokens.lengths).repeat(within.lengths) + within.ids,
                (firsts.repeat(runs.lengths) + runs.ids)[runs.ids != _MISSING],
            ]
        )
        keys, counts = np.unique(
            keys.astype(np.min_scalar_type(_COUNTED_AT_ONCE << bits)), return_counts=True
        )
        rows, columns = (keys >> bits).astype(np.int64), (keys & (2**bits - 1)).astype(np.int64)
        values, parts = (1 + np.log(counts)) * self._idf[columns], len(_KINDS) * rows + self._kinds[columns]
        squares = np.bincount(parts, values**2, len(_KINDS) * len(tokens)).reshape(-1, len(_KINDS))
        with np.errstate(divide="ignore"):  # for the parts that have no values
            values *= (_LENGTHS / np.sqrt(squares)).ravel()[parts]
        return np.bincount(rows, minlength=len(tokens)), columns, values.astype(np.float32)

    def to_json(self) -> bytes:
        return json.dumps(
            {"texts": self._texts, "frequencies": self._frequencies, "version": self._version},
            ensure_ascii=False,
        ).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
