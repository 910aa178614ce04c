"""Building and training a classifier: networks, a linear model of n-grams, and the blend of the two."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.dataset import Dataset
from seqsmith.data.normalising import written_forms
from seqsmith.data.seen import SEEN, SeenInputs
from seqsmith.kernels.packed import to_device
from seqsmith.metrics.classes import class_measures
from seqsmith.networks.labellers import Classifier, PooledLabeller
from seqsmith.tasks.classify.calibration import EVEN_ODDS
from seqsmith.tasks.classify.lessons import ClassifyLessons
from seqsmith.tasks.classify.losses import ClassWeights, fit_blend, label_losses
from seqsmith.tasks.classify.predictor import PROBE, ClassifyPredictor
from seqsmith.tasks.classify.probing import ProbeExamples, most_probed, usual_blend
from seqsmith.tasks.classify.scoring import both_scores, split_texts, text_windows
from seqsmith.tasks.classify.settings import ClassifySettings
from seqsmith.tasks.method import Run
from seqsmith.tasks.word_method import WordMethod, describe, word_encoder
from seqsmith.tasks.words import Labels
from seqsmith.text.lexicon import Sentence
from seqsmith.text.ngrams import NGrams
from seqsmith.training.objective import Validation

_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS = 500_000, 2**23
_MOST_NGRAM_WORDS = 1_000_000  # that the linear model is fitted to
_FEWEST_IN_CAPITALS = 0.05
_USUAL_BLEND = (0.4, 2.5)  # of the network's scores and the n-grams' margins


class ClassifyMethod(WordMethod):
    Settings, Predictor = ClassifySettings, ClassifyPredictor
    useful_epochs = 6
    takes_teacher = True

    def lessons(self, teacher: ClassifyPredictor, train: Dataset, labels: Labels) -> ClassifyLessons:
        return ClassifyLessons(teacher, train, labels)

    def sentences(self, data: Dataset, labels: Labels) -> Sequence[Sentence]:
        return split_texts(data["text"], labels)

    def learn_labels(self, train: Dataset, known: Labels | None) -> tuple[Labels, SettingsTree]:
        found = sorted({label for labels in train["labels"] for label in labels})
        names = list(dict.fromkeys((known["names"] if known else []) + found))
        multiple = train.info["multiple"]
        if known and known["multiple"] and not multiple:
            raise InputError(
                "the --init model gives several labels to a text. Set multiple_labels=true.", train.origin
            )
        if len(names) < (1 if multiple else 2):
            raise InputError(f"too few labels to choose from: {names}. Check the label column.", train.origin)
        if len(found) > max(100, len(train) / 2) and not multiple:
            cause = f"there are {len(found):,} labels for {len(train):,} texts, too many to learn."
            raise InputError(f"{cause} Check the label column.", train.origin)
        # Capitals throughout are only a way of typing, unless there are enough such texts to learn from.
        reading = {"capitals": sum(map(str.isupper, train["text"])) >= _FEWEST_IN_CAPITALS * len(train)}
        if known is not None:
            reading = {key: known[key] for key in reading if key in known}
        forms = written_forms(chain(*train["labels"]), chain(*train.original("labels")))
        return {"names": names, "multiple": multiple, "forms": forms, **reading}, {"model.word_dropout": 2}

    def build(self, predictor: ClassifyPredictor) -> Classifier:
        model, labels = predictor.settings.model, len(predictor.label_set.names)
        networks = [
            PooledLabeller(word_encoder(predictor), labels, model.pooling, model.dropout)
            for _ in range(model.networks)
        ]
        return Classifier(networks, len(predictor.ngrams or ()), 3 if predictor.lexicon.pretrained else 2)

    def initialise(
        self,
        predictor: ClassifyPredictor,
        train: Dataset,
        sentences: Sequence[Sentence],
        initial: ClassifyPredictor | None,
    ) -> None:
        """Also choose the n-grams and fit the linear models, which gradient descent leaves alone."""
        self._initialise_with_ngrams(predictor, train, sentences, initial)
        if predictor.lexicon.pretrained:
            examples = ProbeExamples(predictor, train)
            predictor.probe = examples.fit()
            predictor.labels["usual_blend"] = usual_blend(predictor, examples, train, sentences)

    def _initialise_with_ngrams(
        self,
        predictor: ClassifyPredictor,
        train: Dataset,
        sentences: Sequence[Sentence],
        initial: ClassifyPredictor | None,
    ) -> None:
        model, labels = predictor.settings.model, predictor.label_set
        if not model.ngrams:
            super().initialise(predictor, train, sentences, initial)
            return
        rows = _ngram_sample(sentences)
        sample = [sentences[row] for row in rows]
        ngrams = NGrams.learn(
            sample, min(_MOST_NGRAMS, _MOST_NGRAM_WEIGHTS // len(labels.names)), predictor.lexicon.version
        )
        predictor.ngrams = (
            ngrams.continuing(initial.ngrams) if initial and initial.ngrams is not None else ngrams
        )
        super().initialise(predictor, train, sentences, initial)
        if predictor.network.linear is not None:
            belongs = labels.encode(train["labels"])
            costs = model.ngram_cost * ClassWeights(predictor, belongs)(belongs[rows])
            predictor.network.linear.fit(predictor.ngrams.encode(sample), belongs[rows], costs)

    def finish(
        self, predictor: ClassifyPredictor, train: Dataset, valid: Dataset, run: Run
    ) -> dict[str, bytes]:
        """Once all is measured on them, a probe also learns the texts that were held out of little data."""
        changed = super().finish(predictor, train, valid, run)
        if (
            predictor.probe
            and valid.info.get("held_out")
            and len(train) + len(valid) <= most_probed(predictor)
        ):
            predictor.probe = ProbeExamples(predictor, Dataset.join([train, valid])).fit(predictor.probe)
            predictor.seen = run.seen | SeenInputs.of(self.task.input_keys(valid))
            changed |= {PROBE: predictor.probe.dump(), SEEN: predictor.seen.dump()}
        return changed

    def objective(self, predictor: ClassifyPredictor, train: Dataset, valid: Dataset) -> "ClassifyObjective":
        model, label_set = predictor.settings.model, predictor.label_set
        labels = f"{len(label_set.names):,} labels{', several to a text' * label_set.multiple}"
        data = f"{len(train):,} texts to train on, {len(valid):,} to validate; {labels}"
        times = f", {model.networks} times" if model.networks > 1 else ""
        ngrams = f" beside {len(predictor.ngrams):,} n-grams" if predictor.ngrams else ""
        describe(predictor, data, f"{model.pooling} pooling{times}{ngrams}")
        return ClassifyObjective(predictor, train, valid)


def _ngram_sample(sentences: Sequence[Sentence]) -> Indices:
    """The texts that the linear model learns from, the same ones every time."""
    order = np.random.default_rng(0).permutation(len(sentences))
    words = np.cumsum([len(sentences[index]) for index in order])
    rows = np.sort(order[: max(1, np.searchsorted(words, _MOST_NGRAM_WORDS))])
    if len(rows) < len(sentences):
        logger.info("The n-gram model learns from a sample of %s texts.", f"{len(rows):,}")
    return rows


class ClassifyObjective:
    """The networks' cross-entropy. Each validation also fits their blend with the linear model."""

    unit = "texts"

    def __init__(self, predictor: ClassifyPredictor, train: Dataset, valid: Dataset) -> None:
        self.network, self._settings, self._labels = (
            predictor.network,
            predictor.settings,
            predictor.label_set,
        )
        sentences, held_out = (split_texts(data["text"], predictor.labels) for data in (train, valid))
        self._words, self._valid_words = map(predictor.lexicon.encode, (sentences, held_out))
        self._windows = text_windows(self._words)
        self._shares = 1 / np.bincount(self._windows.owners).astype(
            np.float32
        )  # of a text's loss, for each window
        self._belongs, self._references = self._labels.encode(train["labels"]), valid["labels"]
        self._weights = ClassWeights(predictor, self._belongs)
        self._valid_ngrams = None if predictor.ngrams is None else predictor.ngrams.encode(held_out)
        usual = (1.0, 0.0) if predictor.ngrams is None else _USUAL_BLEND
        self._probe, self._usual_blend = (
            predictor.probe,
            torch.tensor(predictor.labels.get("usual_blend", usual)),
        )
        self.validation_cost = 0.5 * len(valid)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self._settings.training
        return training_batches(
            self._windows.spans.lengths, training.batch_tokens, training.sort_pool, random
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        texts = self._windows.owners[batch]
        scores, rows = self.network(self._words.runs(self._windows.spans.take(batch))), self._belongs[texts]
        weighted = self._weights(rows) * self._shares[texts, None]
        belongs, weights = (to_device(part, scores.device) for part in (rows, weighted))
        losses = label_losses(self._labels, scores, belongs, self._settings.training.label_smoothing)
        return (losses.mean(0) * weights).sum(), len(batch)

    def validate(self) -> Validation:
        labels = self._labels
        both = torch.from_numpy(
            both_scores(self.network, labels, self._valid_words, self._valid_ngrams, None, self._probe)
        )
        rows = labels.encode(self._references)
        belongs, weights = torch.from_numpy(rows), torch.from_numpy(self._weights(rows))
        blend = fit_blend(labels, both, belongs, weights, self._usual_blend)
        self.network.blend.copy_(blend)
        loss = float((label_losses(labels, both @ blend, belongs) * weights).sum(1).mean())
        probabilities = labels.probabilities((both @ blend).numpy())
        outputs = labels.choose(probabilities, self._settings.threshold or EVEN_ODDS)
        measures = class_measures(outputs, self._references, labels.multiple)
        shown = {"loss": loss, **{name: measures[name].value for name in ("accuracy", "macro_f1")}}
        metric = self._settings.metric
        return Validation(shown, -loss if metric == "loss" else shown[metric], loss)
