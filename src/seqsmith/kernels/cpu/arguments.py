"""The arguments of kernels. Each is passed as 64-bit words: a number, an address, or a tuple of them."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from seqsmith.kernels.cpu import LANES

# An array to its caller, and a pointer to the kernel.
Integers = Annotated[Any, np.int64]
Floats = Annotated[Any, np.float32]
Doubles = Annotated[Any, np.float64]

FLOAT_BYTES = 4


def padded(width: int) -> int:
    """The least multiple of `LANES` that holds `width` floats."""
    return -(-width // LANES) * LANES


class Matrix(NamedTuple):
    """Rows of floats."""

    address: int
    stride: int  # bytes from one row to the next; 0 repeats one row
    width: int
