"""Scores of tags, of the spans that they mark, and of segmentations into words."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.spans import OUTSIDE, Span, detect_scheme, spans_of
from seqsmith.metrics.base import Metric, References, format_signature
from seqsmith.metrics.classes import overlap_scores, percent

SPAN_METRICS = ("precision", "recall", "f1")


class _ItemMetric(Metric):
    """A score of lines of items, in one of several units."""

    def __init__(self, unit: str | None, units: Sequence[str], lowercase: bool) -> None:
        if unit is not None and unit not in units:
            raise InputError(f"unit must be {' or '.join(units)}, not {unit!r}.")
        self.unit, self.lowercase = unit, lowercase

    def _cased(self, text: str) -> str:
        return text.lower() if self.lowercase else text

    def _signature(self, references: References, unit: str) -> str:
        return format_signature(references, case="lc" if self.lowercase else "mixed", unit=unit)

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        rows = []
        for number, example in enumerate(zip(outputs, references, strict=True), 1):
            try:
                rows.append(self.statistics(*example))
            except InputError as error:
                raise InputError(f"example {number}: {error.cause}") from None
        return self.total([sum(column) for column in zip(*rows, strict=True)])


class SpanScore(_ItemMetric):
    """Precision, recall or F1 of labelled spans, or of words. Of several references the best counts."""

    def __init__(self, name: str, unit: str | None = None, lowercase: bool = False) -> None:
        super().__init__(unit, ("spans", "words"), lowercase)
        self.name = name

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        if self.unit is None:
            metric = SpanScore(self.name, self._unit_for(references), self.lowercase)
            return metric.corpus_score(outputs, references)
        return super().corpus_score(outputs, references)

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
    """The share of right labels, each a whole line, or of right tags."""

    def __init__(self, unit: str = "lines", lowercase: bool = False) -> None:
        super().__init__(unit, ("lines", "tags"), lowercase)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        output, references = self._cased(output), [self._cased(text) for text in references]
        if self.unit == "tags":
            return max(_count_tags(_items(output), _items(reference)) for reference in references)
        return output.strip() in map(str.strip, references), 1

    def total(self, sums: Sequence[float]) -> float:
        return percent(*sums)

    def signature(self, references: References) -> str:
        return self._signature(references, self.unit or "lines")


def mark_spans(sequences: Sequence[Sequence[str]]) -> bool:
    """Whether these are tags of a span scheme, even if they mark no span."""
    return detect_scheme(sequences) is not None or {tag for tags in sequences for tag in tags} == {OUTSIDE}


def tag_scores(
    outputs: Sequence[Sequence[str]], references: Sequence[Sequence[str]], spans: bool
) -> dict[str, Any]:
    """`accuracy`, with `spans` also `precision`, `recall`, `f1` and those of `classes`, and `signatures`."""
    if len(outputs) != len(references):
        raise InputError(f"there are {len(outputs):,} outputs for {len(references):,} references.")
    right_tags = 0
    for number, (output, reference) in enumerate(zip(outputs, references, strict=True), 1):
        try:
            right_tags += _count_tags(output, reference)[0]
        except InputError as error:
            raise InputError(f"example {number}: {error.cause}") from None
    scores: dict[str, Any] = {"accuracy": percent(right_tags, sum(map(len, references)))}
    one_reference = [[""]]
    signatures = {"accuracy": Accuracy("tags").signature(one_reference)}
    if spans:
        scores |= _scores_by_class(outputs, references)
        signatures |= dict.fromkeys(SPAN_METRICS, SpanScore("f1", "spans").signature(one_reference))
    return scores | {"signatures": signatures}


def _scores_by_class(outputs: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> dict[str, Any]:
    found, wanted = (
        {(index, span) for index, tags in enumerate(side) for span in spans_of(tags)}
        for side in (outputs, references)
    )
    right, given, support = (
        Counter(span.label for _, span in side) for side in (found & wanted, found, wanted)
    )
    classes = {
        label: {**overlap_scores(right[label], given[label], support[label]), "support": support[label]}
        for label in sorted(given | support)
    }
    return {**overlap_scores(right.total(), given.total(), support.total()), "classes": classes}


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
