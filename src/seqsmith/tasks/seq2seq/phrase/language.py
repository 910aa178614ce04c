"""One side of a phrase-based model: from text to words, subwords and ids, and back."""

import json
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, TypeAdapter

from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.table import respelled
from seqsmith.tasks.seq2seq.phrase.settings import TextSettings
from seqsmith.tasks.seq2seq.text.profile import STAND_INS
from seqsmith.text.scripts import Casing, fold_case, graphemes
from seqsmith.text.spacing import Spacing, Truecaser, looks_tokenized
from seqsmith.text.splitters import JOINER, SubwordSplitter
from seqsmith.text.tokenizer import ReadFile, sample
from seqsmith.text.word_parts import WordParts

_SAMPLE = 50_000  # texts from which subwords and the habits of punctuation are learned
_RARE = 5  # a word seen more often is learned whole
_REMEMBERED_WORDS, _LONGEST_CUT = 2**16, 64
_COUNTS = TypeAdapter(dict[str, NonNegativeInt])
# The unspaced letters of the models that do not store theirs.
_FIRST_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_RANGES = re.compile(r"(?:[^\0-\x7f]-[^\0-\x7f]){1,2000}")
_JOINT = re.compile(rf"{JOINER}(?: (?=[^\W\d{STAND_INS}]))?")  # an unfinished word takes only letters in


class Subwords:
    """Cuts words where byte-pair encoding does, in any case. Each piece but the last ends in JOINER."""

    def __init__(self, splitter: SubwordSplitter) -> None:
        self.splitter, self.cut = splitter, lru_cache(_REMEMBERED_WORDS)(self._cut)

    def _cut(self, word: str) -> list[str]:
        letters = graphemes(word)
        if len(letters) > _LONGEST_CUT or not all(letter[0].isalpha() for letter in letters):
            return [word]
        (pieces,) = self.splitter.split([_lowered(word)])
        cuts = {end - 1 for end in accumulate(map(len, pieces))}  # the first piece starts with a space
        bounds = [0, *sorted(cuts & set(accumulate(map(len, letters[:-1])))), len(word)]
        return [word[start:end] + JOINER * (end < len(word)) for start, end in pairwise(bounds)]


class Stems(NamedTuple):
    """Keeps the first letters of a word, so that its forms share what is learned of them."""

    letters: int

    def cut(self, word: str) -> list[str]:
        return ["".join(graphemes(fold_case(word))[: self.letters]) if word[0].isalpha() else word]


def _lowered(word: str) -> str:
    return word.lower() if len(word.lower()) == len(word) else word


