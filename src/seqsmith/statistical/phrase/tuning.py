"""Tuning the feature weights on validation sentences.

Each round translates them into lists, counts each translation's n-gram matches, and optimises the weights on
all the lists so far.
"""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.settings import Settings
from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.features import DISTORTION, FEATURES, Vector
from seqsmith.statistical.phrase.lists import NBestLists
from seqsmith.statistical.phrase.mert import minimise_error
from seqsmith.statistical.phrase.overlap import OUTPUT, REFERENCE, STATISTICS, Floats, quality
from seqsmith.statistical.phrase.table import offsets_of

ROUNDS = {"expected": 4, "mert": 8}
_WORDS = FEATURES.index("words")
_STEPS = 25
_CAUTION, _CAUTION_OF_FEW = 0.2, 40.0  # score that a change of the weights must gain: always, and in total
PROBED = 120  # sentences on which each step is checked
_PROBES, _LENGTH_TOLERANCE = 5, 0.01
_HALVINGS, _HARM = 3, 1.5  # a smaller loss on so few sentences may be chance
_LOST = 0.5  # a last search that is so far below the first shows that tuning has lost its way

# From weights to each sentence's list; or if the second argument is true, to the best of the first PROBED.
Translate = Callable[[Vector, bool], NBestLists]


class TuningSettings(Settings):
    method: Literal["expected", "mert"] | None = Field(
        default=None,
        description="expected, the default, raises the expected chrF and BLEU; mert searches lines for BLEU.",
    )
    rounds: int | None = Field(
        default=None,
        ge=0,
        description="Rounds of translating and optimising; 0 tunes nothing. Default: 4, or 8 for mert.",
    )
    nbest: int = Field(default=50, ge=2, description="Translations of each sentence in each round.")
    restarts: int = Field(default=4, ge=1, description="For mert: starting points of each round.")


def tune(
    translate: Translate,
    weights: Vector,
    free: Indices,
    settings: TuningSettings,
    seed: int,
    threads: int,
    deadline: float | None,
    report: Callable[[int, Floats], None],
) -> tuple[Vector, int]:
    """Return the tuned weights, and the number of rounds that time allowed. Only the `free` weights move.

    `report` gets each round's number and the summed statistics of the best translations before it.
    """
    assert settings.rounds is not None
    lists: NBestLists | None = None
    earlier, done = weights, 0
    searched: list[tuple[float, Vector]] = []
    while done < settings.rounds:
        began = time.monotonic()
        fresh = translate(weights, False)
        firsts = fresh.statistics[offsets_of(fresh.sizes)[:-1]]
        report(done + 1, _summed(firsts))
        searched.append((quality(_summed(firsts)), weights))
        lists = fresh if lists is None else lists.joined(fresh)
        if settings.method == "mert":
            moved = minimise_error(lists, weights, free, settings.restarts, (seed, done), threads)
        else:
            moved = maximise_expected(lists, weights, free)
        earlier, done = weights, done + 1
        weights = _checked(translate, lists, weights, moved, _WORDS in free, _summed(firsts[:PROBED]))
        # Time is kept for the caller to translate once more.
        if deadline and time.monotonic() + 1.6 * (time.monotonic() - began) > deadline:
            break
    if searched and searched[-1][0] < searched[0][0] - _LOST:
        return max(searched, key=lambda one: one[0])[1], done
    # By the third round the steps mostly go to and fro, and no whole search has checked the last one.
    return (earlier + weights) / 2 if done >= 3 else weights, done


def _summed(statistics: NDArray[np.float32]) -> Floats:
    return statistics.sum(axis=0, dtype=np.float64)


def _checked(
    translate: Translate, lists: NBestLists, old: Vector, new: Vector, rewards_words: bool, before: Floats
) -> Vector:
    """Return the new weights, or some nearer to the old ones if a search shows that they do harm."""
    for _ in range(_HALVINGS):
        adjusted, sums = _with_promised_length(translate, lists, new, _PROBES if rewards_words else 1)
        if quality(sums) > quality(before) - _HARM:
            return adjusted
        new = (old + new) / 2
    return old


def _with_promised_length(
    translate: Translate, lists: NBestLists, weights: Vector, probes: int
) -> tuple[Vector, Floats]:
    """Return the weights with a reward for words that gives the length which the lists promise; and a probe.

    A new search finds far longer and shorter translations than any list holds, so steps overshoot in length.
    Less than the references' length is never aimed at, since both scores lose by it.
    """
    scores, weights = lists.scores(weights), weights.copy()
    best = [start + scores[start:stop].argmax() for start, stop in pairwise(offsets_of(lists.sizes))]
    lengths, references = lists.statistics[best][:, [OUTPUT, REFERENCE]].T
    promised = lengths[:PROBED].sum() * max(1, references.sum() / max(1, lengths.sum()))
    step, before = 0.0, 0.0
    for _ in range(probes):
        weights[_WORDS] += step
        sums = _summed(translate(weights, True).statistics)
        excess = np.log((1 + sums[OUTPUT]) / (1 + promised))
        if abs(excess) < _LENGTH_TOLERANCE:
            break
        slope = max((excess - before) / step, 0.05) if step else 0.3  # the secant method
        step, before = np.clip(-excess / slope, -0.6, 0.6), excess
    return weights, sums


