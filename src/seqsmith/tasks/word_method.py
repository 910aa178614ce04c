"""Building, sizing and fine-tuning a word encoder with a head, as taggers and classifiers do."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import nn

from seqsmith.architectures.assembly import build_encoder, expand_one_side, fitting_heads
from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.vectors import read_vectors
from seqsmith.data.windows import Spans
from seqsmith.networks import backbone_files
from seqsmith.networks.pretrained_reader import PretrainedReader, reading_to_train
from seqsmith.networks.pretrained_text import TextEncoder
from seqsmith.networks.word_encoder import PretrainedFeatures, WordEncoder
from seqsmith.storage.folder import ModelFolder
from seqsmith.tasks.method import Run
from seqsmith.tasks.neural import NeuralMethod
from seqsmith.tasks.predictor import Predictor as AnyPredictor
from seqsmith.tasks.word_pretrained import OPEN_ENDED_SECONDS, describe_reader, reader_settings, start_reader
from seqsmith.tasks.word_teacher import Assignment, Lessons, WordTeacher
from seqsmith.tasks.words import Labels, WordPredictor, WordTaskSettings
from seqsmith.text.lexicon import EncodedWords, Lexicon, Sentence
from seqsmith.text.tokenizer import ReadFile
from seqsmith.training.budget import nominal_flops
from seqsmith.training.fine_tuning import inherit_rows, keep_structure
from seqsmith.training.sizing import describe_stack, describe_training, size_stack, stack_width

_RETRAINABLE = ("dropout", "word_dropout", "class_weights", "ngram_cost", "tuning_rate")
_PRETRAINED_ONLY = ("frozen_layers", "tuned_layers", "tuning_rate", "int8_features")
_WIDTHS = (64, 96, 128, 192, 256, 384)
_FLOPS_PER_SQUARED_WIDTH = 270  # for a token
_FEWEST_EPOCHS = 8
_FEWEST_STEPS = 300
_MOST_NETWORKS = 5
_MOST_TUNING_EPOCHS = 8
_STANDARDISED_WORDS = 2048  # the sample by which a pretrained encoder's vectors are standardised
_TEACHING_SHARE = 0.5  # of the time


@dataclass(frozen=True)
class _Fitting:
    """What `create` must know of the run, to fit a pretrained encoder or a teacher's part into its time."""

    run: Run
    valid: Dataset
    encoder_folder: Path | None
    teacher: WordTeacher | None