def learn_splitter(texts: Iterable[tuple["Language", Sequences]], size: int) -> SubwordSplitter:
    """Byte-pair encoding for the words of these texts."""
    lines = []
    for language, text in texts:
        words = [_lowered(word) if word[0].isalpha() else "" for word in language.ids]
        rows = range(0, len(text), -(-len(text) // _SAMPLE))
        lines += [" ".join(filter(None, map(words.__getitem__, text[row]))) for row in rows]
    return SubwordSplitter.learn(lines, size)


@dataclass(frozen=True)
class Language:
    """Tokenisation, casing and vocabulary. A token is a word, or what the `cutter` makes of it."""

    spacing: Spacing
    truecaser: Truecaser
    ids: dict[str, int]  # in the order of the ids
    cutter: Subwords | Stems | None = None
    word_counts: Mapping[str, int] = field(default_factory=dict)  # in training, if words are cut

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TextSettings) -> Self:
        """Learn spacing and casing. The vocabulary starts empty."""
        some = sample(texts, _SAMPLE)
        tokenize = not looks_tokenized(some) if settings.tokenize is None else settings.tokenize
        spacing = Spacing.learn(some) if tokenize else Spacing(None)
        sentences = map(spacing.split, texts if settings.truecase else ())
        return cls(spacing, Truecaser.learn(sentences, Casing.learn(some)), {})

    def words(self, text: str) -> list[str]:
        return self.truecaser.lower(self.spacing.split(text))

    def cut(self, words: Iterable[str]) -> list[str]:
        """The tokens of these words."""
        if self.cutter is None:
            return list(words)
        return [piece for word in words for piece in self.cutter.cut(word)]

    def join(self, tokens: list[str], as_sentence: bool = True) -> str:
        words = list(filter(None, _JOINT.sub("", " ".join(tokens)).split(" ")))
        return self.spacing.join(self.truecaser.restore(words) if as_sentence else words)

    def spelling(self, token: str) -> str:
        """The token's characters, and a space if its word ends there."""
        return token[:-1] if token.endswith(JOINER) else f"{self.spacing.bare(token)} "

    def number(self, tokens: Iterable[str]) -> list[int]:
        """New tokens join the vocabulary."""
        ids = self.ids
        return [ids.setdefault(token, len(ids)) for token in tokens]

    def absorb(self, texts: Iterable[str]) -> Sequences:
        """Sentences as ids."""
        return Sequences.pack(self.number(self.cut(self.words(text))) for text in texts)

    def with_compounds_split(self, text: Sequences, other: "Language") -> tuple[Self, Sequences]:
        """The language and the text with rare compounds split. A word that `other` has too stays whole."""
        counts = dict(zip(self.ids, text.counts(len(self.ids)).tolist(), strict=True))
        parts, split = WordParts(counts), replace(self, ids={})
        spellings = Sequences.pack(
            split.number((count <= _RARE and word not in other.ids and parts.split(word)) or [word])
            for word, count in counts.items()
        )
        return split, respelled(text, spellings)

    def with_cutter(self, cutter: Subwords | Stems, counts: Indices) -> tuple[Self, Sequences]:
        """The language with its words cut, and the tokens of each word."""
        cut = replace(
            self, ids={}, cutter=cutter, word_counts=dict(zip(self.ids, counts.tolist(), strict=True))
        )
        return cut, Sequences.pack(cut.number(cut.cut([word])) for word in self.ids)

    def files(self, side: str) -> dict[str, bytes]:
        names = self.truecaser.names
        content = {
            "habits": self.spacing.habits,
            "letters": self.spacing.letters,
            "names": None if names is None else sorted(names),
            "casing": self.truecaser.casing.rules,
            "words": list(self.ids),
        }
        files = {f"{side}.words.json": _as_json(content)}
        if isinstance(self.cutter, Subwords):
            files[f"{side}.subwords.model"] = self.cutter.splitter.model
        return files | ({f"{side}.counts.json": _as_json(self.word_counts)} if self.cutter else {})

    @classmethod
    def from_files(cls, side: str, read: ReadFile, subwords: int, stem: int = 0) -> Self:
        language = read(f"{side}.words.json", cls._parse)
        if not (subwords or stem):
            return language
        cutter = Stems(stem) if stem else Subwords(read(f"{side}.subwords.model", SubwordSplitter))
        return replace(
            language, cutter=cutter, word_counts=read(f"{side}.counts.json", _COUNTS.validate_json)
        )

    @classmethod
    def _parse(cls, content: bytes) -> Self:
        stored = json.loads(content)
        ids = {word: index for index, word in enumerate(stored["words"])}
        casing = Casing(stored.get("casing", "default"))
        letters = stored.get("letters", _FIRST_LETTERS)
        if not _RANGES.fullmatch(letters) or any(map(operator.gt, letters[::3], letters[2::3])):
            raise ValueError("its letters are no ranges")
        return cls(Spacing(stored["habits"], letters), Truecaser(stored["names"], casing), ids)


def word_features(language: Language, tokens: Iterable[str]) -> NDArray[np.float64]:
    """A row of `WORD_FEATURES` for each token."""
    rows = [(len(language.spelling(token).rstrip(" ")), token.endswith(JOINER)) for token in tokens]
    return np.array(rows, np.float64).reshape(-1, 2)


def _as_json(content: object) -> bytes:
    return json.dumps(content, ensure_ascii=False).encode()
