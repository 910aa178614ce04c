"""Fitting a classifier's probe, and finding how far it is to be trusted beside the n-grams."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.data.dataset import Dataset, spaced
from seqsmith.generation.batches import one_pass_batches
from seqsmith.networks.labellers import SparseLinear
from seqsmith.tasks.classify.losses import ClassWeights, fit_blend
from seqsmith.tasks.classify.predictor import ClassifyPredictor
from seqsmith.tasks.classify.probe import Probe, label_texts, text_vectors
from seqsmith.tasks.classify.scoring import split_texts, text_windows
from seqsmith.text.lexicon import Sentence

_MOST_TEXTS, _MOST_SCORES = 20_000, 2_000_000
_FROZEN_BLEND, _TUNED_BLEND = (0.3, 2.0, 1.0), (0.8, 1.0, 0.5)  # of the networks, the n-grams and the probe
_FOLDS, _MOST_CROSS_VALIDATED = 4, (2000, 200_000)  # texts, and their words


def most_probed(predictor: ClassifyPredictor) -> int:
    """The number of texts that a probe learns from, at most."""
    return min(_MOST_TEXTS, _MOST_SCORES // len(predictor.label_set.names))


class ProbeExamples:
    """Each window of a long text is an example, and so is the name of a label."""

    def __init__(self, predictor: ClassifyPredictor, data: Dataset) -> None:
        labels, data = predictor.label_set, spaced(data, most_probed(predictor))
        names, given = label_texts(labels.names), labels.encode(data["labels"])
        words = predictor.lexicon.encode(split_texts([*data["text"], *names], predictor.labels))
        spans, _, owners = text_windows(words)
        batches = one_pass_batches(spans.lengths, None)
        self._vectors = np.concatenate([text_vectors(words.runs(spans.take(batch))) for batch in batches])
        self._owners = owners = owners[np.concatenate(batches)]
        self._belongs = np.concatenate([given, np.eye(len(names), len(labels.names), dtype=np.bool_)])[owners]
        self._weights = ClassWeights(predictor, given)(self._belongs)
        self._weights /= np.bincount(owners)[owners, None]
        self._multiple = labels.multiple

    def fit(self, start: Probe | None = None, used: slice | NDArray[np.bool_] = slice(None)) -> Probe:
        start = start or Probe.untrained(self._vectors, self._belongs.shape[1])
        return start.fitted(self._vectors[used], self._belongs[used], self._weights[used], self._multiple)

    def held_out_scores(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """`[rows, labels]`: what a probe of the other texts makes of these, at each one's first window."""
        firsts = np.unique(self._owners, return_index=True)[1]
        return self.fit(used=~np.isin(self._owners, rows)).scores(self._vectors[firsts[rows]])


def usual_blend(
    predictor: ClassifyPredictor, examples: ProbeExamples, train: Dataset, sentences: Sequence[Sentence]
) -> list[float]:
    """What validation starts from. Little data has too few texts for that, so cross-validation stands in.

    The n-grams hardly help an encoder that suits the texts, and must prevail over one that does not.
    """
    labels, ngrams, model = predictor.label_set, predictor.ngrams, predictor.settings.model
    networks, *linear = _TUNED_BLEND if model.tuned_layers else _FROZEN_BLEND
    if ngrams is None:
        return [networks, 0.0, linear[1]]
    most_texts, most_words = _MOST_CROSS_VALIDATED
    if (
        not _FOLDS <= len(train) <= min(most_texts, most_probed(predictor))
        or sum(map(len, sentences)) > most_words
    ):
        return [networks, *linear]
    belongs = labels.encode(train["labels"])
    weights, scores = ClassWeights(predictor, belongs)(belongs), np.zeros((*belongs.shape, 2), np.float32)
    order = np.argsort(belongs.argmax(1), kind="stable")  # so that each fold has its share of each label
    for held in (order[fold::_FOLDS] for fold in range(_FOLDS)):
        kept, machine = np.setdiff1d(order, held), SparseLinear(len(ngrams), len(labels.names))
        known, unseen = (ngrams.encode([sentences[row] for row in rows]) for rows in (kept, held))
        machine.fit(known, belongs[kept], model.ngram_cost * weights[kept])
        scores[held] = np.stack([machine(unseen).numpy(), examples.held_out_scores(held)], 2)
    found = fit_blend(labels, *map(torch.tensor, (scores, belongs, weights, linear)))
    return [networks, *(round(weight, 3) for weight in found.tolist())]
