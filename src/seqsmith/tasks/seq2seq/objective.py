"""Sequence-to-sequence training as the trainer sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from seqsmith.core.errors import InputError
from seqsmith.data.batching import Indices, training_batches
from seqsmith.data.pairs import Pairs
from seqsmith.generation.encoding import EncodedPairs, Encoding
from seqsmith.generation.outputs import greedy_outputs
from seqsmith.generation.search import Reader, score_all
from seqsmith.metrics import compute
from seqsmith.networks.encoder_decoder import EncoderDecoder
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.seq2seq.examples import first_targets
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.text.token_cache import encode_corpus
from seqsmith.training.budget import cores_on_machine
from seqsmith.training.objective import Validation


def encode_for_training(encoding: Encoding, pairs: Pairs) -> EncodedPairs:
    """Pairs that are too long are left out: a cut one would teach the model to omit or invent."""
    sources = encode_corpus(encoding.source, pairs.sources, cores_on_machine())
    targets = encode_corpus(encoding.target, first_targets(pairs), cores_on_machine())
    fits = np.maximum(sources.lengths, targets.lengths) <= encoding.max_length
    if fits.all():
        return EncodedPairs(sources, targets)
    cause = f"more than {encoding.max_length:,} tokens on a side (model.max_length)"
    if not fits.any():
        raise InputError(f"every pair has {cause}. Raise that setting, or split the texts.", pairs.origin)
    warn_about(pairs, np.flatnonzero(~fits).tolist(), f"{cause}, so the pair is not used.")
    return EncodedPairs(sources.view(np.flatnonzero(fits)), targets.view(np.flatnonzero(fits)))


@dataclass(frozen=True)
class Seq2SeqObjective:
    network: EncoderDecoder
    settings: Seq2SeqSettings
    valid_encoding: Encoding
    train: EncodedPairs
    valid: EncodedPairs
    valid_texts: Pairs
    unit: str = "tokens"

    @property
    def validation_cost(self) -> float:
        return float(self.valid.targets.lengths.sum()) * (0.4 if self.settings.metric == "loss" else 1.2)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        both_sides = self.train.sources.lengths + self.train.targets.lengths
        training = self.settings.training
        return training_batches(both_sides, 2 * training.batch_tokens, training.sort_pool, random)

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        source, target = (
            self.network.batch_of(side, batch) for side in (self.train.sources, self.train.targets)
        )
        loss = self.network.loss(source, target, self.settings.training.label_smoothing)
        return loss, target.layout.tokens

    def validate(self) -> Validation:
        log_probs = score_all(self.network, self.valid.sources, self.valid.targets)
        loss = -float(np.concatenate(log_probs).mean(dtype=np.float64))
        metric = self.settings.metric
        if metric == "loss" or not np.isfinite(loss):
            return Validation({"loss": loss}, -loss, loss)
        reader = Reader(self.network, self.valid.sources, symbols=len(self.valid_encoding.target))
        outputs = greedy_outputs(reader, self.valid_encoding, self.valid_texts, self.settings.search)
        shown = [metric, "exact_match"] if metric == "token_error_rate" else [metric]
        scores = {name: compute(name, outputs, self.valid_texts.targets).value for name in shown}
        quality = -scores[metric] if metric == "token_error_rate" else scores[metric]
        return Validation({"loss": loss, **scores}, quality, loss)
