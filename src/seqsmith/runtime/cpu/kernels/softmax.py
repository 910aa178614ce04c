"""The two passes over a row of logits that give its softmax's denominator."""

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
