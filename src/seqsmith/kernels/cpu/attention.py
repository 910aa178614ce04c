"""Attention over packed sequences, one head of one sequence at a time, with no padding.

Queries are `[tokens, heads, width]` and keys and values `[tokens, 2, heads, width]`, where the width is a
multiple of LANES. The backward pass reuses each head's weights, `[queries, keys rounded up to LANES]`.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.kernels.cpu.lanes import (
    FLOAT_BYTES,
    called,
    exp,
    fill,
    first,
    inlined,
    larger,
    largest,
    load,
    multiply_add,
    read,
    store,
    total,
    write,
)
from seqsmith.kernels.dispatch import LANES, parallel, workers
from seqsmith.kernels.packed import Layout

# An address, the floats from one row to the next, and the floats from one column to the next.
Matrix = tuple[int, int, int]


@called
def _product(out: Matrix, left: Matrix, right: Matrix, rows: int, depth: int, columns: int) -> None:
    """out = left @ right, four rows by LANES columns at a time. Only `left` may have strided columns."""
    for row0 in range(0, rows, 4):
        row1, row2, row3 = min(row0 + 1, rows - 1), min(row0 + 2, rows - 1), min(row0 + 3, rows - 1)
        for column in range(0, columns, LANES):
            sum0 = sum1 = sum2 = sum3 = fill(0.0)
            for inside in range(depth):
                factors, at = load(right[0], inside * right[1] + column), inside * left[2]
                sum0 = multiply_add(fill(read(left[0], row0 * left[1] + at)), factors, sum0)
                sum1 = multiply_add(fill(read(left[0], row1 * left[1] + at)), factors, sum1)
                sum2 = multiply_add(fill(read(left[0], row2 * left[1] + at)), factors, sum2)
                sum3 = multiply_add(fill(read(left[0], row3 * left[1] + at)), factors, sum3)
            store(out[0], row0 * out[1] + column, sum0)
            store(out[0], row1 * out[1] + column, sum1)
            store(out[0], row2 * out[1] + column, sum2)
            store(out[0], row3 * out[1] + column, sum3)


@inlined
def _matrix(address: int, start: int, row_stride: int) -> Matrix:
    return address + FLOAT_BYTES * start, row_stride, np.int64(1)  # type: ignore[return-value]


@inlined
def _transposed(matrix: Matrix) -> Matrix:
    return matrix[0], matrix[2], matrix[1]


@inlined
def _copy_transposed(out: Matrix, matrix: Matrix, rows: int, columns: int) -> None:
    for column in range(columns):
        store(out[0], (column + 1) * out[1] - LANES, fill(0.0))
        for row in range(rows):
            write(out[0], column * out[1] + row, read(matrix[0], row * matrix[1] + column))


@inlined
def softmax_row(scores: int, padded: int, visible: int, scale: float) -> None:
    top = sums = fill(-np.inf)
    for at in range(0, visible, LANES):
        top = first(visible - at, larger(top, load(scores, at)), top)
    top, sums = largest(top), fill(0.0)
    for at in range(0, padded, LANES):
        powers = first(visible - at, exp((load(scores, at) - top) * fill(scale)), fill(0.0))
        store(scores, at, powers)
        sums = sums + powers
    inverse = fill(1 / total(sums))
    for at in range(0, padded, LANES):
        store(scores, at, load(scores, at) * inverse)


@inlined
def _softmax_backward(grads: int, weights: int, padded: int, scale: float) -> None:
    sums = fill(0.0)
    for at in range(0, padded, LANES):
        sums = multiply_add(load(grads, at), load(weights, at), sums)
    mean = fill(total(sums))
    for at in range(0, padded, LANES):
        store(grads, at, (load(grads, at) - mean) * load(weights, at) * fill(scale))


@called
def _share_of_heads(worker: int, count: int, layouts: Any, shape: Any, addresses: Any, causal: bool) -> None:
    """One worker's part of the forward pass or, given somewhere to write gradients, of the backward pass."""
    query_offsets, key_offsets, weight_offsets = layouts
    heads, width, scratch_size = shape
    queries, keys_values, weights, scratch, outputs, query_grads, key_value_grads = addresses
    stride, scale = heads * width, 1 / np.sqrt(width)
    for sequence in range(len(query_offsets) - 1):
        rows = query_offsets[sequence + 1] - query_offsets[sequence]
        keys = key_offsets[sequence + 1] - key_offsets[sequence]
        padded = (keys + LANES - 1) // LANES * LANES
        for head in range(heads):
            weights_at = heads * weight_offsets[sequence] + head * rows * padded
            if weights_at * count // (heads * weight_offsets[-1]) != worker:
                continue
            query_at = query_offsets[sequence] * stride + head * width
            key_at = key_offsets[sequence] * 2 * stride + head * width
            query, output = _matrix(queries, query_at, stride), _matrix(outputs, query_at, stride)
            key, value = (
                _matrix(keys_values, key_at, 2 * stride),
                _matrix(keys_values, key_at + stride, 2 * stride),
            )
            weight = _matrix(weights, weights_at, padded)
            turned = _matrix(scratch, worker * scratch_size, padded)
            _copy_transposed(turned, value if query_grads else key, keys, width)
            if not query_grads:
                _product(weight, query, turned, rows, width, padded)
                for row in range(rows):
                    softmax_row(
                        weight[0] + FLOAT_BYTES * row * padded, padded, row + 1 if causal else keys, scale
                    )
                _product(output, weight, value, rows, keys, width)
                continue
            # Here `output` holds the output's gradient.
            grad = _matrix(turned[0], width * padded, padded)
            _product(grad, output, turned, rows, width, padded)
            for row in range(rows):
                skipped = FLOAT_BYTES * row * padded
                _softmax_backward(grad[0] + skipped, weight[0] + skipped, padded, scale)
            _product(_matrix(query_grads, query_at, stride), grad, key, rows, keys, width)
            _product(
                _matrix(key_value_grads, key_at, 2 * stride), _transposed(grad), query, keys, rows, width
            )
            value_grad = _matrix(key_value_grads, key_at + stride, 2 * stride)
            _product(value_grad, _transposed(weight), output, keys, rows, width)


