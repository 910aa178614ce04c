"""The base of the tasks that put a head on a word encoder."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from seqsmith.architectures.assembly import expand_one_side, parse_stack
from seqsmith.architectures.registry import ENCODERS
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.formats.vectors import read_vectors
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.tasks.base import Task
from seqsmith.tasks.words.settings import LABELS, LEXICON, WordTaskSettings
from seqsmith.tasks.words.sizing import chosen_settings
from seqsmith.text.lexicon import Lexicon, Sentence
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.sizing import describe_stack, describe_training

_RETRAINABLE = ("dropout", "word_dropout", "class_weights", "ngram_cost")


class WordTask(Task):
    """`labels` is what the task stores about its outputs, as JSON: under "names", the list of them."""

    Settings: ClassVar[type[WordTaskSettings]]
    useful_epochs: ClassVar[int]  # more only memorise
    settings: WordTaskSettings

    def __init__(self, settings: WordTaskSettings, lexicon: Lexicon, labels: dict[str, Any]) -> None:
        self.settings, self.lexicon, self.labels = settings, lexicon, labels

    @staticmethod
    @abstractmethod
    def sentences(examples: Any) -> Sequence[Sentence]: ...

    @classmethod
    @abstractmethod
    def learn_labels(cls, train: Any, known: dict[str, Any] | None) -> tuple[dict[str, Any], SettingsTree]:
        """The labels, which go on from those `known`, and the settings that they call for."""

    @abstractmethod
    def build(self) -> nn.Module:
        """The network, from one or more of `word_encoder`."""

    def learn_more(self, sentences: Sequence[Sentence], initial: Self | None) -> None:
        """Learn whatever else `build` needs; `read_more` restores it."""

    def fit_more(self, train: Any, sentences: Sequence[Sentence]) -> None:
        """Set whatever weights of the new network are not found by gradient descent."""

    def read_more(self, read: ReadFile) -> None:
        pass

    def word_encoder(self) -> WordEncoder:
        encoder = ENCODERS[self.settings.encoder["name"]](parse_stack("encoder", self.settings.encoder))
        return WordEncoder(self.lexicon, encoder, self.settings.model.characters)

    @classmethod
    def _complete(
        cls,
        request: SettingsTree,
        implied: SettingsTree,
        tokens: int,
        device: torch.device,
        initial: Self | None,
    ) -> WordTaskSettings:
        expanded = expand_one_side(request, cls.Settings.parse(request).arch, "encoder")
        if initial is not None:
            structure = initial.settings.model_dump(mode="json", include={"arch", "model", "encoder"})
            expanded = keep_structure(structure, request, expanded, _RETRAINABLE)
        expanded = merge(implied, expanded)
        given = cls.Settings.parse(expanded)
        return cls.Settings.parse(
            chosen_settings(expanded, given, tokens, cls.useful_epochs, device, initial is not None)
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        cls._complete(request, {}, 10_000, torch.device("cpu"), initial)

    @classmethod
    def create(cls, request: SettingsTree, train: Any, device: torch.device, initial: Self | None) -> Self:
        sentences = cls.sentences(train)
        labels, implied = cls.learn_labels(train, initial.labels if initial else None)
        settings = cls._complete(request, implied, sum(map(len, sentences)), device, initial)
        lexicon, vectors = initial.lexicon if initial else Lexicon(settings.model.features), None
        if settings.model.vectors and initial is None:
            wanted = {form for sentence in sentences for word in sentence for form in (word, word.lower())}
            words, vectors = read_vectors(settings.model.vectors, wanted, settings.model.most_vectors)
            lexicon = replace(lexicon, vector_words=words, vector_width=vectors.shape[1])
        task = cls(settings, lexicon.grown(sentences), labels)
        task.learn_more(sentences, initial)
        task.network, encoded = task.build(), task.lexicon.encode(sentences)
        if initial is not None:
            inherit_rows(task.network, initial.network, anew=("crf.",))
        for part in task.network.modules():
            if isinstance(part, WordEncoder):
                part.set_word_dropout(encoded, settings.model.word_dropout)
                if vectors is not None:
                    part.set_vectors(vectors)
        if vectors is not None:
            found = encoded.vector_rows > 0
            shares = (100 * np.mean(found[encoded.words.ids]), 100 * np.mean(found))
            logger.info("Vectors:  found for %.1f%% of the training tokens, and %.1f%% of the words", *shares)
        task.fit_more(train, sentences)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        task = cls(cls.Settings.parse(settings), read(LEXICON, Lexicon.from_json), read(LABELS, json.loads))
        task.read_more(read)
        task.network = task.build()
        return task

    def files(self) -> dict[str, bytes]:
        labels = json.dumps(self.labels, ensure_ascii=False, indent=0).encode()
        return {LEXICON: self.lexicon.to_json(), LABELS: labels}

    def describe(self, data: str, head: str) -> None:
        """Tell the user what was chosen."""
        encoder = self.settings.encoder
        parameters = sum(weight.numel() for weight in self.network.parameters())
        size = f"width {encoder['width']}, {parameters:,} parameters"
        logger.info("Data:     %s", data)
        logger.info("Model:    %s encoder, %s, %s", describe_stack(encoder), head, size)
        logger.info("%s", describe_training(self.settings.training, self.network, encoder["dropout"]))
