"""Scores of predicted labels: overall, for each class, and what was confused with what."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.metrics.base import CorpusMetric, References, format_signature
from seqsmith.metrics.measures import ClassMeasure, Measure

_MACRO = {"average": "macro", "classes": "true+predicted"}


class MacroF1(CorpusMetric):
    """The mean F1 of the classes that are true or predicted at least once. Each line is one label."""

    def __init__(self, lowercase: bool = False) -> None:
        self.lowercase = lowercase

    def _label(self, line: str) -> str:
        return (line.lower() if self.lowercase else line).strip()

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        predicted = [[self._label(output)] for output in outputs]
        true = [list(map(self._label, labels)) for labels in references]
        return class_measures(predicted, true, multiple=False)["macro_f1"].value

    def signature(self, references: References) -> str:
        return format_signature(references, case="lc" if self.lowercase else "mixed", **_MACRO)


def class_measures(outputs: References, references: References, multiple: bool) -> dict[str, Measure]:
    """`accuracy`, `macro_f1` and, if an example has `multiple` labels, `micro_f1`.

    Otherwise any of an example's references is right, and no label at all is the class "".
    """
    pairs = _compared_labels(outputs, references, multiple)
    right = [100 * (output == true) for output, true in pairs]
    macro = format_signature(None, case="mixed", **_MACRO)
    measures = {
        "accuracy": Measure.mean(right, format_signature(None, match="set" if multiple else "label")),
        "macro_f1": ClassMeasure([output for output, _ in pairs], [true for _, true in pairs], macro),
    }
    if multiple:
        counts = [(len(output & true), len(output), len(true)) for output, true in pairs]
        measures["micro_f1"] = overlap_measures(counts, format_signature(None, average="micro"))["f1"]
    return measures


def class_details(outputs: References, references: References, multiple: bool) -> dict[str, Any]:
    """The scores of the `classes` in sorted order and, unless `multiple`, their `confusion`."""
    pairs = _compared_labels(outputs, references, multiple)
    scores = scores_by_class(
        (label for output, true in pairs for label in output & true),
        (label for output, _ in pairs for label in output),
        (label for _, true in pairs for label in true),
    )
    classes = {label: scores[label] for label in sorted(scores, key=_numbers_by_value)}
    if multiple:
        return {"classes": classes}
    confusion: dict[str, dict[str, int]] = {label: {} for label in classes if classes[label]["support"]}
    for (true, output), count in Counter((true, output) for (output,), (true,) in pairs).most_common():
        confusion[true][output] = count
    return {"classes": classes, "confusion": confusion}


def _compared_labels(
    outputs: References, references: References, multiple: bool
) -> list[tuple[set[str], set[str]]]:
    """The predicted and the true labels of each example, as they are scored."""
    require_one_each(outputs, references)
    if multiple:
        return list(zip(map(set, outputs), map(set, references), strict=True))
    return list(map(_single_labels, outputs, references))


def _single_labels(output: Sequence[str], references: Sequence[str]) -> tuple[set[str], set[str]]:
    predicted = next(iter(output), "")
    return {predicted}, {predicted if predicted in references else next(iter(references), "")}


def _numbers_by_value(label: str) -> tuple[bool, int, str]:
    return not label.isdecimal(), len(label) if label.isdecimal() else 0, label


def require_one_each(outputs: References, references: References) -> None:
    if len(outputs) != len(references):
        raise InputError(f"there are {len(outputs):,} outputs for {len(references):,} references.")


def scores_by_class(
    right: Iterable[str], found: Iterable[str], wanted: Iterable[str]
) -> dict[str, dict[str, float]]:
    """Precision, recall, F1 and support, from the labels of the right, the predicted and the true items."""
    hits, predicted, support = Counter(right), Counter(found), Counter(wanted)
    return {
        label: {**overlap_scores(hits[label], predicted[label], support[label]), "support": support[label]}
        for label in sorted(predicted | support)
    }


def overlap_measures(
    counts: Sequence[Sequence[float]], signature: str, suits_one_example: bool = True
) -> dict[str, Measure]:
    """Precision, recall and F1, from each example's counts of right, predicted and true items."""

    def total(name: str, sums: Sequence[float]) -> float:
        return overlap_scores(*sums)[name]

    statistics = np.array(counts, np.float64).reshape(-1, 3)
    return {
        name: Measure(statistics, partial(total, name), signature, suits_one_example=suits_one_example)
        for name in ("precision", "recall", "f1")
    }


def overlap_scores(right: float, found: float, wanted: float) -> dict[str, float]:
    """On the scale from 0 to 100. A ratio with nothing to count is 0."""
    return {
        "precision": percent(right, found),
        "recall": percent(right, wanted),
        "f1": percent(2 * right, found + wanted),
    }


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
