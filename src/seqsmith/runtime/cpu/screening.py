"""Finding a float32 output layer's best symbol with products in int8, which take about half as long.

Rounding moves each logit by no more than a known bound. So only the symbols that come that close to the best
can be the best, and only their logits are worked out in float32. The choice is exactly that of float32.
"""

import numpy as np

from seqsmith.kernels.cpu import processor
from seqsmith.runtime.cpu.operations import constant, linear_in_integers
from seqsmith.runtime.cpu.program import ROWS, Space, Value
from seqsmith.runtime.cpu.stored import Dense, to_int8

_WIDEST = 128  # the bound loosens with the width, and lets more symbols through


def is_worth_screening(output: Dense) -> bool:
    has_byte_products = processor.has("avx2") or processor.has("dotprod")
    return has_byte_products and output.weight.shape[1] <= _WIDEST and bool(np.isfinite(output.weight).all())


def screen(hidden: Value, output: Dense) -> None:
    """Leave logits in SCORES whose best, with or without the control symbols, is that of `logits`."""
    scores = linear_in_integers(hidden, output, hidden.program.new(len(output.bias), space=Space.SCORES))
    rounded = np.multiply(*to_int8(output.weight))
    error, size = (float(np.linalg.norm(rows, axis=1).max()) for rows in (output.weight - rounded, rounded))
    hidden.program.call("output.rescore", ROWS, scores, hidden, *map(constant, output), error, size)