@parallel
def _all_heads(count: int, layouts: Any, shape: Any, addresses: Any, causal: bool) -> None:
    for worker in prange(count):
        _share_of_heads(np.int64(worker), count, layouts, shape, addresses, causal)


def _round_up(lengths: Any) -> Any:
    return (lengths + LANES - 1) // LANES * LANES


def _run(
    tensors: list[Tensor | None], layouts: tuple[NDArray, ...], longest: tuple[int, int], causal: bool
) -> None:
    queries, keys_values, weights, *results = tensors
    assert queries is not None
    _, heads, width = queries.shape
    scratch = queries.new_empty(workers(), (width + longest[0]) * _round_up(longest[1]))
    addresses = tuple(
        0 if part is None else part.data_ptr() for part in (queries, keys_values, weights, scratch, *results)
    )
    _all_heads(layouts, (heads, width, scratch.shape[1]), addresses, causal)


class PackedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys_values: Tensor, query_layout: Layout, key_layout: Layout, causal: bool
    ) -> Tensor:
        queries, keys_values = queries.contiguous(), keys_values.contiguous()
        weight_offsets = np.concatenate(
            [[0], np.cumsum(query_layout.lengths * _round_up(key_layout.lengths))]
        )
        weights = queries.new_empty(queries.shape[1] * int(weight_offsets[-1]))
        outputs = torch.empty_like(queries)
        layouts = (query_layout.offsets, key_layout.offsets, weight_offsets)
        ctx.plan = (layouts, (query_layout.longest, key_layout.longest), causal)
        ctx.save_for_backward(queries, keys_values, weights)
        _run([queries, keys_values, weights, outputs, None, None], *ctx.plan)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        queries, keys_values, weights = ctx.saved_tensors
        query_grad, key_value_grad = torch.empty_like(queries), torch.empty_like(keys_values)
        _run([queries, keys_values, weights, grad.contiguous(), query_grad, key_value_grad], *ctx.plan)
        return query_grad, key_value_grad, None, None, None
