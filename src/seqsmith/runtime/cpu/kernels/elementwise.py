"""Kernels that work on each row by itself: activations, arithmetic, layer norm and rotary positions."""

from math import sqrt
from typing import Any

from numba import float32

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import exp, fill, first, inlined, larger, load, multiply_add, store, total
from seqsmith.kernels.cpu.primitives import magnitude, row_of, sigmoid, tanh
from seqsmith.runtime.cpu.arguments import Function, Integers, Matrix, Operator

__all__ = ["activate", "combine", "lstm", "normalise", "rotate"]

_RELU, _GELU, _TANH, _SIGMOID = map(int, (Function.RELU, Function.GELU, Function.TANH, Function.SIGMOID))
_ADD, _SUBTRACT, _MULTIPLY = map(int, (Operator.ADD, Operator.SUBTRACT, Operator.MULTIPLY))


@inlined
def _gelu(x: Any) -> Any:
    """With formula 7.1.26 of Abramowitz and Stegun for the normal distribution's tail, to within 1e-7."""
    size = magnitude(x)
    t = fill(1.0) / multiply_add(size, fill(0.3275911 * 0.5**0.5), fill(1.0))
    series = multiply_add(multiply_add(t, fill(1.061405429), fill(-1.453152027)), t, fill(1.421413741))
    series = multiply_add(multiply_add(series, t, fill(-0.284496736)), t, fill(0.254829592))
    return larger(fill(0.0), x) - size * fill(0.5) * series * t * exp(x * x * fill(-0.5))


def activate(rows: int, out: Matrix, inputs: Matrix, function: int, factor: float) -> None:
    """`function(inputs) * factor`."""
    factors = fill(factor)
    for row in range(rows):
        origin, to = row_of(inputs, row), row_of(out, row)
        for at in range(0, out.width, LANES):
            x = load(origin, at)
            if function == _RELU:
                x = larger(fill(0.0), x)
            elif function == _GELU:
                x = _gelu(x)
            elif function == _TANH:
                x = tanh(x)
            elif function == _SIGMOID:
                x = sigmoid(x)
            store(to, at, x * factors)


def combine(rows: int, out: Matrix, left: Matrix, right: Matrix, operator: int, factor: float) -> None:
    """`operator(left, right) * factor`."""
    factors = fill(factor)
    for row in range(rows):
        lefts, rights, to = row_of(left, row), row_of(right, row), row_of(out, row)
        for at in range(0, out.width, LANES):
            a, b = load(lefts, at), load(rights, at)
            if operator == _ADD:
                a = a + b
            elif operator == _SUBTRACT:
                a = a - b
            elif operator == _MULTIPLY:
                a = a * b
            else:
                a = larger(a, b)
            store(to, at, a * factors)


def lstm(rows: int, out: Matrix, updated: Matrix, gates: Matrix, cells: Matrix) -> None:
    """The next outputs and cells. A row of `gates` admits, forgets, holds the candidate, and emits."""
    width = out.width
    for row in range(rows):
        own, old, new, to = row_of(gates, row), row_of(cells, row), row_of(updated, row), row_of(out, row)
        for at in range(0, width, LANES):
            admitted = sigmoid(load(own, at)) * tanh(load(own, 2 * width + at))
            store(new, at, sigmoid(load(own, width + at)) * load(old, at) + admitted)
        for at in range(0, width, LANES):  # apart, so that no step waits for the one before
            store(to, at, sigmoid(load(own, 3 * width + at)) * tanh(load(new, at)))


def normalise(rows: int, out: Matrix, inputs: Matrix, gains: Matrix, biases: Matrix) -> None:
    """Layer norm."""
    width, zeros, rest = out.width, fill(0.0), out.width % LANES
    share, whole = float32(1 / width), width - rest
    for row in range(rows):
        origin, to, sums, squares = row_of(inputs, row), row_of(out, row), zeros, zeros
        for at in range(0, whole, LANES):
            sums = sums + load(origin, at)
        if rest:
            sums = sums + first(rest, load(origin, whole), zeros)
        mean = fill(total(sums) * share)
        for at in range(0, whole, LANES):
            centred = load(origin, at) - mean
            squares = multiply_add(centred, centred, squares)
        if rest:
            centred = first(rest, load(origin, whole) - mean, zeros)
            squares = multiply_add(centred, centred, squares)
        scale = fill(float32(1) / sqrt(total(squares) * share + float32(1e-5)))
        for at in range(0, width, LANES):
            standard = (load(origin, at) - mean) * scale
            store(to, at, multiply_add(standard, load(gains.address, at), load(biases.address, at)))


def rotate(rows: int, out: Matrix, inputs: Matrix, angles: Matrix, positions: Integers) -> None:
    """Rotary positions. A row of `angles` is as wide as a head: the cosines, then the sines."""
    half = angles.width // 2
    for row in range(rows):
        origin, to, turn = row_of(inputs, row), row_of(out, row), row_of(angles, positions[row])
        low = 0
        while low < out.width:
            high = low + half
            for at in range(0, half, LANES):
                cosines, sines = load(turn, at), load(turn, half + at)
                store(to, low + at, load(origin, low + at) * cosines - load(origin, high + at) * sines)
            for at in range(0, half, LANES):  # afterwards, since the first half may overrun into it
                cosines, sines = load(turn, at), load(turn, half + at)
                store(to, high + at, load(origin, high + at) * cosines + load(origin, low + at) * sines)
            low = high + half
