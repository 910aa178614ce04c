"""The best few of many scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A NumPy array, or an accelerator's tensor, from which only the best entries travel to the host.
Scores = Any

_GROUP = 16


def _sorted_top(scores: NDArray, count: int) -> NDArray[np.int64]:
    if scores.shape[1] <= 4 * count:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    return np.take_along_axis(best, _sorted_top(np.take_along_axis(scores, best, 1), count), 1)


def top_k(scores: Scores, count: int) -> tuple[NDArray, NDArray[np.int64]]:
    """The `count` largest values in each row of `[rows, columns]`, best first, and their columns."""
    rows, columns = scores.shape
    count = min(count, columns)
    if not isinstance(scores, np.ndarray):
        values, indices = scores.topk(count)
        return values.cpu().numpy(), indices.cpu().numpy()
    groups = columns // _GROUP
    if count == 1:
        best = scores.argmax(1)[:, None]
    elif groups < 4 * count:
        best = _sorted_top(scores, count)
    else:
        # The best columns lie in the groups with the best maxima, which one vectorised pass finds.
        maxima = scores[:, : groups * _GROUP].reshape(rows, _GROUP, groups).max(1)
        members = (_sorted_top(maxima, count)[:, :, None] + np.arange(_GROUP) * groups).reshape(rows, -1)
        leftover = np.broadcast_to(np.arange(groups * _GROUP, columns), (rows, columns % _GROUP))
        candidates = np.concatenate([members, leftover], 1)
        best = np.take_along_axis(
            candidates, _sorted_top(np.take_along_axis(scores, candidates, 1), count), 1
        )
    return np.take_along_axis(scores, best, 1), best
