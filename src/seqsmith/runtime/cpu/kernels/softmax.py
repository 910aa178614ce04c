"""Passes over a row of logits: for its peaks, for its contenders, and for its softmax's denominator."""

import math
from typing import Any

from numba import float32

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    ROUNDER,
    exponent_from_low_bits,
    fill,
    inlined,
    larger,
    load,
    multiply_add,
    store,
    total,
)
from seqsmith.kernels.cpu.primitives import lanes_above
from seqsmith.runtime.cpu.arguments import SCORES_AT_ONCE

_LOG2_E = 1 / math.log(2)


@inlined
def later_peaks(logits: int, width: int) -> Any:
    """The largest of each lane, without the row's first vector. It puts -inf after the row."""
    even = odd = fill(-math.inf)
    store(logits, width, even)
    store(logits, width + LANES, even)
    for at in range(LANES, width, 2 * LANES):
        even, odd = larger(even, load(logits, at)), larger(odd, load(logits, at + LANES))
    return larger(even, odd)


@inlined
def next_contenders(scores: int, start: int, end: int, bar: Any) -> tuple[int, int]:
    """The start of the next SCORES_AT_ONCE scores with some above the bar, and a bit for each of those."""
    for at in range(start, end, SCORES_AT_ONCE):
        peaks, contenders = load(scores, at), 0
        for offset in range(LANES, SCORES_AT_ONCE, LANES):
            peaks = larger(load(scores, at + offset), peaks)
        if lanes_above(peaks, bar):
            for offset in range(0, SCORES_AT_ONCE, LANES):
                contenders |= lanes_above(load(scores, at + offset), bar) << offset
            return at, contenders
    return end, 0


@inlined
def log_mass(logits: int, width: int, peak: Any) -> Any:
    """`log(sum(exp(logits - peak)))`. It costs much, so its exponential has a short series."""
    sums = fill(0.0)
    for at in range(0, width, LANES):
        exponent = larger(fill(-80.0), (load(logits, at) - peak) * fill(_LOG2_E))
        rounded = exponent + fill(ROUNDER)
        rest = exponent - (rounded - fill(ROUNDER))
        # 2^rest, to within 3e-6
        series = multiply_add(rest, fill(0.009582853), fill(0.055906428))
        series = multiply_add(multiply_add(series, rest, fill(0.240240986)), rest, fill(0.693124193))
        sums = multiply_add(multiply_add(series, rest, fill(1.0)), exponent_from_low_bits(rounded), sums)
    return float32(math.log(total(sums)))
