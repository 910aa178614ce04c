"""The parts of a decoding step that PyTorch spends most on, beside the matrix products.

They use one thread each, because decoding gives every core a batch of its own.
"""

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.kernels.cpu.attention import softmax_row
from seqsmith.core.kernels.cpu.lanes import (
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
from seqsmith.core.kernels.cpu.launch import compiled
from seqsmith.core.kernels.dispatch import LANES


@compiled
def _attend(
    out: int, queries: int, keys_values: int, bias: int, weights: int, shape: tuple[int, ...]
) -> None:
    groups, members, length, heads, width = shape
    stride, padded = 2 * heads * width, (length + LANES - 1) // LANES * LANES
    for row in range(groups * members):
        group = row // members
        for head in range(heads):
            query, key = (row * heads + head) * width, group * length * stride + head * width
            for step in range(length):
                sums = fill(0.0)
                for at in range(0, width, LANES):
                    sums = multiply_add(
                        load(queries, query + at), load(keys_values, key + step * stride + at), sums
                    )
                write(weights, step, total(sums) + read(bias, group * length + step) if bias else total(sums))
            softmax_row(weights, padded, length, 1 / np.sqrt(width))
            for at in range(0, width, LANES):
                sums, value = fill(0.0), key + heads * width + at
                for step in range(length):
                    sums = multiply_add(
                        fill(read(weights, step)), load(keys_values, value + step * stride), sums
                    )
                store(out, query + at, sums)


def attend(queries: Tensor, keys_values: Tensor, bias: Tensor | None) -> Tensor:
    """As `kernels.attention.step_attention`, for a head width that is a multiple of LANES."""
    queries, keys_values = queries.contiguous(), keys_values.contiguous()
    bias = None if bias is None else bias.contiguous()
    out, weights = torch.empty_like(queries), queries.new_zeros(keys_values.shape[1] + LANES)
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
