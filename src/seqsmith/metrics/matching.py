"""Scores that compare whitespace-separated tokens position by position."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from seqsmith.metrics.base import Metric, References, format_signature


class _TokenMetric(Metric):
    def __init__(self, *, lowercase: bool = False) -> None:
        self._lowercase = lowercase

    def signature(self, references: References) -> str:
        return format_signature(references, case="lc" if self._lowercase else "mixed", tok="whitespace")

    def _tokens(self, text: str) -> list[str]:
        return (text.lower() if self._lowercase else text).split()


class ExactMatch(_TokenMetric):
    """The share of outputs that equal one of their references."""

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return int(self._tokens(output) in map(self._tokens, references)), 1

    def total(self, sums: Sequence[float]) -> float:
        matches, examples = sums
        return 100 * matches / examples


class TokenErrorRate(_TokenMetric):
    """Edits to the closest references per 100 of their tokens: the word or phone error rate."""

    higher_is_better = False

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        tokens = self._tokens(output)
        candidates = [
            (Levenshtein.distance(tokens, other), len(other)) for other in map(self._tokens, references)
        ]
        # A tie goes to the longer reference, so that their order does not matter.
        return min(candidates, key=lambda candidate: (candidate[0], -candidate[1]))

    def total(self, sums: Sequence[float]) -> float:
        edits, length = sums
        return 100 * edits / length if length else 100.0 * bool(edits)
