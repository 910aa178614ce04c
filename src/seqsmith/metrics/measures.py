"""One system's score, kept as the statistics of each example so that any selection can be scored again."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqsmith.metrics.base import Metric, References

Floats = NDArray[np.float64]


@dataclass(eq=False)
class Measure:
    """`total` turns the column sums of `statistics`, `[examples, columns]`, into the score."""

    statistics: Floats
    total: Callable[[Sequence[float]], float]
    signature: str
    higher_is_better: bool = True
    most: float = 100.0
    suits_one_example: bool = True

    @classmethod
    def of(cls, metric: Metric, outputs: Sequence[str], references: References) -> "Measure":
        """An example without a reference adds nothing to the sums."""
        outputs, references = metric.prepare(outputs, references)
        rows = [row for row, texts in enumerate(references) if texts]
        counted = [metric.statistics(outputs[row], references[row]) for row in rows]
        statistics = np.zeros((len(outputs), len(counted[0])))
        statistics[rows], signature = counted, metric.signature(references)
        higher = metric.higher_is_better
        return cls(statistics, metric.total, signature, higher, 100.0 if higher else math.inf)

    @classmethod
    def mean(cls, values: ArrayLike, signature: str, most: float = 100.0) -> "Measure":
        own = np.asarray(values, np.float64)
        return cls(
            np.stack([own, np.ones_like(own)], 1), lambda sums: sums[0] / sums[1], signature, most=most
        )

    def __len__(self) -> int:
        return len(self.statistics)

    @cached_property
    def value(self) -> float:
        return float(self.scores(np.ones((1, len(self))))[0])

    def scores(self, weights: Floats) -> Floats:
        """A score for each row of `weights`, which says how often each example counts."""
        return self.totals(weights @ self.statistics)

    def totals(self, sums: Floats) -> Floats:
        """The score for each row of summed statistics; NaN where there is nothing to divide by."""

        def total(row: Sequence[float]) -> float:
            try:
                return self.total(row)
            except ZeroDivisionError:
                return math.nan

        return np.array([total(row) for row in sums.tolist()], np.float64)

    def differs(self, other: "Measure") -> NDArray[np.bool_]:
        """Which examples count differently for another system."""
        return (self.statistics != other.statistics).any(1)


class ClassMeasure(Measure):
    """Macro F1. A column for each class could take gigabytes, so only the labels that occur are listed."""

    def __init__(self, outputs: Sequence[Collection[str]], wanted: Sequence[Collection[str]], signature: str):
        super().__init__(np.empty((len(outputs), 0)), sum, signature, suits_one_example=False)
        self._outputs, numbers = outputs, dict[str, int]()
        cells = [
            (row, numbers.setdefault(label, len(numbers)), label in found and label in true)
            for row, (found, true) in enumerate(zip(outputs, wanted, strict=True))
            for label in sorted([*found, *true])
        ]
        self._rows, self._classes, self._right = np.array(cells, np.int64).reshape(-1, 3).T

    def scores(self, weights: Floats) -> Floats:
        scores = np.zeros(len(weights))
        for index, row in enumerate(weights):
            own = row[self._rows]
            listed, right = np.bincount(self._classes, own), np.bincount(self._classes, own * self._right)
            if listed.any():
                scores[index] = 100 * np.mean(right[listed > 0] / listed[listed > 0])
        return scores

    def differs(self, other: Measure) -> NDArray[np.bool_]:
        assert isinstance(other, ClassMeasure)
        return np.array([own != theirs for own, theirs in zip(self._outputs, other._outputs, strict=True)])
