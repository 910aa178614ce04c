"""Matrix products, and the attention of packed sequences, which is made of small ones."""

from math import inf, sqrt

import numpy as np

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES, Integers, Matrix
from seqsmith.kernels.cpu.lanes import called, exp, fill, first, inlined, larger, load, multiply_add, store
from seqsmith.kernels.cpu.primitives import row_of
from seqsmith.kernels.cpu.training.tiles import (
    SQUARE,
    TILE_COLUMNS,
    TILE_ROWS,
    multiply_tiles,
    room_on_stack,
    transpose_square,
)

__all__ = ["attend", "multiply", "transpose"]

# A panel of the right factor stays in the first cache, and a block of the left one in the second.
_PANEL_DEPTH = 256 if TILE_COLUMNS == LANES else 128
_BLOCK_ROWS = 32 * TILE_ROWS
_PLAIN, _TURNED = np.int64(0), np.int64(1)  # Numba would compile `_product` anew for each plain integer


@inlined
def _part(matrix: Matrix, row: int, column: int, width: int) -> Matrix:
    return Matrix(matrix.address and row_of(matrix, row) + FLOAT_BYTES * column, matrix.stride, width)


@called
def _product(
    rows: int, out: Matrix, left: Matrix, right: Matrix, addend: Matrix, depth: int, turned: int
) -> None:
    steps = (FLOAT_BYTES, left.stride) if turned else (left.stride, FLOAT_BYTES)
    for top in range(0, rows, TILE_ROWS):
        multiply_tiles(out, (left.address, steps[0], steps[1]), right, addend, top, rows, depth)


@called
def _transpose(rows: int, out: Matrix, inputs: Matrix) -> None:
    for top in range(0, out.width, 2 * SQUARE):  # two squares fill the cache lines that they begin
        for column in range(0, inputs.width, SQUARE):
            transpose_square(out, inputs, top, rows, column)
            transpose_square(out, inputs, top + SQUARE, rows, column)


def transpose(rows: int, out: Matrix, inputs: Matrix) -> None:
    """Columns of `out` past `rows` repeat the last one."""
    _transpose(rows, out, inputs)


def multiply(
    rows: int, out: Matrix, left: Matrix, right: Matrix, addend: Matrix, depth: int, turned: int
) -> None:
    """`left @ right + addend`, or `left.T @ right + addend` if `turned`. `right` has `depth` rows."""
    room = room_on_stack(_PANEL_DEPTH * TILE_COLUMNS)
    for top in range(0, rows, _BLOCK_ROWS):
        height = min(_BLOCK_ROWS, rows - top)
        for start in range(0, depth, _PANEL_DEPTH):
            terms = min(_PANEL_DEPTH, depth - start)
            block = _part(left, start, top, height) if turned else _part(left, top, start, terms)
            for column in range(0, out.width, TILE_COLUMNS):
                width = min(TILE_COLUMNS, out.width - column)
                panel = Matrix(room, FLOAT_BYTES * width, width)
                for at in range(0, width, LANES):
                    for term in range(terms):
                        store(row_of(panel, term), at, load(row_of(right, start + term), column + at))
                so_far = _part(out if start else addend, top, column, width)
                _product(height, _part(out, top, column, width), block, panel, so_far, terms, turned)


@inlined
def _softmax(scores: Matrix, keys: int, scale: float, causal: int) -> None:
    """Down each column. Lanes are queries, so that none has to be compared with another."""
    for at in range(0, scores.width, LANES):
        top, sums = fill(-inf), fill(0.0)
        for key in range(keys):
            top = first(causal * key - at, top, larger(top, load(row_of(scores, key), at)))
        for key in range(keys):
            powers = exp((load(row_of(scores, key), at) - top) * fill(scale))
            powers = first(causal * key - at, fill(0.0), powers)
            store(row_of(scores, key), at, powers)
            sums = sums + powers
        inverse = fill(1.0) / sums
        for key in range(keys):
            store(row_of(scores, key), at, load(row_of(scores, key), at) * inverse)


@inlined
def _softmax_backward(grads: Matrix, weights: Matrix, keys: int, scale: float) -> None:
    for at in range(0, grads.width, LANES):
        mean = fill(0.0)
        for key in range(keys):
            mean = multiply_add(load(row_of(grads, key), at), load(row_of(weights, key), at), mean)
        for key in range(keys):
            centred = load(row_of(grads, key), at) - mean
            store(row_of(grads, key), at, centred * load(row_of(weights, key), at) * fill(scale))


def attend(
    sequences: int,
    out: Matrix,
    queries: Matrix,
    keys_values: Matrix,
    query_offsets: Integers,
    key_offsets: Integers,
    heads: int,
    causal: int,
    weights: int,
    scratch: int,
    query_grads: Matrix,
    key_value_grads: Matrix,
) -> None:
    """The forward pass or, given somewhere to write gradients, the backward pass, where `out` holds its own.

    `weights` keeps `[keys, queries rounded up to LANES]` for each head of each sequence. `scratch` has room
    for `[head width + keys, queries rounded up to LANES]`.
    """
    width, nothing = queries.width // heads, Matrix(0, 0, 0)
    scale = 1 / sqrt(width)
    for sequence in range(sequences):
        top, first_key = query_offsets[sequence], key_offsets[sequence]
        rows, keys = query_offsets[sequence + 1] - top, key_offsets[sequence + 1] - first_key
        columns = (rows + LANES - 1) // LANES * LANES
        across = Matrix(scratch, FLOAT_BYTES * columns, columns)
        for at in range(0, queries.width, width):
            query, output = _part(queries, top, at, width), _part(out, top, at, width)
            key = _part(keys_values, first_key, at, width)
            value = _part(keys_values, first_key, queries.width + at, width)
            weight = Matrix(weights, across.stride, columns)
            weights += keys * across.stride
            if not query_grads.address:
                _transpose(rows, across, query)
                _product(keys, weight, key, across, nothing, width, _PLAIN)
                _softmax(weight, keys, scale, causal)
                _product(rows, output, weight, value, nothing, keys, _TURNED)
                continue
            grad = Matrix(row_of(across, width), across.stride, columns)
            _transpose(rows, across, output)
            _product(keys, grad, value, across, nothing, width, _PLAIN)
            _softmax_backward(grad, weight, keys, scale)
            _product(rows, _part(query_grads, top, at, width), grad, key, nothing, keys, _TURNED)
            _product(keys, _part(key_value_grads, first_key, at, width), grad, query, nothing, rows, _PLAIN)
            value_grad = _part(key_value_grads, first_key, queries.width + at, width)
            _product(keys, value_grad, weight, output, nothing, rows, _PLAIN)
