"""The `tag` task."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch

from seqsmith.blocks.crf import CRF
from seqsmith.core.settings import SettingsTree
from seqsmith.data.dataset import hold_out
from seqsmith.data.spans import detect_scheme
from seqsmith.data.tagged import Tagged
from seqsmith.networks.labellers import Tagger
from seqsmith.tasks.tagging.objective import TaggingObjective
from seqsmith.tasks.tagging.predictor import TagPredictor
from seqsmith.tasks.tagging.settings import TagSettings
from seqsmith.tasks.tagging.tagset import TagSet, learn_tags
from seqsmith.tasks.words.task import WordTask
from seqsmith.text.lexicon import Lexicon, Sentence


class Tag(WordTask):
    Settings = TagSettings
    useful_epochs = 40
    Predictor: ClassVar[type[TagPredictor]] = TagPredictor
    settings: TagSettings
    network: Tagger

    def __init__(self, settings: TagSettings, lexicon: Lexicon, labels: dict[str, Any]) -> None:
        super().__init__(settings, lexicon, labels)
        self.tags = TagSet(labels)

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Tagged, Tagged]:
        settings = TagSettings.parse(request)
        examples = cls.Predictor.read_examples(train, settings.data)
        if valid is None:
            return hold_out(
                examples, list(map(tuple, examples.words)), settings.seed, "sentence", "sentences"
            )
        return examples, cls.Predictor.read_examples(valid, settings.data)

    @staticmethod
    def sentences(examples: Tagged) -> Sequence[Sentence]:
        return examples.words

    @classmethod
    def learn_labels(cls, train: Tagged, known: dict[str, Any] | None) -> tuple[dict[str, Any], SettingsTree]:
        labels = learn_tags(train, known, detect_scheme(train.tags))
        if not labels["scheme"]:
            return labels, {"model.head": "softmax"}
        # Spans are mostly made of rare words, which are easier to memorise than to recognise.
        return labels, {
            "model.head": "crf",
            "model.word_dropout": 4,
            "training.weight_decay": None if known else 0.5,
        }

    def build(self) -> Tagger:
        allowed = torch.tensor(self.tags.allowed())
        return Tagger(
            self.word_encoder(), CRF(len(self.tags.names), allowed, learned=self.settings.model.head == "crf")
        )

    def objective(self, train: Tagged, valid: Tagged) -> TaggingObjective:
        scheme = f"spans in {self.tags.scheme.upper()}" if self.tags.scheme else "plain tags"
        data = f"{len(train):,} sentences to train on, {len(valid):,} to validate; {scheme}"
        self.describe(data, f"{self.settings.model.head} over {len(self.tags.names):,} tags")
        return TaggingObjective(self.network, self.settings.training, self.lexicon, self.tags, train, valid)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> TagPredictor:
        return cls.Predictor(tasks, weights)
