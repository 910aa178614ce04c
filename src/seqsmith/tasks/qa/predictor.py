"""Answering questions with one or several memory networks."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.remembered import typed_label
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.tasks.qa.encoding import VOCABULARY, EncodedQuestions, Vocabulary
from seqsmith.tasks.qa.schema import NO_STORY
from seqsmith.tasks.qa.settings import AnsweringSettings


class Answerer(Protocol):
    """A memory network, in PyTorch or exported."""

    def answer(
        self, sentences: Sequences, questions: Indices, memories: Sequences
    ) -> tuple[NDArray, NDArray]:
        """Log-probabilities, `[batch, answers]`, and the hops' attention, `[batch, hops, memories]`."""


def answer_all(
    network: Answerer, encoded: EncodedQuestions, batch_size: int | None
) -> tuple[NDArray, list[NDArray]]:
    """Log-probabilities, `[questions, answers]`, and each question's attention, `[hops, memories]`."""

    def run(batch: Indices) -> list[tuple[NDArray, NDArray]]:
        return list(zip(*network.answer(*encoded.take(batch)), strict=True))

    results = in_batches([network], run, one_pass_batches(encoded.memories.lengths, batch_size))
    return np.stack([log_probs for log_probs, _ in results]), [attention for _, attention in results]


class AnswerPredictor(Predictor):
    """An ensemble averages its members' probabilities, and shows the hops of the first."""

    settings: AnsweringSettings

    def __init__(self, settings: AnsweringSettings, vocabulary: Vocabulary, network: Answerer) -> None:
        self.settings, self.vocabulary, self.network = settings, vocabulary, network

    def files(self) -> dict[str, bytes]:
        return {VOCABULARY: self.vocabulary.to_json()}

    def with_members(self, predictors: Sequence[Any], weights: Sequence[float]) -> Self:
        if any(sorted(other.vocabulary.answers) != sorted(self.vocabulary.answers) for other in predictors):
            raise InputError("the models of an ensemble must have been trained on the same answers.")
        return super().with_members(predictors, weights)

    @property
    def _remembered(self) -> int | None:
        """How many of a story's newest sentences are read, unless all are."""
        return self.settings.model.memory if self.settings.model.forget else None

    def encode(self, data: Dataset) -> EncodedQuestions:
        return self.vocabulary.encode(data, self._remembered)

    def warn_of_forgetting(self, data: Dataset) -> None:
        if memory := self._remembered:
            long = [row for row, story in enumerate(data["story"]) if len(story) > memory]
            data.warn(long, f"only the newest {memory} sentences of the story are read (model.forget).")

    def answer(self, data: Dataset, options: Options) -> tuple[NDArray, list[NDArray]]:
        """As `answer_all`, for all members together."""
        if not data:
            return np.zeros((0, len(self.vocabulary.answers))), []
        self.warn_of_forgetting(data)
        weighted, attentions = [], []
        for member, weight in self.members:
            log_probs, attention = answer_all(member.network, member.encode(data), options.get("batch_size"))
            columns = member.vocabulary.answer_numbers(self.vocabulary.answers)
            weighted.append(log_probs[:, columns] + np.log(weight))
            attentions.append(attention)
        return np.logaddexp.reduce(weighted), attentions[0]

    def _written(self, answer: str) -> str | int | bool:
        return typed_label(self.vocabulary.forms.get(answer, answer), self.settings.data)

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        nbest, records = options.get("nbest"), []
        found = zip(data["story"], data["question"], *self.answer(data, options), strict=True)
        for story, question, log_probs, attention in found:
            best = np.argsort(-log_probs, kind="stable")[: nbest or 1]
            answers = [self.vocabulary.answers[number] for number in best]
            ranked = [
                {"output": self._written(answer), "score": score}
                for answer, score in zip(answers, np.exp(log_probs[best]).tolist(), strict=True)
            ]
            remembered = story[-(self._remembered or 0) :]
            hops = attention[:, : len(remembered)][:, ::-1].tolist()
            record = {"input": question, **ranked[0], "story": remembered, "hops": hops}
            record["confidence"] = record["score"]
            if self.settings.data.label_type:
                record["formatted"] = answers[0]
            records.append(record | {"nbest": ranked} if nbest else record)
        untold = [row for row, story in enumerate(data["story"]) if not story]
        data.warn(untold, NO_STORY)
        for row in untold:
            refusal = {"output": "", "score": 0.0, "confidence": 0.0, "error": str(data.error(row, NO_STORY))}
            records[row] = {"input": data["question"][row], "story": [], "hops": [], **refusal}
        return records

    def score(self, data: Dataset, options: Options) -> list[Record]:
        wanted = self.vocabulary.answer_numbers(data["answer"])
        if wanted.min() < 0:
            raise data.error(int(wanted.argmin()), "an answer never seen in training has no probability.")
        log_probs = self.answer(data, options)[0][np.arange(len(data)), wanted].tolist()
        return [
            {"source": question, "target": answer, "log_probability": value, "token_log_probabilities": []}
            for question, answer, value in zip(data["question"], data["answer"], log_probs, strict=True)
        ]
