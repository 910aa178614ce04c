"""Building, sizing and fine-tuning a word encoder with a head, as taggers and classifiers do."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from seqsmith.architectures.assembly import build_encoder, expand_one_side, fitting_heads
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.vectors import read_vectors
from seqsmith.networks.word_encoder import WordEncoder
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.tasks.words import Labels, WordPredictor, WordTaskSettings
from seqsmith.text.lexicon import Lexicon, Sentence
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.budget import nominal_flops
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.sizing import describe_stack, describe_training, size_stack, stack_width

_RETRAINABLE = ("dropout", "word_dropout", "class_weights", "ngram_cost")
_WIDTHS = (64, 96, 128, 192, 256, 384)
_FLOPS_PER_SQUARED_WIDTH = 270  # for a token
_FEWEST_EPOCHS, _OPEN_ENDED_SECONDS = 8, 1800
_FEWEST_STEPS = 300
_MOST_NETWORKS = 5


class WordMethod(NeuralMethod):
    """A subclass supplies the labels, the head and the objective."""

    Settings: ClassVar[type[WordTaskSettings]]
    Predictor: ClassVar[type[WordPredictor]]
    useful_epochs: ClassVar[int]  # more only overfit

    @abstractmethod
    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        """The tokens of each example. `labels` may say how they are found."""

    @abstractmethod
    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        """The labels, starting with those of the `--init` model, and the default settings that suit them."""

    @abstractmethod
    def build(self, predictor: Any) -> nn.Module:
        """A network with new weights."""

    def initialise(self, predictor: Any, train: Dataset, sentences: Sequence[Sentence], initial: Any) -> None:
        """Give the predictor its network, with the weights of `initial` where it has them."""
        predictor.network = self.build(predictor)
        if initial is not None:
            inherit_rows(predictor.network, initial.network, anew=("crf.",))

    def check(self, request: SettingsTree, initial: WordPredictor | None) -> None:
        self._complete(request, {}, 10_000, torch.device("cpu"), initial)

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: WordPredictor | None
    ) -> WordPredictor:
        labels, defaults = self.learn_labels(train, initial.labels if initial else None)
        sentences = self.sentences(train, labels)
        settings = self._complete(request, defaults, sum(map(len, sentences)), device, initial)
        lexicon, vectors = initial.lexicon if initial else Lexicon(settings.model.features), None
        if settings.model.vectors and initial is None:
            wanted = {form for sentence in sentences for word in sentence for form in (word, word.lower())}
            words, vectors = read_vectors(
                settings.model.vectors, wanted, settings.model.most_vectors, settings.data.encoding
            )
            lexicon = replace(lexicon, vector_words=words, vector_width=vectors.shape[1])
        predictor = self.Predictor(settings, lexicon.grown(sentences), labels)
        self.initialise(predictor, train, sentences, initial)
        encoded = predictor.lexicon.encode(sentences)
        for part in predictor.network.modules():
            if isinstance(part, WordEncoder):
                part.set_word_dropout(encoded, settings.model.word_dropout)
                if vectors is not None:
                    part.set_vectors(vectors)
        if vectors is not None:
            found = encoded.vector_rows > 0
            shares = (100 * np.mean(found[encoded.words.ids]), 100 * np.mean(found))
            logger.info("Vectors:  found for %.1f%% of the training tokens, and %.1f%% of the words", *shares)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> WordPredictor:
        predictor = self.Predictor.from_files(settings, read)
        predictor.network = self.build(predictor)
        return predictor

    def _complete(
        self,
        request: SettingsTree,
        defaults: SettingsTree,
        tokens: int,
        device: torch.device,
        initial: WordPredictor | None,
    ) -> WordTaskSettings:
        expanded = expand_one_side(request, self.Settings.parse(request).arch, "encoder")
        if initial is not None:
            structure = initial.settings.model_dump(mode="json", include={"arch", "model", "encoder"})
            expanded = keep_structure(structure, request, expanded, _RETRAINABLE)
        expanded = merge(defaults, expanded)
        given = self.Settings.parse(expanded)
        return self.Settings.parse(
            chosen_settings(expanded, given, tokens, self.useful_epochs, device, initial is not None)
        )


def word_encoder(predictor: WordPredictor) -> WordEncoder:
    settings = predictor.settings
    return WordEncoder(predictor.lexicon, build_encoder(settings.encoder), settings.model.characters)


def describe(predictor: WordPredictor, data: str, head: str) -> None:
    """Tell the user what was chosen."""
    settings, encoder = predictor.settings, predictor.settings.encoder
    parameters = sum(weight.numel() for weight in predictor.network.parameters())
    size = f"width {encoder['width']}, {parameters:,} parameters"
    logger.info("Data:     %s", data)
    logger.info("Model:    %s encoder, %s, %s", describe_stack(encoder), head, size)
    logger.info("%s", describe_training(settings.training, predictor.network, encoder["dropout"]))


def chosen_settings(
    request: SettingsTree,
    given: WordTaskSettings,
    tokens: int,
    useful_epochs: int,
    device: torch.device,
    tuning: bool,
) -> SettingsTree:
    """The request, with sizes and a training recipe for that many tokens wherever it leaves them open."""
    training = given.training
    flops = nominal_flops(device) * (training.time or _OPEN_ENDED_SECONDS)

    def affordable_epochs(width: int) -> float:
        return flops / (_FLOPS_PER_SQUARED_WIDTH * width**2 * tokens)

    fitting = [
        one
        for one in _WIDTHS
        if affordable_epochs(one) >= _FEWEST_EPOCHS and one**2 <= max(tokens / 16, 128**2)
    ]
    width = request.get("model", {}).get("width", max(fitting, default=_WIDTHS[0]))
    batch = int(min(4000 if device.type == "cpu" else 8000, max(100, round(3 * math.sqrt(tokens), -2))))
    batch = request.get("training", {}).get("batch_tokens", batch)
    useful_epochs = max(useful_epochs, math.ceil(_FEWEST_STEPS / max(1, tokens / batch)))
    limits = [
        training.epochs or (math.inf if training.steps else useful_epochs),
        (training.steps or math.inf) * batch / tokens,
        affordable_epochs(width) if training.time else math.inf,
    ]
    dropout = round(min(0.4, max(0.0, 0.14 * math.log(min(limits)))), 2)
    recipe = {
        "batch_tokens": batch,
        "learning_rate": float(f"{0.005 * (128 / width) ** 0.5 * (0.3 if tuning else 1):.2g}"),
        "weight_decay": 0.0 if tuning else 0.1,
        "label_smoothing": 0.0,
        "sort_pool": 4,
        "patience": None if training.has_budget else 5,
        "epochs": useful_epochs if training.time and not training.steps else None,
    }
    model: SettingsTree = {"width": width, "dropout": dropout}
    # Time that one network cannot use goes to more of them. Each would store the pretrained vectors again.
    if "networks" in type(given.model).model_fields and not (
        training.epochs or training.steps or given.model.vectors
    ):
        model["networks"] = max(1, min(_MOST_NETWORKS, int(affordable_epochs(width) / useful_epochs)))
    tree = merge({"model": model, "training": recipe}, request)

    width = stack_width("encoder", tree["encoder"], width)
    encoder = size_stack(
        "encoder",
        tree["encoder"],
        width,
        layers=2 if width < 256 else 4,
        dropout=tree["model"]["dropout"],
        heads=fitting_heads(width, 32),
        feed_forward=2 * width,
        unfold_ratio=1,
    )
    return tree | {"encoder": encoder}
