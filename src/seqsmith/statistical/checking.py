"""Checks stored arrays before they reach a compiled loop, which checks no bounds itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def checked_array(
    arrays: Mapping[str, NDArray], name: str, kind: Any, *shape: int | None, signed: bool = False
) -> NDArray:
    """Return the named array if it has this type and shape, and finite values; else raise `ValueError`.

    None in the shape stands for any length.
    """
    array = arrays[name]
    if (
        array.dtype != kind
        or array.ndim != len(shape)
        or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
        or not np.isfinite([array.min(initial=0), array.max(initial=0)]).all()
        or (not signed and array.min(initial=0) < 0)
    ):
        raise ValueError(f"the array '{name}' does not fit the rest of the model")
    return array
