"""The scores of classes as aligned plain text."""

from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len

from seqsmith.pages.plain_table import aligned

_MOST_MATRIX_CLASSES = 12
_MOST_CONFUSIONS = 15
_MOST_MATRIX_WIDTH = 100


def class_table(scores: Mapping[str, Any]) -> list[str]:
    """A line for each class of `class_scores`, below a heading."""
    rows = [
        [_shown(label), *(f"{row[key]:.2f}" for key in ("precision", "recall", "f1")), f"{row['support']:,}"]
        for label, row in scores["classes"].items()
    ]
    return aligned([["class", "precision", "recall", "f1", "support"], *rows], text_columns={0})


def confusion_table(scores: Mapping[str, Any]) -> list[str]:
    """The confusion matrix, or the most frequent confusions of many classes. Nothing for multiple labels."""
    confusion, labels = scores.get("confusion"), list(scores["classes"])
    if not confusion:
        return []
    return _matrix(confusion, labels) if len(labels) <= _MOST_MATRIX_CLASSES else _most_frequent(confusion)


def _matrix(confusion: Mapping[str, Mapping[str, int]], labels: list[str]) -> list[str]:
    counts = [[f"{confusion.get(true, {}).get(predicted, 0):,}" for predicted in labels] for true in labels]

    def table(row_names: list[str], column_names: list[str]) -> list[str]:
        rows = [[name, *row] for name, row in zip(row_names, counts, strict=True)]
        return aligned([["true \\ predicted", *column_names], *rows], text_columns={0})

    names = list(map(_shown, labels))
    lines = table(names, names)
    if cell_len(lines[0]) <= _MOST_MATRIX_WIDTH:
        return lines
    numbers = [f"({number})" for number in range(1, len(names) + 1)]
    return table([f"{number} {name}" for number, name in zip(numbers, names, strict=True)], numbers)


def _most_frequent(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    cells = [(true, other, count) for true, row in confusion.items() for other, count in row.items()]
    errors = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    if not errors:
        return ["No class was confused with another."]
    rows = [[_shown(true), _shown(other), f"{count:,}"] for true, other, count in errors[:_MOST_CONFUSIONS]]
    lines = aligned([["true", "predicted", "count"], *rows], text_columns={0, 1})
    if rest := errors[_MOST_CONFUSIONS:]:
        lines.append(f"Errors in other pairs of classes: {sum(count for _, _, count in rest):,}")
    return lines


def _shown(label: str) -> str:
    return label or "(none)"
