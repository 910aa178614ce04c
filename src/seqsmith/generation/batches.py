"""Running networks over batches for inference. A network is a PyTorch module or an exported one."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from seqsmith.core.errors import is_out_of_memory
from seqsmith.core.threads import Runner, threads_in_use
from seqsmith.data.batching import Indices, sorted_batches

Result = TypeVar("Result")

_EXAMPLES_AT_ONCE, _PADDED_TOKENS_AT_ONCE = 256, 8192
_MOST_ENLARGED = 8
_FEWEST_EXAMPLES = 16


def in_batches(
    networks: Sequence[Any],
    work: Callable[[Indices], list[Result]],
    batches: list[Indices],
    divisible: bool = True,
) -> list[Result]:
    """Each example's result, in the examples' own order. A batch too large for the memory is halved.

    If `divisible`, Python does little for a batch, so batches that are too few for the cores are cut smaller.
    """

    def in_parts(batch: Indices) -> list[Result]:
        try:
            return work(batch)
        except (RuntimeError, MemoryError) as error:
            if len(batch) == 1 or not is_out_of_memory(error):
                raise
        # Outside the handler, which would keep the failed attempt's tensors alive.
        return in_parts(batch[: len(batch) // 2]) + in_parts(batch[len(batch) // 2 :])

    if modules := [network for network in networks if not isinstance(network, Runner)]:
        from seqsmith.kernels.device import map_in_inference

        if divisible and next(modules[0].parameters()).is_cpu:
            batches = _for_threads(batches, threads_in_use())
        results = map_in_inference(modules, in_parts, batches)
    else:
        batches = _for_threads(batches, networks[0].threads) if divisible else batches
        results = networks[0].map_over_cores(in_parts, batches)
    by_index = dict(zip(chain(*batches), chain(*results), strict=True))
    return [by_index[index] for index in range(len(by_index))]


def _for_threads(batches: list[Indices], threads: int) -> list[Indices]:
    """At least two batches for each thread, unless those would be tiny."""
    size = sum(map(len, batches)) // (2 * threads)
    if threads == 1 or len(batches) >= 2 * threads or size < _FEWEST_EXAMPLES:
        return batches
    return [part for batch in batches for part in np.array_split(batch, -(-len(batch) // size))]


def one_pass_batches(lengths: Indices, batch_size: int | None, network: Any = None) -> list[Indices]:
    """For a network that reads each example once.

    One that `shares_words` within a batch gets larger ones, as long as each of its threads still has several.
    """
    most, tokens = _EXAMPLES_AT_ONCE, _PADDED_TOKENS_AT_ONCE
    if getattr(network, "shares_words", False):
        shares = 2 * network.threads if network.threads > 1 else 1
        times = max(1, min(_MOST_ENLARGED, math.ceil(len(lengths) / (shares * most))))
        most, tokens = times * most, times * tokens
    return sorted_batches(lengths, batch_size or most, tokens)
