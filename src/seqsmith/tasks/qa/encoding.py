"""Stories and questions to token ids."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from seqsmith.core.symbols import CONTROL_SYMBOLS, UNKNOWN
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.text.ngrams import split_words

VOCABULARY = "vocabulary.json"
_WORDLIKE = re.compile(r"\w")


def words_of(sentence: str) -> list[str]:
    """The words in lower case, without punctuation."""
    return [word for word in split_words(sentence.lower()) if _WORDLIKE.search(word)]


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

    @classmethod
    def learn(cls, train: Dataset, known: Self | None) -> Self:
        """The vocabulary of `train`, added to a `known` one, whose ids stay the same."""
        sentences = [words_of(text) for text in dict.fromkeys(chain(train["question"], *train["story"]))]
        answers: dict[str, str] = {}
        for answer in chain(known.answers if known else (), train["answer"]):
            answers.setdefault(answer.lower(), answer)
        words = dict.fromkeys(chain(known.words if known else (), *sentences, answers))
        return cls(list(words), list(answers.values()), known.span if known else max(map(len, sentences)) + 1)

    def __len__(self) -> int:
        return CONTROL_SYMBOLS + len(self.words)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: id_ for id_, word in enumerate(self.words, CONTROL_SYMBOLS)}

    @property
    def answer_symbols(self) -> list[int]:
        return [self._ids[answer.lower()] for answer in self.answers]

    def answer_numbers(self, answers: Sequence[str]) -> Indices:
        """The index of each among the known answers, whatever its letter case; -1 for one never seen."""
        numbers = {answer.lower(): number for number, answer in enumerate(self.answers)}
        return np.array([numbers.get(answer.lower(), -1) for answer in answers], np.int64)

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
        ids = ([self._ids.get(word, UNKNOWN) for word in words_of(text)] or [UNKNOWN] for text in distinct)
        return EncodedQuestions(Sequences.pack(ids), questions, memories)

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), ensure_ascii=False, indent=0).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        return cls(**json.loads(content))
