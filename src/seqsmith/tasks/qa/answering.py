"""`predict`, `evaluate` and `score` for a memory network."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.memory_settings import MemoryNetworkSettings
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.stories import Questions, read_questions
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.metrics import report
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.examples import error_about, warn_about
from seqsmith.tasks.options import pop_count, split_options
from seqsmith.tasks.qa.encoding import EncodedQuestions, Vocabulary


class Answerer(Protocol):
    """A memory network, in PyTorch or exported."""

    settings: MemoryNetworkSettings

    def answer(
        self, sentences: Sequences, questions: Indices, memories: Sequences
    ) -> tuple[NDArray, NDArray]:
        """Log-probabilities, `[batch, answers]`, and the hops' attention, `[batch, hops, memories]`."""


def warn_of_long_stories(examples: Questions, memory: int) -> None:
    long = [index for index, story in enumerate(examples.stories) if len(story) > memory]
    warn_about(examples, long, f"only the newest {memory} sentences of the story are read (model.memory).")


def answer_all(
    network: Answerer, encoded: EncodedQuestions, batch_size: int | None
) -> tuple[NDArray, list[NDArray]]:
    """Log-probabilities, `[questions, answers]`, and each question's attention, `[hops, memories]`."""

    def run(batch: Indices) -> list[tuple[NDArray, NDArray]]:
        return list(zip(*network.answer(*encoded.take(batch)), strict=True))

    results = in_batches([network], run, one_pass_batches(encoded.memories.lengths, batch_size))
    return np.stack([log_probs for log_probs, _ in results]), [read for _, read in results]


class AnsweringPredictor:
    """An ensemble averages its members' probabilities, and shows the hops of the first."""

    input_kind: ClassVar[InputKind] = "story"

    def __init__(self, members: Sequence[tuple[Answerer, Vocabulary]], weights: Sequence[float]) -> None:
        self._members, self._weights, self._vocabulary = members, weights, members[0][1]
        self._memory = members[0][0].settings.memory
        if any(sorted(vocabulary.answers) != sorted(self._vocabulary.answers) for _, vocabulary in members):
            raise InputError("the models of an ensemble must have been trained on the same answers.")

    def _run(
        self, data: Any, options: SettingsTree, need_answers: bool
    ) -> tuple[Questions, NDArray, list[NDArray]]:
        batch_size = pop_count(options, "batch_size")
        (reading,) = split_options(options, ["encoding"])
        examples = read_questions(data, reading.get("encoding"), need_answers)
        if not len(examples):
            return examples, np.zeros((0, len(self._vocabulary.answers))), []
        warn_of_long_stories(examples, self._memory)
        weighted, reads = [], []
        for (network, vocabulary), weight in zip(self._members, self._weights, strict=True):
            log_probs, read = answer_all(
                network, vocabulary.encode(examples, network.settings.memory), batch_size
            )
            weighted.append(
                log_probs[:, vocabulary.answer_numbers(self._vocabulary.answers)] + np.log(weight)
            )
            reads.append(read)
        return examples, np.logaddexp.reduce(weighted), reads[0]

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest = pop_count(options, "nbest")
        if isinstance(inputs, list) and any(isinstance(item, str) for item in inputs):
            raise InputError(
                "a text alone is no question. Give a list of (story, question), or a pathlib.Path."
            )
        examples, log_probs, reads = self._run(inputs, options, need_answers=False)
        records = []
        for story, question, row, read in zip(
            examples.stories, examples.questions, log_probs, reads, strict=True
        ):
            ranked = [
                {"output": self._vocabulary.answers[number], "score": float(np.exp(row[number]))}
                for number in np.argsort(-row, kind="stable")[: nbest or 1]
            ]
            story = story[-self._memory :]
            hops = read[:, : len(story)][:, ::-1].tolist()
            records.append(
                {"input": question, **ranked[0], "story": story, "hops": hops}
                | ({"nbest": ranked} if nbest else {})
            )
        return records

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        examples, log_probs, _ = self._run(data, options, need_answers=True)
        unseen = np.flatnonzero(self._vocabulary.answer_numbers(examples.answers) < 0).tolist()
        warn_about(examples, unseen, "an answer never seen in training counts as an error.")
        outputs = [self._vocabulary.answers[number].lower() for number in log_probs.argmax(1)]
        references = [[answer.lower()] for answer in examples.answers]
        return report(["accuracy"], outputs, references, unit="lines") | {"examples": len(examples)}

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        examples, log_probs, _ = self._run(data, options, need_answers=True)
        wanted = self._vocabulary.answer_numbers(examples.answers)
        if wanted.min() < 0:
            cause = "an answer never seen in training has no probability."
            raise error_about(examples, int(wanted.argmin()), cause)
        return [
            {
                "source": question,
                "target": answer,
                "log_probability": float(row[number]),
                "token_log_probabilities": [],
            }
            for question, answer, row, number in zip(
                examples.questions, examples.answers, log_probs, wanted, strict=True
            )
        ]
