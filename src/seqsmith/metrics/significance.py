"""Paired bootstrap resampling (Koehn 2004), with sacreBLEU's resamples, intervals and p-values.

Where a system has several training runs, the uncertainty of their mean is added to that of the test set.
Scores from cross-validation get wider intervals: see `Folds`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import stdev

import numpy as np
from numpy.typing import NDArray

from seqsmith.metrics.measures import Floats, Measure

RESAMPLES, SEED, LEVEL = 1000, 12345, 0.05
# Fewer examples that all favour one side do so by chance more often than LEVEL.
FEWEST_DIFFERING = 6
_WEIGHTS_AT_ONCE = 2_000_000


def _resamples(examples: int) -> Iterator[Floats]:
    """How often each example is drawn, `[some resamples, examples]`."""
    random, rows = np.random.default_rng(SEED), max(1, _WEIGHTS_AT_ONCE // examples)
    for done in range(0, RESAMPLES, rows):
        drawn = random.integers(examples, size=(min(rows, RESAMPLES - done), examples))
        yield np.array([np.bincount(row, minlength=examples) for row in drawn], np.float64)


def _interval(draws: Floats) -> tuple[float, float]:
    ordered, tail = np.sort(draws), int(len(draws) * LEVEL / 2)
    return float(ordered[tail]), float(ordered[-tail - 1])


@dataclass(frozen=True)
class Folds:
    """How the examples were cross-validated. Those of a group, such as duplicates, are resampled as one."""

    numbers: NDArray[np.int64]  # each example's fold
    groups: NDArray[np.int64]

    def select(self, rows: NDArray) -> "Folds":
        return Folds(self.numbers[rows], np.unique(self.groups[rows], return_inverse=True)[1])

    def scores(self, runs: Sequence[Measure]) -> Floats:
        """The mean of the runs on each fold."""
        masks = (self.numbers == np.unique(self.numbers)[:, None]).astype(np.float64)
        return np.mean([run.scores(masks) for run in runs], 0)


def _widened(draws: Floats, value: float, by_fold: Floats) -> Floats:
    """Resampling misses that training varies, and that folds share training data.

    So the variance is at least that of the folds' mean, times the correction of Nadeau and Bengio (2003).
    """
    by_fold = by_fold[np.isfinite(by_fold)]
    if (count := len(by_fold)) < 2 or not draws.var():
        return draws
    variance = max(draws.var(), by_fold.var(ddof=1) / count) * (1 + count / (count - 1))
    return value + (draws - value) * np.sqrt(variance / draws.var())


@dataclass(frozen=True)
class Estimate:
    """A system's score: the mean of its runs."""

    runs: Sequence[Measure]
    value: float
    resampled: Floats  # the mean on each resample of the test set
    seed_errors: Floats  # draws of how far that mean lies from the mean over all seeds; zeros for one run
    by_fold: Floats  # empty without cross-validation
    independent: int  # how many examples, or groups of them, were resampled

    def interval(self) -> tuple[float, float]:
        low, high = _interval(_widened(self.resampled, self.value, self.by_fold) + self.seed_errors)
        if len(self.by_fold) and self.runs[0].most == 100:  # few examples cannot show that nothing goes wrong
            low = min(low, 100 * (LEVEL / 2) ** (1 / self.independent))
        return max(low, 0.0), min(high, self.runs[0].most)


def estimate(systems: Sequence[Sequence[Measure]], folds: Folds | None = None) -> list[Estimate]:
    """An estimate for each system from its runs, all on the same resamples of the same examples."""
    parts: list[list[Floats]] = [[] for _ in systems]
    count = len(systems[0][0]) if folds is None else int(folds.groups.max()) + 1
    for drawn in _resamples(count):
        weights = drawn if folds is None else drawn[:, folds.groups]
        for own, runs in zip(parts, systems, strict=True):
            own.append(np.mean([run.scores(weights) for run in runs], 0))
    estimates = []
    for number, (own, runs) in enumerate(zip(parts, systems, strict=True)):
        values, errors = np.sort([run.value for run in runs]), np.zeros(RESAMPLES)
        if len(runs) > 1:  # Student's t, since few runs also say little about their spread
            draws = np.random.default_rng([SEED, number]).standard_t(len(runs) - 1, RESAMPLES)
            errors = draws * (stdev(values.tolist()) / np.sqrt(len(runs)))
        value = float(values.mean())
        resampled = np.nan_to_num(np.concatenate(own), nan=value)
        by_fold = np.zeros(0) if folds is None else folds.scores(runs)
        estimates.append(Estimate(runs, value, resampled, errors, by_fold, count))
    return estimates


@dataclass(frozen=True)
class Difference:
    """The first system's score less the second's."""

    difference: float
    low: float
    high: float
    p_value: float
    differing_examples: int
    # sacreBLEU's p is in effect one-sided, and a few examples can make it small. So a clear difference also
    # needs an interval that excludes zero, and enough differing examples.
    clear: bool


def paired_test(first: Estimate, second: Estimate) -> Difference:
    """The difference between two systems, with its 95% interval and p-value."""
    gap, resampled = first.value - second.value, first.resampled - second.resampled
    resampled = _widened(resampled, gap, first.by_fold - second.by_fold)
    errors, sizes = first.seed_errors - second.seed_errors, np.abs(resampled)
    extreme = np.count_nonzero(sizes - sizes.mean() > abs(gap))
    if errors.any() or len(first.by_fold):
        extreme = max(extreme, np.count_nonzero(np.abs(resampled - gap + errors) >= abs(gap)))
    # With no gap at all sacreBLEU counts no resample as larger, and so reports its smallest p.
    p_value = float(extreme + 1) / (RESAMPLES + 1) if gap else 1.0
    low, high = _interval(resampled + errors)
    differing = int(np.any([one.differs(other) for one in first.runs for other in second.runs], 0).sum())
    clear = p_value < LEVEL and low * high > 0 and differing >= FEWEST_DIFFERING
    return Difference(gap, low, high, p_value, differing, clear)
