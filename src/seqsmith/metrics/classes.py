"""Scores of predicted labels: overall, for each class, and what was confused with what."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.metrics.base import CorpusMetric, References, format_signature
from seqsmith.metrics.measures import ClassMeasure, Measure
from seqsmith.text.scripts import Casing

_MACRO = {"average": "macro", "classes": "true+predicted"}
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")  # as pandas writes one in a column with gaps


class LineMetric(CorpusMetric):
    """A score of lines that hold labels or tags. Several labels on a line have tabs between them."""

    def __init__(self, lowercase: bool) -> None:
        self.lowercase, self._casing = lowercase, Casing()

    def adapt(self, texts: Sequence[str]) -> None:
        self._casing = Casing.learn(texts if self.lowercase else ())

    def _cased(self, text: str) -> str:
        return self._casing.lower(text) if self.lowercase else text

    def _labels(self, line: str) -> frozenset[str]:
        labels = filter(None, map(str.strip, self._cased(line).split("\t")))
        return frozenset(_WHOLE_NUMBER.sub(r"\1", label) for label in labels)

    def _have_several(self, lines: Iterable[str]) -> bool:
        return any(len(self._labels(line)) > 1 for line in lines)


class LabelF1(LineMetric):
    """The `micro` F1, or the `macro` mean F1 of the classes that are true or predicted at least once."""

    def __init__(self, average: str, /, lowercase: bool = False) -> None:
        super().__init__(lowercase)
        self._average = average

    def adapt(self, texts: Sequence[str]) -> None:
        super().adapt(texts)
        self.takes_blanks = self._have_several(texts)  # a text may then have no label

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        predicted = list(map(self._labels, outputs))
        true = [
            max(map(self._labels, lines), key=lambda labels: (labels == own, len(labels & own)))
            for own, lines in zip(predicted, references, strict=True)
        ]
        multiple = self._average == "micro" or any(len(labels) > 1 for labels in predicted + true)
        measures = class_measures(list(map(sorted, predicted)), list(map(sorted, true)), multiple)
        return measures[f"{self._average}_f1"].value

    def signature(self, references: References) -> str:
        fields = _MACRO if self._average == "macro" else {"average": "micro"}
        return format_signature(references, case="lc" if self.lowercase else "mixed", **fields)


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
