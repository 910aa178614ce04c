"""Searching and scoring over token ids, in batches of similar lengths."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.core.device import map_over_cores
from seqsmith.data.batching import Indices, Sequences, sorted_batches
from seqsmith.models.encoder_decoder import EncoderDecoder, Tokens
from seqsmith.models.stepper import NetworkStepper
from seqsmith.search import Hypothesis, SearchSettings, beam_search

Result = TypeVar("Result")

_HYPOTHESES_AT_ONCE = {"cpu": 640}
_ACCELERATOR_HYPOTHESES = 4096
_TOKENS_PER_HYPOTHESIS = 32  # batches of longer inputs hold fewer of them


def to_tokens(sequences: Sequences, indices: Indices, network: EncoderDecoder) -> Tokens:
    batch = sequences.take(indices)
    return Tokens.from_arrays(batch.ids, batch.lengths, network.output_weight.device)


def _in_batches(
    network: EncoderDecoder, work: Callable[[Indices], list[Result]], batches: list[Indices]
) -> list[Result]:
    """Each example's result, in the examples' own order."""
    was_training = network.training
    network.eval()
    try:
        results = map_over_cores(torch.inference_mode()(work), batches, network.output_weight.device)
    finally:
        network.train(was_training)
    by_index = dict(zip(chain(*batches), chain(*results), strict=True))
    return [by_index[index] for index in range(len(by_index))]


def _batches(network: EncoderDecoder, lengths: Indices, beam: int, batch_size: int | None) -> list[Indices]:
    hypotheses = _HYPOTHESES_AT_ONCE.get(network.output_weight.device.type, _ACCELERATOR_HYPOTHESES)
    usual = max(1, hypotheses // beam)
    return sorted_batches(lengths, batch_size or usual, max(usual, batch_size or 0) * _TOKENS_PER_HYPOTHESIS)


def search_all(
    network: EncoderDecoder,
    sources: Sequences,
    settings: SearchSettings,
    max_length: int,
    nbest: int = 1,
    batch_size: int | None = None,
) -> list[list[Hypothesis]]:
    """The best hypotheses for each source, in the order of the sources."""
    scaled = np.minimum(np.ceil(settings.max_length_ratio * (sources.lengths - 1)), max_length).astype(
        np.int64
    )
    limits = np.minimum(scaled + settings.max_length_extra, max_length - 1)

    def search(batch: Indices) -> list[list[Hypothesis]]:
        stepper = NetworkStepper(network, to_tokens(sources, batch, network))
        return beam_search(stepper, limits[batch], settings.beam, settings.length_penalty, nbest)

    return _in_batches(network, search, _batches(network, sources.lengths, settings.beam, batch_size))


def score_all(
    network: EncoderDecoder, sources: Sequences, targets: Sequences, batch_size: int | None = None
) -> list[NDArray[np.float32]]:
    """The log-probability of each token of each target, END included."""

    def score(batch: Indices) -> list[NDArray[np.float32]]:
        target = to_tokens(targets, batch, network)
        log_probs = network.token_log_probs(to_tokens(sources, batch, network), target)
        return np.split(log_probs.cpu().numpy(), target.layout.offsets[1:-1])

    longer_sides = np.maximum(sources.lengths, targets.lengths)
    return _in_batches(network, score, _batches(network, longer_sides, 4, batch_size))
