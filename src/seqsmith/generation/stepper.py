"""The step function that a search sees, and the array operations that searches share."""

import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# A NumPy array, or an accelerator's tensor, from which only the best entries travel to the host.
Scores = Any

_GROUPS_PER_WINNER = 4
_FEW = 1024  # scores, which are quicker to sort than to sift
_IN_CACHE = 2**17  # scores, which are quicker to read again than to pick from
_ROUNDING, _LOWEST = 1e-6, -1e30


def on_host(scores: Scores) -> NDArray:
    return scores if isinstance(scores, np.ndarray) else scores.float().cpu().numpy()


def beside(scores: Scores, others: Scores) -> Scores:
    """`others`, on the device that holds `scores`."""
    if isinstance(scores, np.ndarray):
        return on_host(others)
    return scores.new_tensor(others) if isinstance(others, np.ndarray) else others.to(scores)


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
        sums, beams, ranks = top_k(values, bonuses, count)
        return sums, beams, pick(candidates.reshape(batch, -1), beams * values.shape[2] + ranks)
    if count == beam == 1:
        best = scores.argmax(2)
        return pick(scores[:, 0], best) + bonuses, np.zeros_like(best), best
    places = _contenders(scores, bonuses, count)
    if places is None:
        sums = (scores + bonuses[:, :, None]).reshape(batch, -1)
        best = _best_columns(sums, count)
        return pick(sums, best), *np.divmod(best, symbols)
    rows = places // symbols
    sums, owners = scores.take(places) + bonuses.take(rows), rows // beam
    best = np.lexsort((-sums, owners))[owners.searchsorted(np.arange(batch))[:, None] + np.arange(count)]
    return sums[best], rows[best] % beam, places[best] % symbols


def _contenders(scores: NDArray, bonuses: NDArray[np.float64], count: int) -> NDArray[np.int64] | None:
    """The flat places of a few scores, at least `count` for each sequence, among which the best must be.

    They are those that reach the lowest of the `count` best maxima of groups. None if that does not help.
    """
    batch, beam, symbols = scores.shape
    size = min(symbols, symbols * beam // (_GROUPS_PER_WINNER * count))
    if scores.size <= _FEW or size < 4:
        return None
    starts = np.arange(0, symbols, size)
    maxima = (np.maximum.reduceat(scores, starts, 2) + bonuses[:, :, None]).reshape(batch, -1)
    best = maxima.argsort()[:, -count:]
    peaks = maxima[np.arange(batch)[:, None], best]
    is_sparse = not math.isfinite(peaks.sum())  # constraints left fewer groups than that
    bars = np.fmax(peaks[:, :1], _LOWEST) if is_sparse else peaks[:, :1]
    lowest = (bars - _ROUNDING * (1 + abs(bars)) - bonuses).astype(scores.dtype)
    if scores.size <= _IN_CACHE:
        places = (scores >= lowest[:, :, None]).ravel().nonzero()[0]
    else:  # Only those groups are read again. The last is short, so its window starts in the group before.
        beams, starts = best // len(starts), starts[best % len(starts)]
        rows, windows = beams + beam * np.arange(batch)[:, None], np.minimum(starts, symbols - size)
        members = sliding_window_view(scores.ravel(), size)[rows * symbols + windows]
        groups, offsets = np.divmod((members >= lowest.take(rows)[:, :, None]).ravel().nonzero()[0], size)
        found = windows.take(groups) + offsets
        places = np.sort((rows.take(groups) * symbols + found)[found >= starts.take(groups)])
    if is_sparse:
        return np.union1d(places, np.arange(0, scores.size, beam * symbols)[:, None] + np.arange(count))
    return places


class Stepper(Protocol):
    """A model in the middle of decoding a batch. It starts with one beam for each sequence."""

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        """Feed `[batch, beam]` tokens; get log-probabilities, `[batch, beam, symbols]`, to use up."""

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        """Go on with `sequences` (`[batch]`), and for each with its `beams` (`[batch, beam]`).

        The sequences keep their order unless some have left.
        """


class Constraint(ABC):
    """A stepper that rules out some of another's tokens. The others keep the model's own probabilities.

    `states` is `[batch, beam, ...]` and follows the beams; `rows` tells which of the batch's original
    sequences each row is. A search may go on feeding a beam that it has given up, with any token.
    """

    def __init__(self, inner: Stepper, batch: int) -> None:
        self._inner = inner
        self.rows = np.arange(batch)
        self.states: NDArray = np.zeros((batch, 1, 0), np.int64)

    @abstractmethod
    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        """Take in the `tokens` just written (START at position 0), and set forbidden `scores` to -inf."""

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        scores = self._inner.step(tokens, position)
        self.restrict(scores, tokens, position)
        return scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self.rows, self.states = self.rows[sequences], self.states[sequences[:, None], beams]
        self._inner.select(sequences, beams)


def filling_gaps(stays: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The rows that stay, in the order that moves the fewest: the last ones take the places left free."""
    kept = np.flatnonzero(stays)
    if len(kept) == len(stays):
        return kept
    order, gaps = np.arange(len(kept)), np.flatnonzero(~stays[: len(kept)])
    order[gaps] = kept[len(kept) - len(gaps) :]
    return order
