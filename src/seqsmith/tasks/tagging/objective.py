"""Training a tagger, as the trainer sees it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from seqsmith.data.batching import Indices, Sequences, training_batches
from seqsmith.data.tagged import Tagged
from seqsmith.generation.viterbi import TagChain
from seqsmith.kernels.packed import to_device
from seqsmith.metrics.tagging import tag_scores
from seqsmith.networks.labellers import Tagger
from seqsmith.tasks.tagging.inference import Member, by_sentence, over_chains
from seqsmith.tasks.tagging.tagset import TagSet
from seqsmith.text.lexicon import Lexicon
from seqsmith.training.objective import Validation
from seqsmith.training.settings import TrainingSettings


class TaggingObjective:
    unit = "tokens"

    def __init__(
        self,
        network: Tagger,
        training: TrainingSettings,
        lexicon: Lexicon,
        tags: TagSet,
        train: Tagged,
        valid: Tagged,
    ) -> None:
        self.network, self._training, self._tags, self._references = network, training, tags, valid.tags
        self._words, self._valid = lexicon.encode(train.words), lexicon.encode(valid.words)
        self._targets = Sequences.pack(tags.encode(own) or [] for own in train.tags)
        # A sentence with a tag that training lacks counts in the scores, but has no loss.
        self._wanted = Sequences.pack(tags.encode(own) or [-1] * len(own) for own in valid.tags)
        self.validation_cost = 0.7 * float(self._valid.lengths.sum())

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        return training_batches(
            self._words.lengths, self._training.batch_tokens, self._training.sort_pool, random
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        chain, smoothing = self.network(self._words.take(batch)), self._training.label_smoothing
        targets = to_device(self._targets.take(batch).ids, chain.scores.device, torch.int64)
        if self.network.crf.table is None:
            loss = functional.cross_entropy(chain.scores, targets, reduction="sum", label_smoothing=smoothing)
        else:
            loss = (1 - smoothing) * chain.loss(targets)
            loss = loss - smoothing * chain.scores.log_softmax(1).mean(1).sum()
        return loss, len(targets)

    def _check(self, chain: TagChain, batch: Indices) -> list[tuple[NDArray, ...]]:
        """For each sentence: the best tags, the wanted ones, and the log-probabilities of those."""
        best, wanted = chain.best(), self._wanted.take(batch)
        _, in_turn = chain.log_probs(np.where(wanted.ids < 0, best, wanted.ids))
        return by_sentence(wanted.lengths, best, wanted.ids, in_turn)

    def validate(self) -> Validation:
        checked = over_chains([Member(self.network, self._valid)], self._check)
        scored = [in_turn for _, wanted, in_turn in checked if wanted[0] >= 0]
        loss = -sum(float(own.sum()) for own in scored) / max(1, sum(map(len, scored)))
        outputs = [self._tags.decode(best.tolist()) for best, _, _ in checked]
        name = "f1" if self._tags.scheme else "accuracy"
        quality = tag_scores(outputs, self._references, spans=bool(self._tags.scheme))[name]
        return Validation({"loss": loss, name: quality}, quality, loss)
