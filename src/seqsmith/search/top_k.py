"""The best few of many scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A NumPy array, or an accelerator's tensor, from which only the best entries travel to the host.
Scores = Any

_GROUP = 32


def on_host(scores: Scores) -> NDArray:
    return scores if isinstance(scores, np.ndarray) else scores.float().cpu().numpy()


def pick(values: NDArray, columns: NDArray[np.int64]) -> NDArray:
    """`values[row, columns[row]]` for every row."""
    return values.reshape(-1).take(columns + np.arange(0, values.size, values.shape[1])[:, None])


def _best_columns(scores: NDArray, count: int) -> NDArray[np.int64]:
    if scores.shape[1] <= 4 * count:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    return pick(best, _best_columns(pick(scores, best), count))


def top_k(scores: Scores, bonuses: NDArray[np.float64], count: int) -> tuple[NDArray, NDArray, NDArray]:
    """The `count` largest of `scores + bonuses[..., None]` for each sequence, best first.

    `scores` is `[batch, beam, symbols]`. Returns sums, beams and symbols, each `[batch, count]`.
    """
    batch, beam, symbols = scores.shape
    if not isinstance(scores, np.ndarray):
        values, candidates = (part.cpu().numpy() for part in scores.topk(min(count, symbols)))
        beams = np.broadcast_to(np.arange(beam)[:, None], candidates.shape)
    else:
        beams, candidates = _candidates(scores, bonuses, count)
        values = pick(scores.reshape(batch, -1), beams * symbols + candidates)
    values, beams, candidates = (array.reshape(batch, -1) for array in (values, beams, candidates))
    sums = values + pick(bonuses, beams)
    best = _best_columns(sums, count)
    return pick(sums, best), pick(beams, best), pick(candidates, best)


def _candidates(scores: NDArray, bonuses: NDArray[np.float64], count: int) -> tuple[NDArray, NDArray]:
    """Beams and symbols, each `[batch, candidates]`, among which the best must be."""
    batch, beam, symbols = scores.shape
    if count == 1:
        return np.tile(np.arange(beam), (batch, 1)), scores.argmax(2)
    # The best lie in the groups with the best maxima, which one vectorised pass finds, or in no group.
    groups = symbols // _GROUP if symbols >= 4 * _GROUP else 0
    beams, members = np.divmod(np.arange(beam * (symbols - groups * _GROUP)), symbols - groups * _GROUP or 1)
    beams, members = np.tile(beams, (batch, 1)), np.tile(members + groups * _GROUP, (batch, 1))
    if not groups:
        return beams, members
    maxima = scores[:, :, : groups * _GROUP].reshape(batch, beam, _GROUP, groups).max(2) + bonuses[:, :, None]
    owners, firsts = np.divmod(_best_columns(maxima.reshape(batch, -1), count), groups)
    grouped = (firsts[:, :, None] + np.arange(_GROUP) * groups).reshape(batch, -1)
    return np.concatenate([owners.repeat(_GROUP, 1), beams], 1), np.concatenate([grouped, members], 1)
