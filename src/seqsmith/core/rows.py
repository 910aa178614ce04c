"""Dropping finished sequences from a batch without copying the others."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def filling_gaps(stays: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The rows that stay, in the order that moves the fewest: the last ones take the places left free."""
    kept = np.flatnonzero(stays)
    if len(kept) == len(stays):
        return kept
    order, gaps = np.arange(len(kept)), np.flatnonzero(~stays[: len(kept)])
    order[gaps] = kept[len(kept) - len(gaps) :]
    return order


def keep_in_place(arrays: Iterable[NDArray], kept: NDArray[np.int64]) -> list[NDArray]:
    """`array[kept]` of each, in its own memory."""
    places = (kept != np.arange(len(kept))).nonzero()[0]
    origins, results = kept[places], []
    for array in arrays:
        array[places] = array[origins]
        results.append(array[: len(kept)])
    return results
