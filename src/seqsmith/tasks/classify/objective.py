"""Training a classifier, as the trainer sees it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.pairs import Pairs
from seqsmith.kernels.packed import to_device
from seqsmith.metrics.classes import class_scores
from seqsmith.tasks.classify.losses import fit_blend, label_losses
from seqsmith.tasks.classify.scoring import both_scores
from seqsmith.training.objective import Validation

if TYPE_CHECKING:
    from seqsmith.tasks.classify.task import Classify


class ClassifyObjective:
    unit = "texts"

    def __init__(self, task: "Classify", train: Pairs, valid: Pairs) -> None:
        self.network, self._settings, self._labels = task.network, task.settings, task.label_set
        checked = task.sentences(valid)
        self._words, self._valid_words = (
            task.lexicon.encode(task.sentences(train)),
            task.lexicon.encode(checked),
        )
        self._belongs, self._references = self._labels.encode(train.targets), valid.targets
        self._weights = task.class_weights(self._belongs)
        self._valid_ngrams = None if task.ngrams is None else task.ngrams.encode(checked)
        self.validation_cost = 0.5 * len(valid)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self._settings.training
        return training_batches(self._words.lengths, training.batch_tokens, training.sort_pool, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        scores, rows = self.network(self._words.take(batch)), self._belongs[batch]
        belongs, weights = (to_device(part, scores.device) for part in (rows, self._weights(rows)))
        losses = label_losses(self._labels, scores, belongs, self._settings.training.label_smoothing)
        return (losses.mean(0) * weights).sum(), len(batch)

    def validate(self) -> Validation:
        labels = self._labels
        both = torch.from_numpy(both_scores(self.network, self._valid_words, self._valid_ngrams, None))
        rows = labels.encode(self._references)
        belongs, weights = torch.from_numpy(rows), torch.from_numpy(self._weights(rows))
        blend = fit_blend(labels, both, belongs, weights, linear=self._valid_ngrams is not None)
        self.network.blend.copy_(blend)
        loss = float((label_losses(labels, both @ blend, belongs) * weights).sum(1).mean())
        outputs = labels.choose(labels.probabilities((both @ blend).numpy()), self._settings.threshold)
        scores = class_scores(outputs, self._references, labels.multiple)
        shown = {"loss": loss, "accuracy": scores["accuracy"], "macro_f1": scores["macro_f1"]}
        metric = self._settings.metric
        return Validation(shown, -loss if metric == "loss" else shown[metric], loss)
