"""One side's way from text to word ids, and back."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from seqsmith.data.batching import Sequences
from seqsmith.data.spacing import Spacing, looks_tokenized
from seqsmith.data.tokenizer import sample
from seqsmith.data.truecasing import Truecaser
from seqsmith.data.word_parts import WordParts
from seqsmith.statistical.phrase.table import offsets_of, select
from seqsmith.tasks.phrase.settings import TextSettings

_SAMPLE = 50_000  # texts from which the habits of punctuation are learned
_RARE = 5  # a word seen more often is learned whole


@dataclass(frozen=True)
class Language:
    spacing: Spacing
    truecaser: Truecaser
    ids: dict[str, int]  # in the order of the ids

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TextSettings) -> Self:
        """With no words yet."""
        some = sample(texts, _SAMPLE)
        tokenize = not looks_tokenized(some) if settings.tokenize is None else settings.tokenize
        spacing = Spacing.learn(some) if tokenize else Spacing(None)
        return cls(spacing, Truecaser.learn(map(spacing.split, texts) if settings.truecase else ()), {})

    def split(self, text: str) -> list[str]:
        return self.truecaser.lower(self.spacing.split(text))

    def join(self, words: list[str]) -> str:
        return self.spacing.join(self.truecaser.restore(words))

    def absorb(self, texts: Iterable[str]) -> Sequences:
        """The texts as ids. New words join the vocabulary."""
        ids = self.ids
        return Sequences.pack([ids.setdefault(word, len(ids)) for word in self.split(text)] for text in texts)

    def with_compounds_split(self, text: Sequences, other: "Language") -> tuple[Self, Sequences]:
        """A word that the other language has too is a name, and stays whole."""
        counts = dict(zip(self.ids, np.bincount(text.ids, minlength=len(self.ids)).tolist(), strict=True))
        parts = WordParts(counts)
        ids: dict[str, int] = {}
        spellings = Sequences.pack(
            [
                ids.setdefault(part, len(ids))
                for part in (count <= _RARE and word not in other.ids and parts.split(word)) or [word]
            ]
            for word, count in counts.items()
        )
        pieces = select(spellings, text.ids.astype(np.int64))
        lengths = np.diff(offsets_of(pieces.lengths)[offsets_of(text.lengths)])
        return replace(self, ids=ids), Sequences(pieces.ids, lengths)

    def dump(self) -> bytes:
        names = self.truecaser.names
        content = {
            "habits": self.spacing.habits,
            "names": None if names is None else sorted(names),
            "words": list(self.ids),
        }
        return json.dumps(content, ensure_ascii=False).encode()

    @classmethod
    def load(cls, content: bytes) -> Self:
        stored = json.loads(content)
        ids = {word: index for index, word in enumerate(stored["words"])}
        return cls(Spacing(stored["habits"]), Truecaser(stored["names"]), ids)