def maximise_expected(lists: NBestLists, weights: Vector, free: Indices) -> Vector:
    """Return weights under which translations that are drawn from the lists have a higher `quality`.

    This objective is smooth (Smith and Eisner 2006), so gradient ascent finds the same weights every time.
    Lists say little about weights far from those that made them, so a change costs in proportion to the
    variance that it adds to the scores. The scores' own variance is held, or sharpening them would be a gain.

    The weights of order and fluency do not become negative. Within the lists they can offset one another,
    but a new search would then be paid for scrambling its output.
    """
    offsets = offsets_of(lists.sizes)
    spread = _covariance(offsets, lists.features)[np.ix_(free, free)]
    spread += np.diag(1e-2 * np.diag(spread) + 2e-2)  # also for features that hardly vary
    start = weights[free]
    least = np.where(free >= DISTORTION, np.minimum(start, 0), -np.inf)
    caution = _CAUTION + _CAUTION_OF_FEW / len(lists.sizes)

    def evaluate(moved: Vector) -> tuple[float, Vector]:
        whole = weights.copy()
        whole[free] = moved
        chances, sums = _expectation(offsets, lists.scores(whole), lists.statistics)
        slopes = np.array([quality(sums + step) - quality(sums - step) for step in np.eye(STATISTICS)]) / 2
        gradient = _gradient(offsets, chances, lists.statistics, slopes, lists.features)[free]
        change = spread @ (moved - start)
        return quality(sums) - caution * (moved - start) @ change / 2, gradient - caution * change

    size = start @ spread @ start
    best, (value, gradient), rate = start, evaluate(start), 1.0
    for _ in range(_STEPS):
        moved = np.maximum(best + rate * _direction(spread, gradient, best <= least), least)
        moved *= np.sqrt(size / (moved @ spread @ moved)) if size else 1.0
        reached, slope = evaluate(moved)
        if reached > value:
            best, value, gradient, rate = moved, reached, slope, 1.5 * rate
        else:
            rate /= 3
    tuned = weights.copy()
    tuned[free] = best
    return tuned


def _direction(spread: Floats, gradient: Vector, at_bound: NDArray[np.bool_]) -> Vector:
    """Return the natural gradient among the weights that it would not push below their bound."""
    moving = np.ones(len(gradient), np.bool_)
    while True:
        direction = np.zeros(len(gradient))
        direction[moving] = np.linalg.solve(spread[np.ix_(moving, moving)], gradient[moving])
        if not (stuck := at_bound & (direction < 0)).any():
            return direction
        moving &= ~stuck


@compiled
def _covariance(offsets: Indices, features: NDArray[np.float32]) -> Floats:
    """Return the covariance of the features within a list, as the mean over the lists."""
    width, sentences = features.shape[1], len(offsets) - 1
    total, centred = np.zeros((width, width)), np.empty(width)
    for sentence in range(sentences):
        rows, mean = range(offsets[sentence], offsets[sentence + 1]), np.zeros(width)
        for row in rows:
            for column in range(width):
                mean[column] += features[row, column] / len(rows)
        for row in rows:
            for column in range(width):
                centred[column] = features[row, column] - mean[column]
            for column in range(width):
                share = centred[column] / (len(rows) * sentences)
                for other in range(width):
                    total[column, other] += share * centred[other]
    return total


@compiled
def _expectation(offsets: Indices, scores: Floats, statistics: NDArray[np.float32]) -> tuple[Floats, Floats]:
    """Return the softmax of each list's scores, and the sum of the lists' expected statistics."""
    chances, sums = np.empty(len(scores)), np.zeros(STATISTICS)
    for sentence in range(len(offsets) - 1):
        rows, top, total = range(offsets[sentence], offsets[sentence + 1]), -np.inf, 0.0
        for row in rows:
            top = max(top, scores[row])
        for row in rows:
            chances[row] = np.exp(scores[row] - top)
            total += chances[row]
        for row in rows:
            chances[row] /= total
            for column in range(STATISTICS):
                sums[column] += chances[row] * statistics[row, column]
    return chances, sums


@compiled
def _gradient(
    offsets: Indices,
    chances: Floats,
    statistics: NDArray[np.float32],
    slopes: Floats,
    features: NDArray[np.float32],
) -> Vector:
    """Return the gradient, by the weights, of the expected statistics times their `slopes`."""
    gradient, gains = np.zeros(features.shape[1]), np.zeros(len(chances))
    for sentence in range(len(offsets) - 1):
        rows, mean = range(offsets[sentence], offsets[sentence + 1]), 0.0
        for row in rows:
            gain = 0.0
            for column in range(STATISTICS):
                gain += slopes[column] * statistics[row, column]
            gains[row], mean = gain, mean + chances[row] * gain
        for row in rows:
            advantage = chances[row] * (gains[row] - mean)
            for column in range(len(gradient)):
                gradient[column] += advantage * features[row, column]
    return gradient
