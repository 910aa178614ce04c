"""Scores of tags, of the spans that they mark, and of segmentations into words."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.normalising import clean
from seqsmith.data.spans import OUTSIDE, Span, detect_scheme, spans_of, standard_tags
from seqsmith.metrics.base import Metric, References, format_signature
from seqsmith.metrics.classes import (
    LineMetric,
    overlap_measures,
    overlap_scores,
    percent,
    require_one_each,
    scores_by_class,
)
from seqsmith.metrics.measures import Measure
from seqsmith.text.segmentation import Notation, closed_up

SPAN_METRICS = ("precision", "recall", "f1")
_ONE_REFERENCE = [[""]]  # for a signature, which counts them


class _ItemMetric(LineMetric, Metric):
    """A score of lines of items, in one of several units."""

    def __init__(self, unit: str | None, units: Sequence[str], lowercase: bool) -> None:
        if unit is not None and unit not in units:
            raise InputError(f"unit must be {' or '.join(units)}, not {unit!r}.")
        super().__init__(lowercase)
        self.unit = unit

    def _signature(self, references: References, unit: str) -> str:
        return format_signature(references, case="lc" if self.lowercase else "mixed", unit=unit)

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        rows = _for_each(self.statistics, outputs, references)
        return self.total([sum(column) for column in zip(*rows, strict=True)])


class SpanScore(_ItemMetric):
    """Precision, recall or F1 of labelled spans, or of words. Of several references the best counts."""

    def __init__(self, name: str, unit: str | None = None, lowercase: bool = False) -> None:
        super().__init__(unit, ("spans", "words"), lowercase)
        self.name = name

    def adapt(self, texts: Sequence[str]) -> None:
        super().adapt(texts)
        self.unit = self._unit_for([texts])

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        self.unit = self._unit_for(references)
        wanted = iter(self._standard([text for texts in references for text in texts]))
        return super().corpus_score(
            self._standard(outputs), [[next(wanted) for _ in texts] for texts in references]
        )

    def _standard(self, lines: Sequence[str]) -> list[str]:
        """With tags spelled as in `B-PER`, or with spaces between words and nowhere else."""
        if self.unit == "spans":
            return list(map(" ".join, standard_tags(map(_items, lines))))
        notation = Notation.of(lines)
        return [closed_up(notation.split(line)) for line in lines] if notation != Notation() else list(lines)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        if self._unit_for([references]) == "spans":
            counts = [_count_spans(self._tags(output), self._tags(text)) for text in references]
        else:
            words = _items(self._cased(output))
            counts = [_count_words(words, _items(self._cased(text))) for text in references]
        return max(counts, key=lambda row: (overlap_scores(*row)["f1"], -row[2]))

    def total(self, sums: Sequence[float]) -> float:
        return overlap_scores(*sums)[self.name]

    def signature(self, references: References) -> str:
        return self._signature(references, self._unit_for(references))

    def _tags(self, line: str) -> list[str]:
        return [tag[0] + self._cased(tag[1:]) for tag in _items(line)]

    def _unit_for(self, references: References) -> str:
        if self.unit:
            return self.unit
        return "spans" if mark_spans([_items(text) for texts in references for text in texts]) else "words"


class Accuracy(_ItemMetric):
    """The share of right labels or sets of labels, each a whole line, or of right tags."""

    def __init__(self, unit: str = "lines", lowercase: bool = False) -> None:
        super().__init__(unit, ("lines", "tags"), lowercase)

    def adapt(self, texts: Sequence[str]) -> None:
        super().adapt(texts)
        self.takes_blanks = self.unit != "tags" and self._have_several(texts)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        output, references = self._cased(output), [self._cased(text) for text in references]
        if self.unit == "tags":
            return max(_count_tags(_items(output), _items(reference)) for reference in references)
        return self._labels(output) in map(self._labels, references), 1

    def total(self, sums: Sequence[float]) -> float:
        return percent(*sums)

    def signature(self, references: References) -> str:
        return self._signature(references, self.unit or "lines")


def mark_spans(sequences: Sequence[Sequence[str]]) -> bool:
    """Whether these are tags of a span scheme, even if they mark no span."""
    return detect_scheme(sequences) is not None or {tag for tags in sequences for tag in tags} == {OUTSIDE}


def tag_measures(outputs: References, references: References, spans: bool) -> dict[str, Measure]:
    """The `accuracy` of the tags and, with `spans`, the `precision`, `recall` and `f1` of their spans."""
    require_one_each(outputs, references)
    accuracy, counts = Accuracy("tags"), _for_each(_count_tags, outputs, references)
    statistics = np.array(counts, np.float64).reshape(-1, 2)
    measures = {"accuracy": Measure(statistics, accuracy.total, accuracy.signature(_ONE_REFERENCE))}
    if spans:
        overlaps = list(map(_overlap, map(spans_of, outputs), map(spans_of, references)))
        signature = SpanScore("f1", "spans").signature(_ONE_REFERENCE)
        measures |= overlap_measures(overlaps, signature, suits_one_example=False)
    return measures


def word_measures(outputs: Sequence[str], references: Sequence[str]) -> dict[str, Measure]:
    """The `precision`, `recall` and `f1` of segmentations, which have spaces between their words."""
    counts = _for_each(_count_words, map(_items, outputs), map(_items, references))
    return overlap_measures(counts, SpanScore("f1", "words").signature(_ONE_REFERENCE))


def span_classes(outputs: References, references: References) -> dict[str, dict[str, float]]:
    """The scores of each kind of span."""
    found, wanted = (
        {(index, span) for index, tags in enumerate(side) for span in spans_of(tags)}
        for side in (outputs, references)
    )
    return scores_by_class(*([span.label for _, span in side] for side in (found & wanted, found, wanted)))


def _for_each(
    count: Callable[[Any, Any], Sequence[float]], outputs: Iterable[Any], references: Iterable[Any]
) -> list[Sequence[float]]:
    """The counts of each example. An error gets the example's number."""
    rows = []
    for number, example in enumerate(zip(outputs, references, strict=True), 1):
        try:
            rows.append(count(*example))
        except InputError as error:
            raise InputError(f"example {number}: {error.cause}") from None
    return rows