class WordMethod(NeuralMethod):
    """A subclass supplies the labels, the head and the objective."""

    Settings: ClassVar[type[WordTaskSettings]]
    Predictor: ClassVar[type[WordPredictor]]
    useful_epochs: ClassVar[int]  # more only overfit
    _fitting: _Fitting  # set by `fit`

    @abstractmethod
    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        """The tokens of each example. `labels` may say how they are found."""

    @abstractmethod
    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        """The labels, starting with those of the `--init` model, and the default settings that suit them."""

    @abstractmethod
    def build(self, predictor: Any) -> nn.Module:
        """A network with new weights."""

    def lessons(self, teacher: Any, train: Dataset, labels: Labels) -> Lessons:
        """For a method that `takes_teacher`. `labels` are those of the training data."""
        raise NotImplementedError

    def initialise(self, predictor: Any, train: Dataset, sentences: Sequence[Sentence], initial: Any) -> None:
        """Give the predictor its network, with the weights of `initial` where it has them."""
        predictor.network = self.build(predictor)
        if initial is not None:
            inherit_rows(predictor.network, initial.network, anew=("crf.",))

    def check(self, request: SettingsTree, initial: WordPredictor | None) -> None:
        self._complete(request, {}, 10_000, torch.device("cpu"), initial)
        if "pretrained" not in request and not (initial and initial.lexicon.pretrained):
            for key in request.get("model", {}).keys() & set(_PRETRAINED_ONLY):
                raise InputError(f"model.{key} applies only to a pretrained encoder. Give --pretrained too.")

    def teacher(self, models: Sequence[tuple[Any, ModelFolder | None]], combined: Any) -> WordTeacher:
        return WordTeacher(self.task, models, combined)

    def fit(self, train: Dataset, valid: Dataset, request: SettingsTree, run: Run) -> AnyPredictor:
        folder, teacher, began = None, cast("WordTeacher | None", run.teacher), time.monotonic()
        if "pretrained" in request and run.group.is_main and not (run.resuming or run.initial):
            folder = backbone_files.find_folder(request["pretrained"], backbone_files.TEXT)
            run = replace(run, started=run.started + time.monotonic() - began)  # a download takes no --time
        if teacher is not None:
            teacher.assignment = self._assignment(teacher, train, valid, self.Settings.parse(request), run)
        self._fitting = _Fitting(run, valid, folder, teacher)
        with reading_to_train(run.device):
            return super().fit(train, valid, request, run)

    def _assignment(
        self, teacher: WordTeacher, train: Dataset, valid: Dataset, settings: WordTaskSettings, run: Run
    ) -> Assignment:
        """A resumed run takes as many inputs as it did before."""
        with held_notices():  # `create` gives them
            lessons = self.lessons(teacher.combined, train, self.learn_labels(train, None)[0])
        most, seconds = settings.most_unlabelled, settings.training.time
        if run.resuming and run.folder is not None:
            most = run.folder.settings().get("most_unlabelled")
        deadline = run.started + _TEACHING_SHARE * seconds if seconds and not most else None
        path, encoding = settings.unlabelled, settings.data.encoding
        return Assignment(path, encoding, lessons, valid, most, deadline, run.device)

    def _start_reader(
        self, request: SettingsTree, sentences: Sequence[Sentence], labels: Labels
    ) -> tuple[SettingsTree, PretrainedReader | None, float]:
        """The request with the choice of how to use its encoder, any reader, and the seconds that needs."""
        settings, run, folder = self.Settings.parse(request), self._fitting.run, self._fitting.encoder_folder
        if folder is None:
            return request, None, 0.0
        deadline = settings.training.time and run.started + settings.training.time
        valid = self.sentences(self._fitting.valid, labels)
        reader, seconds = start_reader(settings, folder, sentences, valid, run.device, deadline)
        if reader is None:
            model = {key: one for key, one in request.get("model", {}).items() if key not in _PRETRAINED_ONLY}
            return merge(request | {"pretrained": None, "model": model}), None, 0.0
        rate = {"model.tuning_rate": settings.model.tuning_rate}
        return merge(request, {"model": reader_settings(reader)}, rate), reader, seconds

    def prepare(self, predictor: WordPredictor) -> None:
        super().prepare(predictor)
        if predictor.lexicon.pretrained:
            predictor.lexicon.pretrained.encoder.network.to(next(predictor.network.parameters()).device)

    def create(
        self, request: SettingsTree, train: Dataset, device: torch.device, initial: WordPredictor | None
    ) -> WordPredictor:
        labels, defaults = self.learn_labels(train, initial.labels if initial else None)
        sentences = self.sentences(train, labels)
        request, reader, spent = self._start_reader(request, sentences, labels)
        if teacher := self._fitting.teacher:
            request = merge({"most_unlabelled": teacher.labelled}, request)
        spent += time.monotonic() - self._fitting.run.started if reader or teacher else 0
        settings = self._complete(request, defaults, sum(map(len, sentences)), device, initial, spent)
        lexicon = initial.lexicon if initial else Lexicon(settings.model.features, pretrained=reader)
        words, vectors = list[str](), None
        if settings.model.vectors and initial is None:
            wanted = {form for sentence in sentences for word in sentence for form in (word, word.lower())}
            words, vectors = read_vectors(
                settings.model.vectors, wanted, settings.model.most_vectors, settings.data.encoding
            )
        elif teacher and initial is None and reader is None:
            words, vectors = teacher.word_vectors(sentences, settings.model.most_vectors) or ([], None)
        if vectors is not None:
            lexicon = replace(lexicon, vector_words=words, vector_width=vectors.shape[1])
        predictor = self.Predictor(settings, lexicon.grown(sentences), labels)
        encoded = predictor.lexicon.encode(sentences)
        sample = _sample(encoded).reading if reader else None
        self.initialise(predictor, train, sentences, initial)
        for part in predictor.network.modules():
            if isinstance(part, WordEncoder):
                part.set_word_dropout(encoded, settings.model.word_dropout)
                if vectors is not None:
                    part.set_vectors(vectors)
                if part.pretrained is not None and sample is not None:
                    part.pretrained.standardise(sample)
        if vectors is not None:
            found = encoded.vector_rows > 0
            shares = (100 * np.mean(found[encoded.words.ids]), 100 * np.mean(found))
            logger.info("Vectors:  found for %.1f%% of the training tokens, and %.1f%% of the words", *shares)
        return predictor

    def restore(self, settings: SettingsTree, read: ReadFile) -> WordPredictor:
        predictor = self.Predictor.from_files(settings, read)
        if predictor.settings.pretrained is not None:
            model = predictor.settings.model
            depths = (model.frozen_layers or 0, model.tuned_layers or 0)
            reader = PretrainedReader(
                TextEncoder.from_files(read, *depths), *depths, bool(model.int8_features)
            )
            predictor.lexicon = replace(predictor.lexicon, pretrained=reader)
        predictor.network = self.build(predictor)
        return predictor

    def _complete(
        self,
        request: SettingsTree,
        defaults: SettingsTree,
        tokens: int,
        device: torch.device,
        initial: WordPredictor | None,
        spent: float = 0.0,
    ) -> WordTaskSettings:
        expanded = expand_one_side(request, self.Settings.parse(request).arch, "encoder")
        if initial is not None:
            structure = initial.settings.model_dump(
                mode="json", include={"arch", "pretrained", "model", "encoder"}
            )
            expanded = keep_structure(structure, request, expanded, _RETRAINABLE)
            defaults = merge(defaults, {"model.tuning_rate": initial.settings.model.tuning_rate})
        expanded = merge(defaults, expanded)
        given = self.Settings.parse(expanded)
        return self.Settings.parse(
            chosen_settings(expanded, given, tokens, self.useful_epochs, device, initial is not None, spent)
        )


