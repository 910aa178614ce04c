"""Texts as TF-IDF vectors of their word and character n-grams."""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, pairwise, repeat
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import regex
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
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
_MANY, _LOOKED_UP_AT_ONCE, _COUNTED_AT_ONCE = 16, 4096, 128  # texts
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


def _distinct(columns: Indices, size: int) -> tuple[Indices, Indices]:
    """For rows of numbers below `size`: an example of each distinct row, and which of them every row is."""
    which = columns[0]
    for column in columns[1:]:
        which = np.unique(which * size + column, return_inverse=True)[1]
    examples = np.zeros(which.max(initial=-1) + 1, np.int64)
    examples[which] = np.arange(len(which))
    return examples, which


def _counted(rows: Indices, ids: NDArray[np.int32]) -> tuple[Indices, Indices, Indices]:
    """Each distinct pair of a row and an id, in order of appearance, with its count. The rows ascend."""
    keys = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))  # by id, and then by place
    places = keys & (2**32 - 1)
    pairs = keys - places + rows[places]
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1) != 0)
    counts = np.zeros(len(ids), np.int64)
    counts[places[firsts]] = np.diff(firsts, append=len(ids))
    kept = np.flatnonzero(counts > 0)
    return rows[kept], ids[kept].astype(np.int64), counts[kept]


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

    def _find(self, ngrams: list[str]) -> NDArray[np.int32]:
        """The ids of n-grams of one kind."""
        ids = list(map(self._ids.get, ngrams, repeat(_MISSING)))
        if _MISSING in ids and ngrams[0][0] in _MAY_BE_RARE:
            pairs = zip(ngrams, ids, strict=True)
            ids = [self._ids.get(_hash(ngram), _MISSING) if id_ == _MISSING else id_ for ngram, id_ in pairs]
        return np.array(ids, np.int32)

    def _word_ids(self, sentences: Sequence[Sentence], lowered: Sequence[Sentence]) -> list[bytes]:
        """The ids of each sentence's `_word_ngrams`. Of many, each distinct one is looked up once."""
        if len(sentences) < _MANY:
            return [
                b"".join(self._find(ngrams).tobytes() for ngrams in own)
                for own in map(_word_ngrams, sentences, lowered)
            ]
        framed = list(map(_framed, sentences, lowered))
        numbers: dict[str, int] = defaultdict(lambda: len(numbers))
        plain, masked = (
            np.fromiter(map(numbers.__getitem__, chain.from_iterable(own[kind] for own in framed)), np.int64)
            for kind in "wx"
        )
        words, lengths = np.array(list(numbers), object), [len(sentence) + 2 for sentence in sentences]
        rows = np.repeat(np.arange(len(sentences), dtype=np.int16), lengths)
        inner = 1 + np.flatnonzero(rows[:-2] == rows[2:])
        ids, owners = [self._find(_names("w", [words]))[plain[inner]]], [rows[inner]]
        for kind, shapes in _RUNS:
            starts = (np.flatnonzero(rows[: -own[-1]] == rows[own[-1] :]) for own in shapes)
            places = np.hstack([np.add.outer(*pair) for pair in zip(shapes, starts, strict=True)])
            columns = (masked if kind == "x" else plain)[places]
            examples, which = _distinct(columns, len(words))
            ids.append(self._find(_names(kind, words[columns[:, examples]].tolist()))[which])
            owners.append(rows[places[0]])
        rows = np.concatenate(owners)
        by_row = np.concatenate(ids)[np.argsort(rows, kind="stable")]
        return [by_row[start:end].tobytes() for start, end in pairwise([0, *np.bincount(rows).cumsum()])]

    def encode(self, sentences: Sequence[Sentence]) -> SparseRows:
        """`(1 + log count) * idf`. Each kind's part of a row has a fixed length."""
        lower, parts = lru_cache(2**16)(self._lower), []
        spelled = lru_cache(2**16)(lambda word: self._find(_character_ngrams(word)).tobytes())
        for start in range(0, len(sentences), _LOOKED_UP_AT_ONCE):
            some = sentences[start : start + _LOOKED_UP_AT_ONCE]
            lowered = [list(map(lower, sentence)) for sentence in some]
            pairs = zip(self._word_ids(some, lowered), lowered, strict=True)
            found = (b"".join([ids, *map(spelled, words)]) for ids, words in pairs)  # bytes join fastest
            while few := list(islice(found, _COUNTED_AT_ONCE)):
                parts.append(self._weighed(few))
        lengths, columns, values = map(np.concatenate, zip(*parts or [self._weighed([])], strict=True))
        return SparseRows(np.concatenate([[0], np.cumsum(lengths)]), columns, values)

    def _weighed(self, found: list[bytes]) -> tuple[Indices, Indices, NDArray[np.float32]]:
        """From the ids in each text: the lengths of the rows, and their columns and values."""
        ids = np.frombuffer(b"".join(found), np.int32)
        rows = np.repeat(np.arange(len(found)), np.fromiter(map(len, found), np.int64) // ids.itemsize)
        is_known = ids != _MISSING
        rows, columns, counts = _counted(rows[is_known], ids[is_known])
        values, kinds = (1 + np.log(counts)) * self._idf[columns], self._kinds[columns]
        parts = len(_KINDS) * rows + kinds
        values *= _LENGTHS[kinds] / np.sqrt(np.bincount(parts, values**2))[parts]
        return np.bincount(rows, minlength=len(found)), columns, values.astype(np.float32)

    def to_json(self) -> bytes:
        return json.dumps(
            {"texts": self._texts, "frequencies": self._frequencies, "version": self._version},
            ensure_ascii=False,
        ).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
