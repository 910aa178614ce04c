"""Searching and scoring over token ids, in batches of similar lengths."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from seqsmith.data.batching import Indices, Sequences, sorted_batches
from seqsmith.models.encoder_decoder import EncoderDecoder, Tokens
from seqsmith.models.stepper import NetworkStepper
from seqsmith.search import Hypothesis, SearchSettings, beam_search

_HYPOTHESES_AT_ONCE = {"cpu": 512}
_ACCELERATOR_HYPOTHESES = 4096
_TOKENS_PER_HYPOTHESIS = 32  # batches of longer inputs hold fewer of them


def to_tokens(sequences: Sequences, indices: Indices, network: EncoderDecoder) -> Tokens:
    batch = sequences.take(indices)
    return Tokens.from_arrays(batch.ids, batch.lengths, network.output_weight.device)


@contextmanager
def _inference(network: EncoderDecoder) -> Iterator[None]:
    was_training = network.training
    network.eval()
    try:
        with torch.inference_mode():
            yield
    finally:
        network.train(was_training)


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
    results: list[list[Hypothesis]] = [[] for _ in range(len(sources))]
    with _inference(network):
        for batch in _batches(network, sources.lengths, settings.beam, batch_size):
            stepper = NetworkStepper(network, to_tokens(sources, batch, network))
            found = beam_search(stepper, limits[batch], settings.beam, settings.length_penalty, nbest)
            for index, hypotheses in zip(batch, found, strict=True):
                results[index] = hypotheses
    return results


def score_all(
    network: EncoderDecoder, sources: Sequences, targets: Sequences, batch_size: int | None = None
) -> list[NDArray[np.float32]]:
    """The log-probability of each token of each target, END included."""
    results = [np.empty(0, np.float32)] * len(sources)
    with _inference(network):
        for batch in _batches(network, np.maximum(sources.lengths, targets.lengths), 4, batch_size):
            target = to_tokens(targets, batch, network)
            log_probs = network.token_log_probs(to_tokens(sources, batch, network), target).cpu().numpy()
            for index, values in zip(batch, np.split(log_probs, target.layout.offsets[1:-1]), strict=True):
                results[index] = values
    return results