def _items(line: str) -> list[str]:
    return re.findall(r"[^ \t\n\r\u3000]+", line)


def _count_tags(output: Sequence[str], reference: Sequence[str]) -> tuple[int, int]:
    if len(output) != len(reference):
        raise InputError(
            f"the numbers of tags differ: {len(output)} in the output and {len(reference)} in the reference. "
            "Give each word one tag."
        )
    return sum(tag == wanted for tag, wanted in zip(output, reference, strict=True)), len(reference)


def _count_spans(output: list[str], reference: list[str]) -> tuple[int, int, int]:
    _count_tags(output, reference)
    return _overlap(spans_of(output), spans_of(reference))


def _count_words(output: list[str], reference: list[str]) -> tuple[int, int, int]:
    if "".join(output) != "".join(reference):
        raise InputError(
            "the output has other characters than its reference, so they are not two segmentations of one "
            "text. For tags that mark no spans, use accuracy."
        )
    return _overlap(_word_spans(output), _word_spans(reference))


def _word_spans(words: list[str]) -> list[Span]:
    return [Span("", start, end) for start, end in pairwise(accumulate(map(len, words), initial=0))]


def _overlap(found: list[Span], wanted: list[Span]) -> tuple[int, int, int]:
    return len(set(found) & set(wanted)), len(found), len(wanted)


def span_set(spans: Iterable[Sequence[Any]]) -> set[Span]:
    return {Span(clean(label), start, end) for label, start, end in spans}


def offset_measures(outputs: Iterable[Any], references: Iterable[Any]) -> dict[str, Measure]:
    """Precision, recall and F1 of each text's spans, which are right only to the character."""
    pairs = zip(map(span_set, outputs), map(span_set, references), strict=True)
    counts = [(len(found & wanted), len(found), len(wanted)) for found, wanted in pairs]
    signature = format_signature(None, case="mixed", unit="characters")
    return overlap_measures(counts, signature, suits_one_example=False)
