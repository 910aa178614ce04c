"""Kernels that work row by row: sums, dropout, activations, layer norm, rotary positions and the loss."""

from math import log, sqrt
from typing import Any

from numba import float32

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import Integers, Matrix
from seqsmith.kernels.cpu.lanes import (
    Lanes,
    exp,
    fill,
    first,
    keep_at_random,
    larger,
    largest,
    load,
    multiply_add,
    primitive,
    read,
    store,
    total,
    write,
)
from seqsmith.kernels.cpu.primitives import address_of, enter, first_lane, row_of, tanh
from seqsmith.kernels.cpu.training import Step

__all__ = ["activate", "add", "add_up", "normalise", "rotate", "run", "softmax_errors"]

_, _START, _SIZE, _NEXT_START, _NEXT_SIZE, _ARGUMENTS = range(len(Step) + 1)


def run(code: Integers, numbers: Integers, tokens: int, starts: Integers, steps: int, backwards: int) -> None:
    """Make the calls before a loop, those of each of its steps, and those after it.

    `code` begins with where each of the three starts, and where the last ends. A call is a kernel's address,
    the number of its arguments, and a `Word` for each. `starts` has each step's first row, and twice the end.
    """
    for turn in range(steps + 2):
        section = (turn > 0) + (turn > steps)
        numbers[_START], numbers[_SIZE] = 0, tokens
        if section == 1:
            step = steps - turn if backwards else turn - 1
            numbers[_START], numbers[_SIZE] = starts[step], starts[step + 1] - starts[step]
            numbers[_NEXT_START], numbers[_NEXT_SIZE] = starts[step + 1], starts[step + 2] - starts[step + 1]
        at = code[section]
        while at < code[section + 1]:
            kernel, count = code[at], code[at + 1]
            at += 2
            for index in range(_ARGUMENTS, _ARGUMENTS + count):
                numbers[index] = numbers[code[at]] + code[at + 1] + numbers[code[at + 2]] * code[at + 3]
                at += 4
            enter(kernel, address_of(numbers) + 8 * _ARGUMENTS)


def add(rows: int, out: Matrix, values: Matrix, addend: Matrix, seed: int, rate: float) -> None:
    """`dropout(values) + addend`. Values at address 0 are zeros. The mask is a hash of each index.

    Any width from `LANES` on will do, if `out` is neither of the others.
    """
    threshold, factor = int(rate * 2**32) - 2**31, fill(1 / (1 - rate))
    for row in range(rows):
        for start in range(0, out.width, LANES):
            at = min(start, out.width - LANES)
            sums = load(row_of(values, row), at) if values.address else fill(0.0)
            if rate:
                sums = keep_at_random(seed + row * out.width + at, threshold, sums * factor)
            store(row_of(out, row), at, sums + load(row_of(addend, row), at) if addend.address else sums)


def add_up(rows: int, out: Matrix, values: Matrix) -> None:
    """Add all rows to the one row of `out`."""
    for row in range(rows):
        for at in range(0, out.width, LANES):
            store(out.address, at, load(out.address, at) + load(row_of(values, row), at))


@primitive(Lanes, Lanes, Lanes)
def _where_positive(builder: Any, tested: Any, values: Any) -> Any:
    """Zero the values where `tested` is not above zero. A NaN counts as above."""
    return builder.select(builder.fcmp_unordered(">", tested, tested.type(None)), values, values.type(None))


def activate(rows: int, values: Matrix, grads: Matrix, is_tanh: int) -> None:
    """Apply ReLU or tanh in place. Given `grads`, `values` are its results, and the gradients pass back."""
    for row in range(rows):
        to = row_of(grads if grads.address else values, row)
        for at in range(0, values.width, LANES):
            value, changed = load(row_of(values, row), at), load(to, at)
            if not is_tanh:
                store(to, at, _where_positive(value, changed))
            else:
                store(to, at, changed * (fill(1.0) - value * value) if grads.address else tanh(value))


