"""Training a memory network, as the trainer sees it."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.stories import Questions
from seqsmith.kernels.packed import to_device
from seqsmith.networks.memory_network import MemoryNetwork
from seqsmith.tasks.qa.answering import answer_all
from seqsmith.tasks.qa.encoding import Vocabulary
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings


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
        scores, _ = self.network(self.network.stories(*self._train.take(batch)))
        wanted, smoothing = to_device(self._wanted[batch], scores.device), self._training.label_smoothing
        loss = functional.cross_entropy(scores, wanted, reduction="sum", label_smoothing=smoothing)
        return loss, len(batch)

    def validate(self) -> Validation:
        (log_probs, _), wanted = answer_all(self.network, self._valid, None), self._valid_wanted
        loss = -float(log_probs[wanted >= 0, wanted[wanted >= 0]].sum()) / len(wanted)
        accuracy = 100 * float(np.mean(log_probs.argmax(1) == wanted))
        unfinished = 101 if self.network.linear_left else 0  # any model with its softmaxes is preferred
        return Validation({"loss": loss, "accuracy": accuracy}, accuracy - unfinished, loss)
