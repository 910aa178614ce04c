"""The `classify` task."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices
from seqsmith.data.dataset import hold_out
from seqsmith.data.labelled import read_labelled
from seqsmith.data.pairs import Pairs
from seqsmith.networks.labellers import Classifier, PooledLabeller
from seqsmith.tasks.classify.examples import SEVERAL_LABELS, usable
from seqsmith.tasks.classify.objective import ClassifyObjective
from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.classify.scoring import NGRAMS, ClassWeights, LabelSet
from seqsmith.tasks.classify.settings import ClassifySettings
from seqsmith.tasks.words.task import WordTask
from seqsmith.text.lexicon import Lexicon, Sentence
from seqsmith.text.ngrams import NGrams, split_words
from seqsmith.text.tokenizer import ReadFile

_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS = 500_000, 2**23
_MOST_NGRAM_WORDS = 1_000_000  # that the linear model is fitted to


class Classify(WordTask):
    Settings = ClassifySettings
    useful_epochs = 6
    settings: ClassifySettings
    network: Classifier

    def __init__(self, settings: ClassifySettings, lexicon: Lexicon, labels: dict[str, Any]) -> None:
        super().__init__(settings, lexicon, labels)
        self.label_set = LabelSet(labels)
        self.ngrams: NGrams | None = None

    usable = staticmethod(usable)

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Pairs, Pairs]:
        settings = ClassifySettings.parse(request)
        examples = read_labelled(train, settings.data)
        multiple = settings.multiple_labels
        if multiple is None:
            multiple = any(len(labels) > 1 for labels in examples.targets)
        examples = cls.usable(examples, multiple)
        if valid is not None:
            return examples, cls.usable(read_labelled(valid, settings.data), multiple)
        kept, held = hold_out(examples, examples.sources, settings.seed, "text", "examples")
        return _with_every_label(kept, held)

    @staticmethod
    def sentences(examples: Pairs) -> Sequence[Sentence]:
        return [split_words(text) for text in examples.sources]

    @classmethod
    def learn_labels(cls, train: Pairs, known: dict[str, Any] | None) -> tuple[dict[str, Any], SettingsTree]:
        found = sorted({label for labels in train.targets for label in labels})
        names = list(dict.fromkeys((known["names"] if known else []) + found))
        multiple = train.format == SEVERAL_LABELS
        if known and known["multiple"] and not multiple:
            raise InputError(
                "the --init model gives several labels to a text. Set multiple_labels=true.", train.origin
            )
        if len(names) < (1 if multiple else 2):
            raise InputError(f"too few labels to choose from: {names}. Check the label column.", train.origin)
        if len(found) > max(100, len(train) / 2) and not multiple:
            cause = f"there are {len(found):,} labels for {len(train):,} texts, too many to learn."
            raise InputError(f"{cause} Check the label column.", train.origin)
        return {"names": names, "multiple": multiple}, {"model.word_dropout": 2}

    @staticmethod
    def ngram_sample(sentences: Sequence[Sentence]) -> Indices:
        """The texts that the linear model learns from, the same ones every time."""
        order = np.random.default_rng(0).permutation(len(sentences))
        words = np.cumsum([len(sentences[index]) for index in order])
        return np.sort(order[: max(1, np.searchsorted(words, _MOST_NGRAM_WORDS))])

    def learn_more(self, sentences: Sequence[Sentence], initial: Self | None) -> None:
        if self.settings.model.ngrams:
            rows = self.ngram_sample(sentences)
            if len(rows) < len(sentences):
                logger.info("The n-gram model learns from a sample of %s texts.", f"{len(rows):,}")
            most = min(_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS // len(self.label_set.names))
            self.ngrams = NGrams.learn([sentences[row] for row in rows], most)
            if initial is not None and initial.ngrams is not None:
                self.ngrams = self.ngrams.continuing(initial.ngrams)

    def fit_more(self, train: Pairs, sentences: Sequence[Sentence]) -> None:
        if self.ngrams is not None and self.network.linear is not None:
            rows, belongs = self.ngram_sample(sentences), self.label_set.encode(train.targets)
            costs = self.settings.model.ngram_cost * self.class_weights(belongs)(belongs[rows])
            features = self.ngrams.encode([sentences[row] for row in rows])
            self.network.linear.fit(features, belongs[rows], costs)

    def class_weights(self, trained_on: NDArray[np.bool_]) -> ClassWeights:
        return ClassWeights(
            trained_on, self.settings.model.class_weights == "balanced", self.label_set.multiple
        )

    def read_more(self, read: ReadFile) -> None:
        self.ngrams = read(NGRAMS, NGrams.from_json) if self.settings.model.ngrams else None

    def files(self) -> dict[str, bytes]:
        return super().files() | ({} if self.ngrams is None else {NGRAMS: self.ngrams.to_json()})

    def build(self) -> Classifier:
        model, labels = self.settings.model, len(self.label_set.names)
        networks = [
            PooledLabeller(self.word_encoder(), labels, model.pooling, model.dropout)
            for _ in range(model.networks)
        ]
        return Classifier(networks, len(self.ngrams or ()))

    def objective(self, train: Pairs, valid: Pairs) -> ClassifyObjective:
        labels = f"{len(self.label_set.names):,} labels{', several to a text' * self.label_set.multiple}"
        ngrams = f" beside {len(self.ngrams):,} n-grams" if self.ngrams else ""
        data = f"{len(train):,} texts to train on, {len(valid):,} to validate; {labels}"
        model = self.settings.model
        self.describe(
            data, f"{model.pooling} pooling{f', {model.networks} times' * (model.networks > 1)}{ngrams}"
        )
        return ClassifyObjective(self, train, valid)

    @classmethod
    def predictor(cls, tasks: Sequence[Self], weights: Sequence[float]) -> ClassifyPredictor:
        return ClassifyPredictor(tasks, weights)


def _with_every_label(train: Pairs, valid: Pairs) -> tuple[Pairs, Pairs]:
    """Also train on any held-out text whose label would otherwise be lost."""
    known = {label for labels in train.targets for label in labels}
    needed = valid.select(index for index, labels in enumerate(valid.targets) if not known >= set(labels))
    joined = (train.sources + needed.sources, train.targets + needed.targets, train.lines + needed.lines)
    return Pairs(*joined, train.origin, train.unit, train.format), valid
