"""The `qa` task."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch

from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import CONTROL_SYMBOLS
from seqsmith.data.dataset import hold_out
from seqsmith.data.stories import Questions, read_questions
from seqsmith.networks.memory_network import MemoryNetwork
from seqsmith.tasks.base import Task
from seqsmith.tasks.qa.answering import AnsweringPredictor, warn_of_long_stories
from seqsmith.tasks.qa.encoding import VOCABULARY, Vocabulary
from seqsmith.tasks.qa.objective import AnsweringObjective
from seqsmith.tasks.qa.settings import AnsweringSettings
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.fine_tuning import inherit_rows, keep_structure, start_from_vectors
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.sizing import describe_training

_USEFUL_EPOCHS = 100
_QUESTIONS_PER_SECOND = 5000  # nominal


def _complete(request: SettingsTree, questions: int, initial: AnsweringSettings | None) -> AnsweringSettings:
    """Without a budget it trains for a fixed number of epochs: progress stalls, and then jumps."""
    if initial is not None:
        structure = initial.model_dump(include={"model"})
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


class Answering(Task):
    Settings = AnsweringSettings
    settings: AnsweringSettings
    network: MemoryNetwork

    def __init__(self, settings: AnsweringSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary
        self.network = MemoryNetwork(
            settings.model, len(vocabulary), vocabulary.answer_symbols, vocabulary.span
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        _complete(request, 1000, initial.settings if initial else None)

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Questions, Questions]:
        settings = AnsweringSettings.parse(request)
        examples = read_questions(train, settings.data.encoding)
        if valid is None:
            return hold_out(examples, examples.story_numbers, settings.seed, "story", "questions")
        return examples, read_questions(valid, settings.data.encoding)

    @classmethod
    def create(
        cls, request: SettingsTree, train: Questions, device: torch.device, initial: Self | None
    ) -> Self:
        settings = _complete(request, len(train), initial.settings if initial else None)
        task = cls(settings, Vocabulary.learn(train, initial.vocabulary if initial else None))
        if initial is not None:
            inherit_rows(task.network, initial.network)
        elif settings.model.vectors:
            tables = task.network.words.weight.unflatten(1, (-1, settings.model.width))
            words = dict(enumerate(task.vocabulary.words, CONTROL_SYMBOLS))
            start_from_vectors(tables.detach(), words, settings.model.vectors)
        task.network.linear_left.fill_(
            round(settings.model.linear_start * _planned_questions(settings.training, len(train)))
        )
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        return cls(AnsweringSettings.parse(settings), read(VOCABULARY, Vocabulary.from_json))

    def files(self) -> dict[str, bytes]:
        return {VOCABULARY: self.vocabulary.to_json()}

    def objective(self, train: Questions, valid: Questions) -> AnsweringObjective:
        model, training = self.settings.model, self.settings.training
        warn_of_long_stories(train, model.memory)
        counts = (f"{count:,}" for count in (len(train), len(valid), len(self.vocabulary.answers)))
        logger.info("Data:     %s questions to train on, %s to validate; %s answers", *counts)
        logger.info(
            "Model:    memory network, %d hops, %s tying, width %d", model.hops, model.tying, model.width
        )
        logger.info("%s", describe_training(training, self.network, 0, "questions"))
        return AnsweringObjective(self.network, training, self.vocabulary, train, valid)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> AnsweringPredictor:
        return AnsweringPredictor([(task.network, task.vocabulary) for task in tasks], weights)
