"""Choosing the weights: translate, add the n-best lists to the earlier ones, optimise, and again."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from pydantic import Field

from seqsmith.core.compiling import map_in_threads
from seqsmith.core.settings import Settings
from seqsmith.data.batching import Indices
from seqsmith.statistical.phrase.bleu import References, bleu
from seqsmith.statistical.phrase.decoder import Translations
from seqsmith.statistical.phrase.features import Vector
from seqsmith.statistical.phrase.mert import Lists, optimise
from seqsmith.statistical.phrase.table import offsets_of

Translate = Callable[[Vector, int], Iterable[Translations]]  # weights and a list's size, to all the lists

ROUNDS = 8
# Lists say little about weights far from those that made them, and a free step can ruin a round. So the
# first moves a weight by at most this share of its size plus the mean size; each later one by twice as much.
_REACH, _MOST_DOUBLINGS = 0.5, 10
_JITTER = 0.3  # of a restart, as a share of the mean weight


class TuningSettings(Settings):
    rounds: int | None = Field(
        default=None, ge=0, description="Rounds of translating and optimising; 0 tunes nothing. Default: 8."
    )
    nbest: int = Field(default=100, ge=2, description="Translations of each sentence in each round.")
    restarts: int = Field(default=4, ge=1, description="Starting points of each round's optimisation.")


def collect(batches: Iterable[Translations], references: References) -> Lists:
    sizes, features, statistics, done = [], [], [], 0
    for batch in batches:
        sentences = np.repeat(done + np.arange(len(batch.counts)), batch.counts)
        statistics.append(references.statistics(batch.words, sentences))
        features.append(batch.features.astype(np.float32))
        sizes.append(batch.counts)
        done += len(batch.counts)
    return Lists(np.concatenate(sizes), np.vstack(features), np.vstack(statistics))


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
    """The weights whose translations had the best BLEU, and the number of rounds that the time allowed.

    Only the `free` weights move. `report` gets each round's number and BLEU, from 0 for the given weights.
    """
    lists: Lists | None = None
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


def _restart(lists: Lists, weights: Vector, free: Indices, seed: tuple[int, int, int]) -> Vector:
    """One optimum, scaled like `weights`. The mean of several is steadier than the best of them."""
    random, scale = np.random.default_rng(seed), np.abs(weights).sum() or 1.0
    start, (_, done, restart) = weights / scale, seed
    reach = _REACH * 2 ** min(done, _MOST_DOUBLINGS) * (np.abs(start) + 1 / len(free))
    box = start - reach, start + reach
    if restart:
        start[free] += random.normal(0, _JITTER / len(free), len(free))
    found = optimise(lists, start.clip(*box), free, random, box)[0]
    return found * scale / (np.abs(found).sum() or 1.0)
