"""Stories and questions to token ids."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from seqsmith.core.symbols import CONTROL_SYMBOLS, UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import written_forms
from seqsmith.text.ngrams import split_words
from seqsmith.text.scripts import Casing, CasingRules, is_word, words

VOCABULARY = "vocabulary.json"


def casing_of(data: Dataset) -> Casing:
    return Casing.learn(
        chain.from_iterable(
            [*story, answer] for story, answer in zip(data["story"], data["answer"], strict=True)
        )
    )


class EncodedQuestions(NamedTuple):
    sentences: Sequences  # each distinct sentence or question once
    questions: Indices
    memories: Sequences  # newest first

    def take(self, indices: Indices) -> "EncodedQuestions":
        memories = self.memories.take(indices)
        distinct, places = np.unique(
            np.concatenate([self.questions[indices], memories.ids]), return_inverse=True
        )
        held = Sequences(places[len(indices) :].astype(np.int32), memories.lengths)
        return EncodedQuestions(self.sentences.take(distinct), places[: len(indices)], held)


@dataclass(frozen=True)
class Vocabulary:
    """The words and the answers. Each answer is one symbol; a one-word answer shares that word's."""

    words: list[str]
    answers: list[str]
    span: int  # the words of the longest sentence, and a place for its time
    casing: CasingRules | None = None  # stored models without it read words as in English
    forms: dict[str, str] = field(default_factory=dict)  # of the answers that were not written in NFC

    @classmethod
    def learn(cls, train: Dataset, known: Self | None) -> Self:
        """The vocabulary of `train`, added to a `known` one, whose ids stay the same."""
        start = known or cls([], [], 0, casing_of(train).rules)
        texts = dict.fromkeys(chain(train["question"], *train["story"]))
        sentences = list(map(start.words_of, texts))
        answers: dict[str, str] = {}
        for answer in chain(start.answers, train["answer"]):
            answers.setdefault(start._lower(answer), answer)
        return replace(
            start,
            words=list(dict.fromkeys(chain(start.words, *sentences, answers))),
            answers=list(answers.values()),
            span=start.span or max(map(len, sentences)) + 1,
            forms=start.forms | written_forms(train["answer"], train.original("answer")),
        )

    def _lower(self, text: str) -> str:
        return Casing(self.casing).lower(text) if self.casing else text.lower()

    def words_of(self, sentence: str) -> list[str]:
        """The words in lower case, without punctuation. An apostrophe parts them, as in `Ann's`."""
        lowered = self._lower(sentence)
        if self.casing is None:
            return list(filter(is_word, split_words(lowered)))
        return list(filter(is_word, words(lowered.replace("'", " ").replace("’", " "))))

    def __len__(self) -> int:
        return CONTROL_SYMBOLS + len(self.words)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: id_ for id_, word in enumerate(self.words, CONTROL_SYMBOLS)}

    @property
    def answer_symbols(self) -> list[int]:
        return [self._ids[self._lower(answer)] for answer in self.answers]

    def answer_numbers(self, answers: Sequence[str]) -> Indices:
        """The index of each among the known answers, whatever its letter case; -1 for one never seen."""
        numbers = {self._lower(answer): number for number, answer in enumerate(self.answers)}
        return np.array([numbers.get(self._lower(answer), -1) for answer in answers], np.int64)

    def encode(self, data: Dataset, memory: int | None) -> EncodedQuestions:
        """With a `memory`, only that many of a story's newest sentences."""
        distinct: dict[str, int] = {}
        questions = np.array(
            [distinct.setdefault(text, len(distinct)) for text in data["question"]], np.int64
        )
        memories = Sequences.pack(
            [distinct.setdefault(text, len(distinct)) for text in story[::-1][:memory] or [""]]
            for story in data["story"]
        )
        ids = (
            [self._ids.get(word, UNKNOWN) for word in self.words_of(text)] or [UNKNOWN] for text in distinct
        )
        return EncodedQuestions(Sequences.pack(ids), questions, memories)

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), ensure_ascii=False, indent=0).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
