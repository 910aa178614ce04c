"""Minimum error rate training (Och 2003), which tunes the feature weights for corpus BLEU.

Each round translates into n-best lists, counts their BLEU statistics, and runs exact line searches on all the
lists so far.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqsmith.core.settings import Settings
from seqsmith.core.threads import compiled, map_in_threads
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.decoder import Translations
from seqsmith.statistical.phrase.features import Vector
from seqsmith.statistical.phrase.table import offsets_of

ORDER = 4
STATISTICS = 2 * ORDER + 1  # matches of each order, n-grams of each order, and the reference's length
_FLOOR = 0.1  # matches credited to an order that has none, so that tuning can start from anywhere

_LEAST_GAIN = 0.01  # BLEU for which another sweep is worth its time
_MOST_SWEEPS = 6
_BEYOND = 0.01  # how far past the outermost change a step goes
_NARROWEST = 1e-7  # of an interval that rounding cannot have made

Translate = Callable[[Vector, int], Iterable[Translations]]  # weights and a list's size, to all the lists

ROUNDS = 8
# N-best lists say little about weights far from those that made them, so steps have a trust region. The
# first round moves a weight by at most this share of its size plus the mean size; each later one doubles it.
_REACH, _MOST_DOUBLINGS = 0.5, 10
_JITTER = 0.3  # of a restart, as a share of the mean weight


class References(NamedTuple):
    """The reference translations of the tuning sentences."""

    text: Sequences
    counts: Indices  # for each sentence

    def statistics(self, outputs: Sequences, sentences: Indices) -> NDArray[np.int32]:
        """Return the BLEU statistics, `[outputs, STATISTICS]`, of outputs for these sentences."""
        out = np.zeros((len(outputs), STATISTICS), np.int32)
        text, own = (self.text.ids, offsets_of(self.text.lengths)), (outputs.ids, offsets_of(outputs.lengths))
        _count(*own, sentences, *text, offsets_of(self.counts), out)
        return out


@compiled
def bleu(sums: NDArray[np.int64]) -> float:
    """Return BLEU, from 0 to 100, from summed statistics."""
    if sums[0] == 0:
        return 0.0
    product = 1.0
    for order in range(ORDER):
        product *= max(sums[order], _FLOOR) / max(sums[ORDER + order], 1)
    return 100 * product ** (1 / ORDER) * np.exp(min(0.0, 1 - sums[2 * ORDER] / sums[ORDER]))


@compiled
def _occurrences(words: NDArray[np.int32], at: int, text: NDArray[np.int32], out: Indices) -> None:
    """Fill `out` with how often `text` has the n-gram of each order that starts at `words[at]`."""
    for order in range(ORDER):
        out[order] = 0
    for place in range(len(text)):
        order = 0
        while (
            order < min(ORDER, len(words) - at, len(text) - place)
            and words[at + order] == text[place + order]
        ):
            out[order] += 1
            order += 1


@compiled
def _count(
    words: NDArray[np.int32],
    offsets: Indices,
    sentences: Indices,
    text: NDArray[np.int32],
    text_offsets: Indices,
    groups: Indices,
    out: NDArray[np.int32],
) -> None:
    """Fill in BLEU statistics. An n-gram matches if a reference has it as often as the rest of the output."""
    left, given, most = np.zeros(ORDER, np.int64), np.zeros(ORDER, np.int64), np.zeros(ORDER, np.int64)
    for index in range(len(out)):
        output = words[offsets[index] : offsets[index + 1]]
        references = range(groups[sentences[index]], groups[sentences[index] + 1])
        for at in range(len(output)):
            _occurrences(output, at, output[at:], left)
            for reference in references:
                _occurrences(output, at, text[text_offsets[reference] : text_offsets[reference + 1]], given)
                for order in range(ORDER):
                    most[order] = max(most[order], given[order])
            for order in range(min(ORDER, len(output) - at)):
                out[index, order] += left[order] <= most[order]
                out[index, ORDER + order] += 1
                most[order] = 0
        closest = (1 << 62, 0)
        for reference in references:
            length = text_offsets[reference + 1] - text_offsets[reference]
            if (abs(length - len(output)), length) < closest:
                closest = (abs(length - len(output)), length)
        out[index, 2 * ORDER] = closest[1]


@dataclass(frozen=True)
class NBestLists:
    """Distinct translations of each sentence, one sentence after another."""

    sizes: Indices
    features: NDArray[np.float32]
    statistics: NDArray[np.int32]

    def joined(self, other: Self) -> Self:
        """Return the union of two rounds' lists, without repeated entries."""
        sentences = np.concatenate(
            [np.repeat(np.arange(len(self.sizes)), one.sizes) for one in (self, other)]
        )
        features = np.vstack([self.features, other.features])
        statistics = np.vstack([self.statistics, other.statistics])
        digests = np.zeros(len(sentences), np.uint64)
        for column in (*features.view(np.int32).T, *statistics.T):
            digests = digests * np.uint64(0x100000001B3) ^ column.astype(np.uint64)
        _, kept = np.unique(digests ^ sentences.astype(np.uint64) << np.uint64(40), return_index=True)
        kept = kept[np.lexsort((kept, sentences[kept]))]
        return type(self)(np.bincount(sentences[kept]), features[kept], statistics[kept])

    def scores(self, weights: Vector) -> NDArray[np.float64]:
        return _project(self.features, weights)

    def bleu(self, weights: Vector) -> float:
        """Return the BLEU of the translations that these weights choose."""
        return self.line_search(self.scores(weights), np.zeros(len(self.features)))[1]

    def line_search(
        self,
        scores: NDArray[np.float64],
        slopes: NDArray[np.float64],
        least: float = -np.inf,
        most: float = np.inf,
    ) -> tuple[float, float]:
        """Return the step within the limits for which `scores + step * slopes` choose best, and its BLEU."""
        sums, steps, changes = _envelopes(offsets_of(self.sizes), scores, slopes, self.statistics)
        order = np.argsort(steps, kind="stable")
        bounds = np.concatenate([[-np.inf], steps[order], [np.inf]]).clip(least, most)
        values = _bleu_after_each(sums, changes[order], self.statistics)
        values[np.diff(bounds) < _NARROWEST] = -1.0
        best = np.flatnonzero(values == values.max())
        nearest = best[np.argmin(np.maximum(bounds[best], -bounds[best + 1]))]
        low, high = bounds[nearest : nearest + 2]
        if low < 0 < high:
            return 0.0, values[nearest]
        step = high - _BEYOND if low == -np.inf else low + _BEYOND if high == np.inf else (low + high) / 2
        return step, values[nearest]


