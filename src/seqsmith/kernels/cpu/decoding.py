"""The parts of a decoding step that PyTorch spends most on, beside the matrix products.

They use one thread each, because decoding gives every core a batch of its own.
"""

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.threads import compiled
from seqsmith.kernels.cpu.lanes import (
    FLOAT_BYTES,
    exp,
    fill,
    first,
    larger,
    largest,
    load,
    multiply_add,
    read,
    store,
    total,
    write,
)
from seqsmith.kernels.cpu.softmax import softmax_row
from seqsmith.kernels.dispatch import LANES


@compiled
def _attend(
    out: int, queries: int, keys_values: int, bias: int, weights: int, shape: tuple[int, ...]
) -> None:
    """Keys are read in the order in which they lie, since they do not fit in the processor's cache."""
    groups, members, length, heads, width = shape
    size, padded = heads * width, (length + LANES - 1) // LANES * LANES
    for row in range(groups * members):
        group = row // members
        for step in range(length):
            key = (group * length + step) * 2 * size
            offset = read(bias, group * length + step) if bias else np.float32(0)
            for head in range(heads):
                sums = fill(0.0)
                for at in range(head * width, (head + 1) * width, LANES):
                    sums = multiply_add(load(queries, row * size + at), load(keys_values, key + at), sums)
                write(weights, head * padded + step, total(sums) + offset)
        for head in range(heads):
            softmax_row(weights + FLOAT_BYTES * head * padded, length, 1 / np.sqrt(width))
        for step in range(length):
            value = (group * length + step) * 2 * size + size
            for head in range(heads):
                weight = fill(read(weights, head * padded + step))
                for at in range(head * width, (head + 1) * width, LANES):
                    so_far = load(out, row * size + at) if step else fill(0.0)
                    store(out, row * size + at, multiply_add(weight, load(keys_values, value + at), so_far))


def attend(queries: Tensor, keys_values: Tensor, bias: Tensor | None) -> Tensor:
    """As `kernels.attention.step_attention`, for a head width that is a multiple of LANES."""
    queries, keys_values = queries.contiguous(), keys_values.contiguous()
    bias = None if bias is None else bias.contiguous()
    out, weights = (
        torch.empty_like(queries),
        queries.new_zeros(queries.shape[2], keys_values.shape[1] + LANES),
    )
    shape = (*queries.shape[:2], keys_values.shape[1], *queries.shape[2:])
    addresses = [
        0 if part is None else part.data_ptr() for part in (out, queries, keys_values, bias, weights)
    ]
    _attend(*addresses, shape)
    return out


@compiled
def _log_softmax(logits: int, offsets: int, rows: int, classes: int) -> None:
    whole = (classes - 1) // LANES * LANES
    for row in range(rows):
        values = logits + FLOAT_BYTES * row * classes
        # The last LANES are handled apart, and the first few of them repeat the block before.
        top = tail = load(values, classes - LANES) + load(offsets, classes - LANES)
        for at in range(0, whole, LANES):
            store(values, at, load(values, at) + load(offsets, at))
            top = larger(top, load(values, at))
        top = largest(top)
        sums = first(whole + LANES - classes, fill(0.0), exp(tail - top))
        for at in range(0, whole, LANES):
            sums = sums + exp(load(values, at) - top)
        shift = top + fill(np.log(total(sums)))
        for at in range(0, whole, LANES):
            store(values, at, load(values, at) - shift)
        store(values, classes - LANES, tail - shift)


def log_softmax_(logits: Tensor, offsets: Tensor) -> Tensor:
    """In place, for contiguous tensors with at least LANES classes."""
    _log_softmax(logits.data_ptr(), offsets.data_ptr(), logits.numel() // len(offsets), len(offsets))
    return logits
