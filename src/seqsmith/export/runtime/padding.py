"""Between packed batches and the padded ones that graphs take."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices


def real_places(lengths: Indices) -> NDArray[np.bool_]:
    return np.arange(max(1, lengths.max())) < lengths[:, None]


def padded(packed: NDArray, lengths: Indices) -> NDArray:
    """`[tokens, ...]` to `[batch, longest, ...]`, with zeros as padding. Ids become int64."""
    real = real_places(lengths)
    result = np.zeros(real.shape + packed.shape[1:], np.float32 if packed.dtype.kind == "f" else np.int64)
    result[real] = packed
    return result
