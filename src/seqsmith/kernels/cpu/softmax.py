"""The softmax of one query's attention scores."""

from math import inf

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import exp, fill, first, inlined, larger, largest, load, store, total


@inlined
def softmax_row(scores: int, keys: int, scale: float) -> None:
    """`softmax(scores * scale)` in place. The row is filled with zeros up to a multiple of `LANES`."""
    top = fill(-inf)
    for at in range(0, keys, LANES):
        top = first(keys - at, larger(top, load(scores, at)), top)
    top, sums = largest(top), fill(0.0)
    for at in range(0, keys, LANES):
        powers = first(keys - at, exp((load(scores, at) - top) * fill(scale)), fill(0.0))
        store(scores, at, powers)
        sums = sums + powers
    inverse = fill(1 / total(sums))
    for at in range(0, keys, LANES):
        store(scores, at, load(scores, at) * inverse)