def _sample(words: EncodedWords) -> EncodedWords:
    """Evenly spaced sentences with a few thousand words in all, or the start of a longer one."""
    some = np.arange(0, len(words.lengths), math.ceil(words.lengths.sum() / _STANDARDISED_WORDS))
    starts = np.cumsum(words.lengths) - words.lengths
    return words.runs(Spans(starts[some], np.minimum(words.lengths[some], _STANDARDISED_WORDS)))


def word_encoder(predictor: WordPredictor) -> WordEncoder:
    settings, reader, pretrained = predictor.settings, predictor.lexicon.pretrained, None
    encoder = build_encoder(settings.encoder)
    if reader is not None:
        share = (settings.model.tuning_rate or 0.0) / settings.training.learning_rate
        pretrained = PretrainedFeatures(reader, encoder.input_width, settings.model.dropout, share)
    return WordEncoder(predictor.lexicon, encoder, settings.model.characters, pretrained)


def describe(predictor: WordPredictor, data: str, head: str) -> None:
    """Tell the user what was chosen."""
    settings, encoder = predictor.settings, predictor.settings.encoder
    parameters = sum(weight.numel() for weight in predictor.network.parameters())
    size = f"width {encoder['width']}, {parameters:,} parameters"
    logger.info("Data:     %s", data)
    if predictor.lexicon.pretrained:
        logger.info("%s", describe_reader(predictor.lexicon.pretrained))
    logger.info("Model:    %s encoder, %s, %s", describe_stack(encoder), head, size)
    logger.info("%s", describe_training(settings.training, predictor.network, encoder["dropout"]))


def chosen_settings(
    request: SettingsTree,
    given: WordTaskSettings,
    tokens: int,
    useful_epochs: int,
    device: torch.device,
    tuning: bool,
    spent: float = 0.0,
) -> SettingsTree:
    """The request, with sizes and a training recipe for that many tokens wherever it leaves them open.

    Of a time budget, `spent` seconds are not left for training.
    """
    training, tunes_layers = given.training, bool(given.model.tuned_layers)
    flops = nominal_flops(device) * (max(1, training.time - spent) if training.time else OPEN_ENDED_SECONDS)
    if tunes_layers:
        useful_epochs = min(useful_epochs, _MOST_TUNING_EPOCHS)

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
        "patience": None if training.has_budget or tunes_layers else 5,
        "epochs": useful_epochs if (training.time or tunes_layers) and not training.steps else None,
    }
    model: SettingsTree = {"width": width, "dropout": dropout}
    # Time that one network cannot use goes to more of them. Each would store the pretrained weights again.
    if "networks" in type(given.model).model_fields and not (
        training.epochs or training.steps or given.model.vectors or tunes_layers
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