def optimise(
    lists: NBestLists, weights: Vector, free: Indices, random: np.random.Generator, box: tuple[Vector, Vector]
) -> tuple[Vector, float]:
    """Move the `free` weights along each axis and as many random directions, while BLEU rises.

    Each stays between its lowest and highest value in `box`.
    """
    scores, best = lists.scores(weights), lists.bleu(weights)
    for _ in range(_MOST_SWEEPS):
        before = best
        directions = np.zeros((2 * len(free), len(weights)))
        directions[:, free] = np.vstack([np.eye(len(free)), random.normal(size=(len(free), len(free)))])
        for direction in random.permutation(directions):
            direction /= np.abs(direction).sum()
            slopes = lists.scores(direction)
            moved = np.flatnonzero(direction)
            limits = np.sort([(edge - weights)[moved] / direction[moved] for edge in box], axis=0)
            step, value = lists.line_search(scores, slopes, limits[0].max(), limits[1].min())
            if value > best:
                weights, scores, best = weights + step * direction, scores + step * slopes, value
        if best < before + _LEAST_GAIN:
            break
    return weights, best


@compiled
def _project(features: NDArray[np.float32], weights: Vector) -> NDArray[np.float64]:
    out = np.empty(len(features))
    for row in range(len(features)):
        total = 0.0
        for column in range(len(weights)):
            total += features[row, column] * weights[column]
        out[row] = total
    return out


@compiled
def _envelopes(
    offsets: Indices, scores: NDArray[np.float64], slopes: NDArray[np.float64], statistics: NDArray[np.int32]
) -> tuple[Indices, NDArray[np.float64], Indices]:
    """Trace each sentence's upper envelope along a line.

    Return the summed statistics at a step of minus infinity, the steps at which a sentence's best translation
    changes, and the translations before and after each change.
    """
    sums, count = np.zeros(statistics.shape[1], np.int64), 0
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
def _bleu_after_each(sums: Indices, changes: Indices, statistics: NDArray[np.int32]) -> NDArray[np.float64]:
    values = np.empty(len(changes) + 1)
    values[0] = bleu(sums)
    for index in range(len(changes)):
        for column in range(len(sums)):
            sums[column] += statistics[changes[index, 1], column] - statistics[changes[index, 0], column]
        values[index + 1] = bleu(sums)
    return values


class TuningSettings(Settings):
    rounds: int | None = Field(
        default=None, ge=0, description="Rounds of translating and optimising; 0 tunes nothing. Default: 8."
    )
    nbest: int = Field(default=100, ge=2, description="Translations of each sentence in each round.")
    restarts: int = Field(default=4, ge=1, description="Starting points of each round's optimisation.")


def collect(batches: Iterable[Translations], references: References) -> NBestLists:
    """Return the n-best lists of translations, with their BLEU statistics."""
    sizes, features, statistics, done = [], [], [], 0
    for batch in batches:
        sentences = np.repeat(done + np.arange(len(batch.counts)), batch.counts)
        statistics.append(references.statistics(batch.words, sentences))
        features.append(batch.features.astype(np.float32))
        sizes.append(batch.counts)
        done += len(batch.counts)
    return NBestLists(np.concatenate(sizes), np.vstack(features), np.vstack(statistics))


def tune(
    translate: Translate,
    references: References,
    weights: Vector,
    free: Indices,
    settings: TuningSettings,
    seed: int,
    threads: int,
    deadline: float | None,
    report: Callable[[int, float], None],
) -> tuple[Vector, int]:
    """Return the weights whose translations had the best BLEU, and the number of rounds that time allowed.

    Only the `free` weights move. `report` gets each round's number and BLEU, from 0 for the given weights.
    """
    lists: NBestLists | None = None
    rounds = ROUNDS if settings.rounds is None else settings.rounds
    best, best_bleu, done, optimising = weights, -1.0, 0, 0.0
    while True:
        began = time.monotonic()
        fresh = collect(translate(weights, settings.nbest if done < rounds else 1), references)
        reached = bleu(fresh.statistics[offsets_of(fresh.sizes)[:-1]].sum(axis=0, dtype=np.int64))
        report(done, reached)
        if reached >= best_bleu:
            best, best_bleu = weights, reached
        # Another round optimises, which at first takes about twice as long as translating, and its result is
        # translated twice: here, and for the caller's scores.
        translating = time.monotonic() - began
        needed = 2 * translating + max(2 * translating, 1.3 * optimising)
        if done == rounds or (deadline and time.monotonic() + needed > deadline):
            return best, done
        lists = fresh if lists is None else lists.joined(fresh)
        seeds = [(seed, done, restart) for restart in range(settings.restarts)]
        found = map_in_threads(partial(_restart, lists, weights, free), seeds, threads)
        weights, done = np.mean(found, axis=0), done + 1
        optimising = time.monotonic() - began - translating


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
