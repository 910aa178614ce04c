"""Dropping finished sequences from a batch without copying the others."""

from typing import Any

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


def keep_in_place(rows: Any, kept: NDArray[np.int64]) -> Any:
    """`rows[kept]` of an array or a tensor, in its own memory."""
    moved = np.flatnonzero(kept != np.arange(len(kept)))
    if len(moved):
        rows[moved] = rows[kept[moved]]
    return rows[: len(kept)]
