"""Storing arrays in fewer bytes, with nothing lost: in a narrower type, or as an index into their values."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 2**16  # bytes; a smaller array is stored as it is
_NARROWER = {"f": ("float16",), "i": ("uint8", "uint16", "int32"), "u": ("uint8", "uint16")}
_INDEX = "index"
_SAMPLE = 50_000  # rows that show whether values recur


def rounded(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the values to about three digits, which `pack` stores in half the space."""
    return np.where(abs(values) < 1000, values.clip(-1000, 1000).astype(np.float16), values)


def pack(arrays: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return what `unpack` turns into these arrays. After a colon, a name says what its array stands for."""
    packed = {}
    for name, array in arrays.items():
        if array.nbytes < _SMALLEST:
            packed[name] = array
            continue
        values = _narrowest(array)
        if (coded := _coded(values)) and sum(part.nbytes for part in coded) < 0.8 * values.nbytes:
            values, packed[f"{name}:{_INDEX}"] = coded
        packed[f"{name}:{array.dtype.name}"] = values
    return packed


def unpack(packed: Mapping[str, NDArray]) -> dict[str, NDArray]:
    arrays = {}
    for key, values in packed.items():
        name, _, kind = key.partition(":")
        if kind != _INDEX:
            array, index = values.astype(kind or values.dtype, copy=False), packed.get(f"{name}:{_INDEX}")
            if index is not None and (index.ndim != 1 or array[0].nbytes > 64):
                raise ValueError(f"the array '{name}' has an impossible shape")
            arrays[name] = array if index is None else array.take(index, axis=0)
    return arrays


def _narrowest(array: NDArray) -> NDArray:
    with np.errstate(over="ignore"):
        for kind in _NARROWER.get(array.dtype.kind, ()):
            if np.array_equal(narrow := array.astype(kind), array):
                return narrow
    return array


def _coded(array: NDArray) -> tuple[NDArray, NDArray] | None:
    """Return the distinct rows and the index of each row among them; None if few rows recur."""
    if array[0].nbytes == 1:
        return None
    some = _row_hashes(array[:: 1 + len(array) // _SAMPLE])
    if len(np.unique(some)) > (256 if array[0].nbytes == 2 else len(some) / 2):
        return None
    hashes = _row_hashes(array)
    distinct = np.unique(hashes)
    index = _narrowest(np.searchsorted(distinct, hashes))
    rows = np.empty((len(distinct), *array.shape[1:]), array.dtype)
    rows[index] = array
    return (rows, index) if np.array_equal(rows.take(index, axis=0), array) else None  # hashes may collide


def _row_hashes(array: NDArray) -> NDArray[np.unsignedinteger]:
    bits = np.ascontiguousarray(array).view(f"u{array.itemsize}")
    if bits.ndim == 1:
        return bits
    hashes = np.zeros(len(bits), np.uint64)
    for column in bits.T:
        hashes = (hashes ^ hashes >> np.uint64(29) ^ column) * np.uint64(0x2545F4914F6CDD1D)
    return hashes
