"""Scores of trees: labelled brackets as evalb counts them with COLLINS.prm, and well-formedness."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from seqsmith.core.errors import InputError
from seqsmith.data.trees import (
    ROOT_LABELS,
    Tree,
    TreeError,
    parse_tree,
    tags_and_spans,
    without_empty_elements,
)
from seqsmith.metrics.base import Metric, References, format_signature

_PUNCTUATION_TAGS = (",", ":", "``", "''", ".")
_EQUAL_LABELS = {"PRT": "ADVP"}
_FUNCTION_TAGS = re.compile(r"^([^-=]+)[-=].*")


class _TreeMetric(Metric):
    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        rows = []
        for number, (output, texts) in enumerate(zip(outputs, references, strict=True), 1):
            try:
                rows.append(self.statistics(output, texts))
            except TreeError as error:
                raise InputError(f"the reference of example {number} is no tree: {error}.") from None
        return self.total([sum(column) for column in zip(*rows, strict=True)])


class BracketF1(_TreeMetric):
    """Corpus F1 of labelled brackets. An output that is no tree over the reference's words has none."""

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        tree = _parse_output(output)
        candidates = [_compare(tree, _parse(reference)) for reference in references]
        # A tie goes to the reference with fewer brackets, so that their order does not matter.
        return max(candidates, key=lambda counts: (self.total(counts), -counts[2], -counts[3]))

    def total(self, sums: Sequence[float]) -> float:
        matched, produced, wanted, malformed = sums
        return 200 * matched / (produced + wanted) if produced + wanted else 100.0 * (not malformed)

    def signature(self, references: References) -> str:
        return format_signature(references, params="collins", length="all", malformed="zero")


class WellFormed(_TreeMetric):
    """The share of outputs that are one balanced tree over exactly the words of a reference."""

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        tree, sentences = _parse_output(output), [_parse(reference).words for reference in references]
        return int(tree is not None and tree.words in sentences), 1

    def total(self, sums: Sequence[float]) -> float:
        well_formed, examples = sums
        return 100 * well_formed / examples

    def signature(self, references: References) -> str:
        return format_signature(references)


def _parse(text: str) -> Tree:
    tree = without_empty_elements(parse_tree(text))
    if not tree.words:
        raise TreeError("it has no words")
    return tree


def _parse_output(text: str) -> Tree | None:
    try:
        return _parse(text)
    except TreeError:
        return None


def _compare(output: Tree | None, reference: Tree) -> tuple[int, int, int, int]:
    """The matched, produced and wanted brackets, and whether the output is malformed."""
    tags, spans = tags_and_spans(reference)
    positions = [0, *accumulate(int(tag not in _PUNCTUATION_TAGS) for tag in tags)]
    wanted = _brackets(spans, positions)
    if output is None or output.words != reference.words:
        return 0, 0, wanted.total(), 1
    produced = _brackets(tags_and_spans(output)[1], positions)
    return (produced & wanted).total(), produced.total(), wanted.total(), 0


def _brackets(spans: list[tuple[str, int, int]], positions: list[int]) -> Counter[tuple[str, int, int]]:
    """The brackets that count. `positions` numbers the gaps between words as if without punctuation."""
    brackets: Counter[tuple[str, int, int]] = Counter()
    for label, start, end in spans:
        category = _FUNCTION_TAGS.sub(r"\1", label)
        if category not in ROOT_LABELS and positions[start] < positions[end]:
            brackets[_EQUAL_LABELS.get(category, category), positions[start], positions[end]] += 1
    return brackets
