"""Minimum error rate training (Och 2003): exact line searches for the weights with the best corpus BLEU."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled, map_in_threads
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.features import Vector
from seqsmith.statistical.phrase.lists import NBestLists
from seqsmith.statistical.phrase.overlap import Floats, bleu
from seqsmith.statistical.phrase.table import offsets_of

_LEAST_GAIN = 0.01  # BLEU for which another sweep is worth its time
_MOST_SWEEPS = 6
_BEYOND = 0.01  # how far past the outermost change a step goes
_NARROWEST = 1e-7  # of an interval that rounding cannot have made
# N-best lists say little about weights far from those that made them, so steps have a trust region. The
# first round moves a weight by at most this share of its size plus the mean size; each later one doubles it.
_REACH, _MOST_DOUBLINGS = 0.5, 10
_JITTER = 0.3  # of a restart, as a share of the mean weight


def minimise_error(
    lists: NBestLists, weights: Vector, free: Indices, restarts: int, seed: tuple[int, int], threads: int
) -> Vector:
    """Return the mean of the optima from several starts. `seed` ends with the number of earlier rounds."""
    seeds = [(*seed, restart) for restart in range(restarts)]
    return np.mean(map_in_threads(partial(_restart, lists, weights, free), seeds, threads), axis=0)


def _restart(lists: NBestLists, weights: Vector, free: Indices, seed: tuple[int, int, int]) -> Vector:
    """Return one optimum, scaled like `weights`. The mean of several is steadier than the best of them."""
    random, scale = np.random.default_rng(seed), np.abs(weights).sum() or 1.0
    start, (_, done, restart) = weights / scale, seed
    reach = _REACH * 2 ** min(done, _MOST_DOUBLINGS) * (np.abs(start) + 1 / len(free))
    box = start - reach, start + reach
    if restart:
        start[free] += random.normal(0, _JITTER / len(free), len(free))
    found = optimise(lists, start.clip(*box), free, random, box)[0]
    return found * scale / (np.abs(found).sum() or 1.0)


def optimise(
    lists: NBestLists, weights: Vector, free: Indices, random: np.random.Generator, box: tuple[Vector, Vector]
) -> tuple[Vector, float]:
    """Move the `free` weights along each axis and as many random directions, while BLEU rises.

    Each stays between its lowest and highest value in `box`.
    """
    scores = lists.scores(weights)
    best = line_search(lists, scores, np.zeros(len(scores)))[1]
    for _ in range(_MOST_SWEEPS):
        before = best
        directions = np.zeros((2 * len(free), len(weights)))
        directions[:, free] = np.vstack([np.eye(len(free)), random.normal(size=(len(free), len(free)))])
        for direction in random.permutation(directions):
            direction /= np.abs(direction).sum()
            slopes = lists.scores(direction)
            moved = np.flatnonzero(direction)
            limits = np.sort([(edge - weights)[moved] / direction[moved] for edge in box], axis=0)
            step, value = line_search(lists, scores, slopes, limits[0].max(), limits[1].min())
            if value > best:
                weights, scores, best = weights + step * direction, scores + step * slopes, value
        if best < before + _LEAST_GAIN:
            break
    return weights, best


def line_search(
    lists: NBestLists,
    scores: Floats,
    slopes: Floats,
    least: float = -np.inf,
    most: float = np.inf,
) -> tuple[float, float]:
    """Return the step within the limits for which `scores + step * slopes` choose best, and its BLEU."""
    sums, steps, changes = _envelopes(offsets_of(lists.sizes), scores, slopes, lists.statistics)
    order = np.argsort(steps, kind="stable")
    bounds = np.concatenate([[-np.inf], steps[order], [np.inf]]).clip(least, most)
    values = _bleu_after_each(sums, changes[order], lists.statistics)
    values[np.diff(bounds) < _NARROWEST] = -1.0
    best = np.flatnonzero(values == values.max())
    nearest = best[np.argmin(np.maximum(bounds[best], -bounds[best + 1]))]
    low, high = bounds[nearest : nearest + 2]
    if low < 0 < high:
        return 0.0, values[nearest]
    step = high - _BEYOND if low == -np.inf else low + _BEYOND if high == np.inf else (low + high) / 2
    return step, values[nearest]


@compiled
def _envelopes(
    offsets: Indices, scores: Floats, slopes: Floats, statistics: NDArray[np.float32]
) -> tuple[Floats, Floats, Indices]:
    """Trace each sentence's upper envelope along a line.

    Return the summed statistics at a step of minus infinity, the steps at which a sentence's best translation
    changes, and the translations before and after each change.
    """
    sums, count = np.zeros(statistics.shape[1]), 0
    steps, changes = np.empty(len(scores)), np.empty((len(scores), 2), np.int64)
    for sentence in range(len(offsets) - 1):
        rows = range(offsets[sentence], offsets[sentence + 1])
        top = offsets[sentence]
        for row in rows:
            if slopes[row] < slopes[top] or (slopes[row] == slopes[top] and scores[row] > scores[top]):
                top = row
        for column in range(len(sums)):
            sums[column] += statistics[top, column]
        while True:  # on to the line that overtakes this one first
            step, successor, score, slope = np.inf, top, scores[top], slopes[top]
            for row in rows:
                crossing = (score - scores[row]) / (slopes[row] - slope) if slopes[row] > slope else np.inf
                if crossing < step:
                    step, successor = crossing, row
            if successor == top:
                break
            steps[count], changes[count, 0], changes[count, 1] = step, top, successor
            top, count = successor, count + 1
    return sums, steps[:count], changes[:count]


@compiled
def _bleu_after_each(sums: Floats, changes: Indices, statistics: NDArray[np.float32]) -> Floats:
    values = np.empty(len(changes) + 1)
    values[0] = bleu(sums)
    for index in range(len(changes)):
        for column in range(len(sums)):
            sums[column] += statistics[changes[index, 1], column] - statistics[changes[index, 0], column]
        values[index + 1] = bleu(sums)
    return values
