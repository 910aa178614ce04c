"""The `lm` task on text, with a network."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.core.symbols import UNKNOWN
from seqsmith.data.formats.frames import holds_frames
from seqsmith.data.lines import Lines
from seqsmith.data.stored_lines import read_training_lines
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.language_model import LanguageModel
from seqsmith.tasks.base import BaseTask, Task
from seqsmith.tasks.lm import assembly, sizing, text
from seqsmith.tasks.lm.frames import FrameModelling
from seqsmith.tasks.lm.members import NeuralText
from seqsmith.tasks.lm.objective import LanguageObjective
from seqsmith.tasks.lm.predictor import TextPredictor
from seqsmith.tasks.lm.settings import TextModellingSettings
from seqsmith.text.token_cache import encode_corpus
from seqsmith.text.tokenizer import ReadFile, Tokenizer
from seqsmith.training.budget import cores_on_machine
from seqsmith.training.fine_tuning import inherit_rows, start_from_vectors
from seqsmith.training.sizing import CHARACTERS_PER_SUBWORD, describe_decoder, describe_training


class TextModelling(NeuralText, Task):
    Settings = TextModellingSettings
    settings: TextModellingSettings
    network: LanguageModel

    def __init__(self, settings: TextModellingSettings, tokenizer: Tokenizer) -> None:
        model, decoder = settings.model, assembly.build_decoder(settings.decoder)
        if model.tiers and model.tiers[-1] >= len(tokenizer):
            raise InputError(f"model.tiers must stay below the vocabulary's {len(tokenizer):,} symbols.")
        self.settings, self.tokenizer, self.stream = settings, tokenizer, settings.mode == "stream"
        self._vocabulary = AdaptiveSoftmax(
            len(tokenizer), decoder.width, model.tiers, model.tie_output, model.word_dropout
        )
        self.network = LanguageModel(self._vocabulary, decoder, model.window)

    @classmethod
    def variant(cls, settings: SettingsTree, data: Any) -> type[BaseTask]:
        return FrameModelling if "channels" in settings or holds_frames(data) else cls

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        sizing.check(cls.Settings, assembly.expand(request, initial.settings if initial else None))
        if initial is None:
            text.check_text_settings(request.get("text", {}))

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Lines, Lines]:
        given = TextModellingSettings.parse(request)
        train = read_training_lines(train, given.data.encoding)
        return text.read_training_text(train, valid, given.data.encoding, given.seed, given.mode == "stream")

    @classmethod
    def create(cls, request: SettingsTree, train: Lines, device: torch.device, initial: Self | None) -> Self:
        request = assembly.expand(request, initial.settings if initial else None)
        given = TextModellingSettings.parse(request)
        if initial is None:
            guess = sizing.Amount(math.ceil(sum(map(len, train.texts)) / CHARACTERS_PER_SUBWORD), 4000, 50)
            readable = CHARACTERS_PER_SUBWORD * sizing.expected_tokens(guess, given, device)
            tokenizer = text.learn_tokenizer(request.get("text", {}), train.texts, readable)
        else:  # a model that shares another's tokens must keep exactly those
            tokenizer = initial.tokenizer if given.text.like else initial.tokenizer.grown(train.texts)
        encoded = encode_corpus(tokenizer, train.texts, cores_on_machine())
        amount = sizing.Amount.of(encoded.lengths, len(tokenizer), given.mode == "stream")
        request = merge(request, {"text": tokenizer.settings.model_dump()})
        task = cls(
            sizing.complete(TextModellingSettings, request, amount, device, tuning=initial is not None),
            tokenizer,
        )
        known = len(initial.tokenizer) if initial else 0
        task._vocabulary.set_frequencies(encoded.counts(len(tokenizer)), known)
        if initial is not None:
            inherit_rows(task.network, initial.network)
        elif given.model.vectors:
            start_from_vectors(
                task._vocabulary.embedding.weight, tokenizer.possible_words(), given.model.vectors
            )
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = TextModellingSettings.parse(settings)
        return cls(parsed, Tokenizer.from_files("text", read, parsed.text))

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files("text")

    def objective(self, train: Lines, valid: Lines) -> LanguageObjective:
        settings = self.settings
        encoded = [encode_corpus(self.tokenizer, part.texts, cores_on_machine()) for part in (train, valid)]
        training, checked = (self._corpus(lines, self.stream) for lines in encoded)
        unknown = encoded[0].counts(len(self.tokenizer))[UNKNOWN] / len(training)
        logger.info(
            "Data:     %s tokens to train on and %s to validate on, in %s mode",
            f"{len(training):,}",
            f"{len(checked):,}",
            settings.mode,
        )
        logger.info("%s", text.describe_tokens(self.tokenizer, float(unknown)))
        logger.info(
            "%s, windows of %s",
            describe_decoder(settings.decoder, self.network),
            f"{settings.model.window:,}",
        )
        logger.info("%s", describe_training(settings.training, self.network, settings.decoder["dropout"]))
        return LanguageObjective(self.network, settings.training, training, checked, self.stream, "tokens")

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> TextPredictor:
        return TextPredictor(tasks, weights)
