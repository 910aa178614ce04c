"""Laying out a confusion matrix for the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

FEW_CLASSES = 8  # which fit a phone
_MOST_CLASSES, _LISTED = 100, 10


@dataclass(frozen=True)
class Matrix:
    classes: list[str]  # those shown, in order
    left_out: int
    counts: Counter[tuple[str, str]]  # by true and predicted class
    totals: Counter[str]  # by true class
    commonest: list[tuple[str, str, int]]  # errors

    def strength(self, true: str, predicted: str) -> float:
        """How dark a cell is, from 0 to 1. A single error in a large class stays visible."""
        return round(0.12 + 0.88 * (self.counts[true, predicted] / self.totals[true]) ** 0.6, 2)


def matrix(cells: Sequence[Sequence[Any]]) -> Matrix:
    """Of many classes, those that are confused with each other become neighbours."""
    counts, totals = Counter({(true, predicted): count for true, predicted, count in cells}), Counter[str]()
    links: dict[str, Counter[str]] = {name: Counter() for pair in sorted(counts) for name in pair}
    for (true, predicted), count in counts.items():
        totals[true] += count
        if true != predicted:
            links[true][predicted] += count
            links[predicted][true] += count
    left = sorted(links, key=lambda name: -links[name].total())[:_MOST_CLASSES]
    classes = (
        sorted(left, key=lambda name: (len(name) * name.isdecimal(), name))
        if len(left) <= FEW_CLASSES
        else []
    )
    while len(classes) < min(len(links), _MOST_CLASSES):
        classes.append(max(left, key=lambda name: sum(links[name][other] for other in classes[-2:])))
        left.remove(classes[-1])
    errors = [
        (true, predicted, count) for (true, predicted), count in counts.most_common() if true != predicted
    ]
    return Matrix(classes, len(links) - len(classes), counts, totals, errors[:_LISTED])
