"""Running networks over batches for inference."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeVar

import torch
from torch import nn

from seqsmith.core.device import map_over_cores
from seqsmith.data.batching import Indices, sorted_batches

Result = TypeVar("Result")

_EXAMPLES_AT_ONCE, _PADDED_TOKENS_AT_ONCE = 256, 8192


def in_batches(
    networks: Sequence[nn.Module], work: Callable[[Indices], list[Result]], batches: list[Indices]
) -> list[Result]:
    """Each example's result, in the examples' own order."""
    were_training = [network.training for network in networks]
    for network in networks:
        network.eval()
    try:
        results = map_over_cores(torch.inference_mode()(work), batches, next(networks[0].parameters()).device)
    finally:
        for network, was_training in zip(networks, were_training, strict=True):
            network.train(was_training)
    by_index = dict(zip(chain(*batches), chain(*results), strict=True))
    return [by_index[index] for index in range(len(by_index))]


def one_pass_batches(lengths: Indices, batch_size: int | None) -> list[Indices]:
    """For a network that reads each example once."""
    return sorted_batches(lengths, batch_size or _EXAMPLES_AT_ONCE, _PADDED_TOKENS_AT_ONCE)
