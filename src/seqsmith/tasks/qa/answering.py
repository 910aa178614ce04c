"""Running a memory network: for the trainer, and for `predict`, `evaluate` and `score`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.stories import Questions, read_questions
from seqsmith.metrics import report
from seqsmith.models.memory_network import MemoryNetwork
from seqsmith.tasks.batches import in_batches, one_pass_batches
from seqsmith.tasks.examples import error_about, warn_about
from seqsmith.tasks.options import pop_count, split_options
from seqsmith.tasks.qa.encoding import EncodedQuestions, Vocabulary
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings


def warn_of_long_stories(examples: Questions, memory: int) -> None:
    long = [index for index, story in enumerate(examples.stories) if len(story) > memory]
    warn_about(examples, long, f"only the newest {memory} sentences of the story are read (model.memory).")


def _answer(
    network: MemoryNetwork, encoded: EncodedQuestions, batch_size: int | None
) -> tuple[NDArray, list[NDArray]]:
    """Log-probabilities, `[questions, answers]`, and each question's attention, `[hops, memories]`."""

    def run(batch: Indices) -> list[tuple[NDArray, NDArray]]:
        scores, read = network(encoded.take(batch, network.linear_left.device))
        return list(zip(scores.log_softmax(1).cpu().numpy(), read.cpu().numpy(), strict=True))

    results = in_batches([network], run, one_pass_batches(encoded.memories.lengths, batch_size))
    return np.stack([log_probs for log_probs, _ in results]), [read for _, read in results]


class AnsweringObjective:
    unit = "questions"

    def __init__(
        self,
        network: MemoryNetwork,
        training: TrainingSettings,
        vocabulary: Vocabulary,
        train: Questions,
        valid: Questions,
    ) -> None:
        self.network, self._training = network, training
        self._train, self._valid = (
            vocabulary.encode(part, network.settings.memory) for part in (train, valid)
        )
        self._wanted, self._valid_wanted = (
            vocabulary.answer_numbers(part.answers) for part in (train, valid)
        )
        self.validation_cost = 0.5 * len(valid)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        """A question counts as one token."""
        return training_batches(np.ones_like(self._wanted), self._training.batch_tokens, 1, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        scores, _ = self.network(self._train.take(batch, self.network.linear_left.device))
        wanted, smoothing = (
            torch.from_numpy(self._wanted[batch]).to(scores.device),
            self._training.label_smoothing,
        )
        return functional.cross_entropy(scores, wanted, reduction="sum", label_smoothing=smoothing), len(
            batch
        )

    def validate(self) -> Validation:
        (log_probs, _), wanted = _answer(self.network, self._valid, None), self._valid_wanted
        loss = -float(log_probs[wanted >= 0, wanted[wanted >= 0]].sum()) / len(wanted)
        accuracy = 100 * float(np.mean(log_probs.argmax(1) == wanted))
        unfinished = 101 if self.network.linear_left else 0  # any model with its softmaxes is preferred
        return Validation({"loss": loss, "accuracy": accuracy}, accuracy - unfinished, loss)


class AnsweringPredictor:
    """An ensemble averages its members' probabilities, and shows the hops of the first."""

    def __init__(self, members: Sequence[tuple[MemoryNetwork, Vocabulary]], weights: Sequence[float]) -> None:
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
            log_probs, read = _answer(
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
