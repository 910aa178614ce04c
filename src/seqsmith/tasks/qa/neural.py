"""Training a memory network: its default settings, its objective and its method."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset
from seqsmith.kernels.packed import to_device
from seqsmith.networks.memory_network import MemoryNetwork
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.tasks.qa.encoding import VOCABULARY, Vocabulary
from seqsmith.tasks.qa.predictor import AnswerPredictor, answer_all
from seqsmith.tasks.qa.settings import AnsweringSettings
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.fine_tuning import inherit_rows, keep_structure, start_from_vectors
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.sizing import describe_training

_USEFUL_EPOCHS = 100
_LEAST_MEMORY = 50
_MOST_MEMORY = 128  # sentences; longer stories are learned far better if their older ones share a place
_QUESTIONS_PER_SECOND = 5000  # nominal


def _complete(request: SettingsTree, questions: int, initial: AnswerPredictor | None) -> AnsweringSettings:
    """The request with its defaults. There is no early stopping, since accuracy stalls before it jumps."""
    if initial is not None:
        structure = initial.settings.model_dump(include={"model"})
        request = keep_structure(structure, request, request, retrainable=("time_gaps", "linear_start"))
    given = AnsweringSettings.parse(request).training
    training = {
        "epochs": None if given.steps else _USEFUL_EPOCHS,
        "batch_tokens": 32 if questions < 5000 else 128,
        "optimizer": "adamw",
        "learning_rate": 0.003 if initial else 0.01,
        "weight_decay": 0.03,
        "label_smoothing": 0.0,
    }
    return AnsweringSettings.parse(
        merge({"training": training, "model.linear_start": 0 if initial else None}, request)
    )


def _planned_questions(training: TrainingSettings, in_an_epoch: int) -> float:
    return min(
        (training.epochs or math.inf) * in_an_epoch,
        (training.steps or math.inf) * training.batch_tokens * training.accumulate,
        (training.time or math.inf) * _QUESTIONS_PER_SECOND,
    )


def _build(settings: AnsweringSettings, vocabulary: Vocabulary) -> AnswerPredictor:
    network = MemoryNetwork(settings.model, len(vocabulary), vocabulary.answer_symbols, vocabulary.span)
    return AnswerPredictor(settings, vocabulary, network)


class AnsweringObjective:
    unit = "questions"

    def __init__(self, predictor: AnswerPredictor, train: Dataset, valid: Dataset) -> None:
        self.network, self._training = predictor.network, predictor.settings.training
        self._train, self._valid = predictor.encode(train), predictor.encode(valid)
        self._wanted = predictor.vocabulary.answer_numbers(train["answer"])
        self._valid_wanted = predictor.vocabulary.answer_numbers(valid["answer"])
        self.validation_cost = 0.5 * len(valid)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        """A question counts as one token."""
        return training_batches(np.ones_like(self._wanted), self._training.batch_tokens, 1, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        scores, _ = self.network(self.network.stories(*self._train.take(batch)))
        wanted, smoothing = to_device(self._wanted[batch], scores.device), self._training.label_smoothing
        loss = functional.cross_entropy(scores, wanted, reduction="sum", label_smoothing=smoothing)
        return loss, len(batch)

    def advance(self, examples: int) -> None:
        self.network.linear_left.sub_(examples).clamp_(min=0)

    def validate(self) -> Validation:
        (log_probs, _), wanted = answer_all(self.network, self._valid, None), self._valid_wanted
        loss = -float(log_probs[wanted >= 0, wanted[wanted >= 0]].sum()) / len(wanted)
        accuracy = 100 * float(np.mean(log_probs.argmax(1) == wanted))
        unfinished = 101 if self.network.linear_left else 0  # any model with its softmaxes is preferred
        return Validation({"loss": loss, "accuracy": accuracy}, accuracy - unfinished, loss)


class MemoryNetworkMethod(NeuralMethod):
    Settings = AnsweringSettings

    def check(self, request: SettingsTree, initial: AnswerPredictor | None) -> None:
        _complete(request, 1000, initial)

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: AnswerPredictor | None
    ) -> AnswerPredictor:
        longest = max(map(len, train["story"]))
        if initial is None and "memory" not in request.get("model", {}):
            memory = max(_LEAST_MEMORY, longest) if longest <= _MOST_MEMORY else _LEAST_MEMORY
            request = merge({"model": {"memory": memory, "forget": False, "share_oldest": True}}, request)
        settings = _complete(request, len(train), initial)
        predictor = _build(settings, Vocabulary.learn(train, initial.vocabulary if initial else None))
        network, model = predictor.network, settings.model
        if initial is not None:
            inherit_rows(network, initial.network)
        elif model.vectors:
            tables = network.words.weight.unflatten(1, (-1, model.width))
            words = dict(enumerate(predictor.vocabulary.words, CONTROL_SYMBOLS))
            start_from_vectors(tables.detach(), words, model.vectors)
        network.linear_left.fill_(
            round(model.linear_start * _planned_questions(settings.training, len(train)))
        )
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> AnswerPredictor:
        return _build(AnsweringSettings.parse(settings), read(VOCABULARY, Vocabulary.from_json))

    def objective(self, predictor: AnswerPredictor, train: Dataset, valid: Dataset) -> AnsweringObjective:
        model = predictor.settings.model
        predictor.warn_of_forgetting(train)
        counts = (f"{count:,}" for count in (len(train), len(valid), len(predictor.vocabulary.answers)))
        logger.info("Data:     %s questions to train on, %s to validate; %s answers", *counts)
        logger.info(
            "Model:    memory network, %d hops, %s tying, width %d", model.hops, model.tying, model.width
        )
        logger.info("%s", describe_training(predictor.settings.training, predictor.network, 0, "questions"))
        return AnsweringObjective(predictor, train, valid)