def normalise(
    rows: int,
    out: Matrix,
    inputs: Matrix,
    gains: Matrix,
    biases: Matrix,
    moments: Matrix,
    epsilon: float,
    input_grads: Matrix,
    addend: Matrix,
    gain_grads: Matrix,
) -> None:
    """Layer norm or, given `input_grads`, its backward pass, where `out` holds its own gradient.

    `moments` keeps each row's mean and inverse deviation. The gradients of the gains are added to.
    """
    width, share = out.width, float32(1 / out.width)
    for row in range(0 if input_grads.address else rows):  # apart, so that the rows' long waits overlap
        origin, sums, squares = row_of(inputs, row), fill(0.0), fill(0.0)
        for at in range(0, width, LANES):
            sums = sums + load(origin, at)
        centre = total(sums) * share
        for at in range(0, width, LANES):
            centred = load(origin, at) - fill(centre)
            squares = multiply_add(centred, centred, squares)
        write(row_of(moments, row), 0, centre)
        write(row_of(moments, row), 1, float32(1) / sqrt(total(squares) * share + float32(epsilon)))
    for row in range(rows):
        origin, own = row_of(inputs, row), row_of(out, row)
        mean, scale = fill(read(row_of(moments, row), 0)), fill(read(row_of(moments, row), 1))
        if not input_grads.address:
            for at in range(0, width, LANES):
                standard = (load(origin, at) - mean) * scale
                store(own, at, multiply_add(standard, load(gains.address, at), load(biases.address, at)))
            continue
        sums = products = fill(0.0)
        for at in range(0, width, LANES):
            standard, grad = (load(origin, at) - mean) * scale, load(own, at)
            store(gain_grads.address, at, multiply_add(grad, standard, load(gain_grads.address, at)))
            grad = grad * load(gains.address, at)
            sums, products = sums + grad, multiply_add(grad, standard, products)
        sums, products = fill(total(sums) * share), fill(total(products) * share) * scale
        for at in range(0, width, LANES):
            grad = (
                load(own, at) * load(gains.address, at) - sums - (load(origin, at) - mean) * products
            ) * scale
            store(
                row_of(input_grads, row), at, grad + load(row_of(addend, row), at) if addend.address else grad
            )


def rotate(rows: int, values: Matrix, angles: Matrix, sign: float) -> None:
    """Rotary positions, in place. A row of `angles` is as wide as a head: the cosines, then the sines."""
    half = angles.width // 2
    for row in range(rows):
        own = row_of(values, row)
        for at in range(0, half, LANES):
            cosines, sines = load(row_of(angles, row), at), load(row_of(angles, row), half + at) * fill(sign)
            place = at
            while place < values.width:
                low, high = load(own, place), load(own, place + half)
                store(own, place, low * cosines - high * sines)
                store(own, place + half, high * cosines + low * sines)
                place += angles.width


def softmax_errors(rows: int, logits: Matrix, targets: Integers, smoothing: float, losses: int) -> None:
    """Write each row's cross-entropy, and turn its logits into its gradient, at any width from `LANES` on.

    A row's last LANES are read apart as `tail`, in which the first `overlap` are repeats.
    """
    classes = logits.width
    whole = (classes - 1) // LANES * LANES
    overlap = whole + LANES - classes
    for row in range(rows):
        own, target = row_of(logits, row), targets[row]
        top = tail = load(own, classes - LANES)
        sums = first(overlap, fill(0.0), tail)
        for at in range(0, whole, LANES):
            top, sums = larger(top, load(own, at)), sums + load(own, at)
        top = largest(top)
        expected = (1 - smoothing) * read(own, target) + smoothing * total(sums) / classes
        tail = exp(tail - top)
        sums = first(overlap, fill(0.0), tail)
        for at in range(0, whole, LANES):
            powers = exp(load(own, at) - top)
            store(own, at, powers)
            sums = sums + powers
        inverse, smoothed = fill(1 / total(sums)), fill(-smoothing / classes)
        for at in range(0, whole, LANES):
            store(own, at, multiply_add(load(own, at), inverse, smoothed))
        store(own, classes - LANES, multiply_add(tail, inverse, smoothed))
        write(own, target, read(own, target) - (1 - smoothing))
        write(losses, row, first_lane(top) + log(total(sums)) - expected)
