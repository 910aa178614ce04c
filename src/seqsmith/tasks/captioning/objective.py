"""Captioning as the trainer sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.pair_types import Pairs
from seqsmith.generation.encoding import EncodedPairs
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.search import Reader, score_all
from seqsmith.metrics import compute
from seqsmith.networks.captioner import Captioner
from seqsmith.tasks.captioning.settings import CaptionSettings
from seqsmith.tasks.captioning.sources import NamedSources, PictureSources
from seqsmith.tasks.seq2seq.examples import one_target_each
from seqsmith.training.objective import Validation


@dataclass(frozen=True)
class Split:
    pictures: PictureSources
    encoding: NamedSources
    texts: Pairs  # a row for each picture that could be read
    encoded: EncodedPairs  # a row for each of their captions

    @classmethod
    def of(cls, pictures: PictureSources, encoding: NamedSources, texts: Pairs) -> Self:
        spread = one_target_each(texts)
        encoded = EncodedPairs(encoding.sources(spread), encoding.targets(spread, warn_unseen=False))
        return cls(pictures, encoding, texts, encoded)


class CaptionObjective:
    unit = "tokens"

    def __init__(self, network: Captioner, settings: CaptionSettings, train: Split, valid: Split) -> None:
        self.network, self._settings, self._train, self._valid = network, settings, train, valid
        self.carried: dict[str, Tensor] = {"captions_read": torch.zeros((), dtype=torch.int64)}

    @property
    def validation_cost(self) -> float:
        return 0.6 * float(self._valid.encoded.targets.lengths.sum())

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        training = self._settings.training
        lengths = self._train.encoded.targets.lengths
        return training_batches(lengths, training.batch_tokens, training.sort_pool, random)

    def _follow_backbone(self) -> None:
        """The cached features serve until the warm-up is over."""
        after = self._settings.backbone.tune_after
        epochs = int(self.carried["captions_read"]) / len(self._train.encoded.targets)
        self._train.pictures.as_pixels = self._valid.pictures.as_pixels = (
            after is not None and epochs >= after
        )

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        self._follow_backbone()
        self.carried["captions_read"] += len(batch)
        encoded = self._train.encoded
        source, target = (self.network.batch_of(side, batch) for side in (encoded.sources, encoded.targets))
        return self.network.loss(
            source, target, self._settings.training.label_smoothing
        ), target.layout.tokens

    def validate(self) -> Validation:
        self._follow_backbone()
        valid, metric = self._valid, self._settings.metric
        log_probs = score_all(self.network, valid.encoded.sources, valid.encoded.targets)
        loss = -float(np.concatenate(log_probs).mean(dtype=np.float64))
        if metric == "loss" or not np.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        if metric == "cider" and len(valid.texts) == 1:  # it is 0 for one picture, so the loss decides
            return Validation({"loss": loss}, 0.0, loss)
        reader = Reader(self.network, valid.encoding.sources(valid.texts))
        outputs = greedy_outputs(reader, valid.encoding, valid.texts, self._settings.search)
        score = compute(metric, outputs, valid.texts.targets, tokenizer="coco").value
        return Validation({"loss": loss, metric: score}, score, loss)
