"""Attention to a source or to a hypothesis's own past, by dot products or by additive scores."""

from math import inf, sqrt

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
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
from seqsmith.kernels.cpu.primitives import address_of, row_of, store_totals, tanh
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, HEADS_AT_ONCE, Batch, Integers, Matrix

__all__ = ["attend"]

_KEYS_AT_ONCE = 4
_USUAL_HEAD = 32  # a width that is known when compiling needs no inner loop


@inlined
def _dot_scores(to: int, query: int, keys: Matrix, visible: Integers, count: int) -> None:
    zeros, rest = fill(0.0), keys.width % LANES
    whole = keys.width - rest
    for key in range(0, count, _KEYS_AT_ONCE):
        key_a, key_b = row_of(keys, visible[key]), row_of(keys, visible[key + 1])
        key_c, key_d = row_of(keys, visible[key + 2]), row_of(keys, visible[key + 3])
        a, b, c, d = zeros, zeros, zeros, zeros
        if rest:
            part = load(query, whole)
            a, b = first(rest, part * load(key_a, whole), a), first(rest, part * load(key_b, whole), b)
            c, d = first(rest, part * load(key_c, whole), c), first(rest, part * load(key_d, whole), d)
        for at in range(0, whole, LANES):
            part = load(query, at)
            a, b = multiply_add(part, load(key_a, at), a), multiply_add(part, load(key_b, at), b)
            c, d = multiply_add(part, load(key_c, at), c), multiply_add(part, load(key_d, at), d)
        store_totals(to + FLOAT_BYTES * key, a, b, c, d)


@inlined
def _additive_score(query: int, key: int, direction: Matrix) -> float:
    sums = fill(0.0)
    for at in range(0, direction.width, LANES):
        terms = tanh(load(query, at) + load(key, at)) * load(direction.address, at)
        sums = sums + first(direction.width - at, terms, fill(0.0))
    return total(sums)


@inlined
def _exponentiate(scores: int, count: int, scale: float) -> float:
    """Turn scores into the numerators of a softmax, followed by zeros, and return the denominator."""
    peaks, sums = fill(-inf), fill(0.0)
    for at in range(0, count, LANES):
        peaks = larger(peaks, first(count - at, load(scores, at), peaks))
    peaks = largest(peaks)
    for at in range(0, count, LANES):
        weights = first(count - at, exp((load(scores, at) - peaks) * fill(scale)), fill(0.0))
        store(scores, at, weights)
        sums = sums + weights
    return total(sums)


@inlined
def _mix(to: int, values: Matrix, visible: Integers, weights: int, count: int, factor: float) -> None:
    """Two vectors of columns and two keys at a time, so that no sum waits for another."""
    for left in range(0, values.width, 2 * LANES):
        right = left + LANES if left + LANES < values.width else left
        a, b, c, d = fill(0.0), fill(0.0), fill(0.0), fill(0.0)
        for key in range(0, count, 2):
            weight, value = fill(read(weights, key)), row_of(values, visible[key])
            a, b = multiply_add(weight, load(value, left), a), multiply_add(weight, load(value, right), b)
            weight, value = fill(read(weights, key + 1)), row_of(values, visible[key + 1])
            c, d = multiply_add(weight, load(value, left), c), multiply_add(weight, load(value, right), d)
        store(to, left, (a + c) * fill(factor))
        store(to, right, (b + d) * fill(factor))


@inlined
def _head(matrix: Matrix, head: int, width: int) -> Matrix:
    return Matrix(matrix.address + FLOAT_BYTES * head * width, matrix.stride, width)


def attend(
    rows: int,
    out: Matrix,
    queries: Matrix,
    keys: Matrix,
    values: Matrix,
    heads: int,
    scale: float,
    direction: Matrix,
    to_past: int,
    by_root_length: int,
    batch: Batch,
) -> None:
    """Keys and values are in cells if `to_past`, and else in the rows of source tokens.

    A score is `direction · tanh(query + key)` if `direction` has a width, and else `query · key`; then times
    `scale`. With `by_root_length`, the result is multiplied by the root of the number of keys.
    """
    visible, scores = batch.visible, address_of(batch.weights)
    key_width, value_width = keys.width // heads, values.width // heads
    for row in range(rows):
        owner = batch.owners[row]
        count = batch.positions[row] + 1 if to_past else batch.lengths[owner]
        if to_past:
            visible[0] = batch.cells[row]
            for key in range(1, count):
                visible[key] = batch.earlier[visible[key - 1]]
        elif not row or owner != batch.owners[row - 1]:
            for key in range(count):
                visible[key] = batch.starts[owner] + key
        for key in range(_KEYS_AT_ONCE - 1):  # these get no weight
            visible[count + key] = visible[0]
        factor = sqrt(count) if by_root_length else 1.0
        # A stage is done for several heads, since one head's stages would wait for each other.
        span = (count + 2 * LANES - 1) // LANES * LANES  # its weights, and last their sum
        for top in range(0, heads, HEADS_AT_ONCE):
            together = min(HEADS_AT_ONCE, heads - top)
            for head in range(together):
                query, own = (
                    row_of(_head(queries, top + head, key_width), row),
                    scores + FLOAT_BYTES * head * span,
                )
                if direction.width:
                    for key in range(count):
                        write(own, key, _additive_score(query, row_of(keys, visible[key]), direction))
                elif key_width == _USUAL_HEAD:
                    _dot_scores(own, query, _head(keys, top + head, _USUAL_HEAD), visible, count)
                else:
                    _dot_scores(own, query, _head(keys, top + head, key_width), visible, count)
            for head in range(together):
                own = scores + FLOAT_BYTES * head * span
                write(own, span - 1, _exponentiate(own, count, scale))
            for head in range(together):
                own, to = scores + FLOAT_BYTES * head * span, row_of(_head(out, top + head, value_width), row)
                _mix(
                    to,
                    _head(values, top + head, value_width),
                    visible,
                    own,
                    count,
                    factor / read(own, span - 1),
                )
