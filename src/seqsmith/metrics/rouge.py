"""ROUGE (Lin 2004): the mean F1 of each output against its best reference, without stemming."""

import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cache

from rapidfuzz.distance import LCSseq

from seqsmith.metrics.base import Metric, References, format_signature

_ONE_TOKEN_EACH = ("CJK UNIFIED", "CJK COMPATIBILITY", "HIRAGANA", "KATAKANA")


class _Rouge(Metric):
    @abstractmethod
    def _f1(self, output: list[str], reference: list[str]) -> float: ...

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        tokens = _tokenize(output)
        return max(self._f1(tokens, _tokenize(reference)) for reference in references), 1

    def total(self, sums: Sequence[float]) -> float:
        f1, examples = sums
        return 100 * f1 / examples

    def signature(self, references: References) -> str:
        return format_signature(references, case="lc", tok="alnum", stem="no")


class RougeN(_Rouge):
    """Overlap of n-grams."""

    def __init__(self, order: int, /) -> None:
        self._order = order

    def _f1(self, output: list[str], reference: list[str]) -> float:
        produced, wanted = self._ngrams(output), self._ngrams(reference)
        return 2 * (produced & wanted).total() / max(produced.total() + wanted.total(), 1)

    def _ngrams(self, tokens: list[str]) -> Counter[tuple[str, ...]]:
        return Counter(zip(*(tokens[start:] for start in range(self._order)), strict=False))


class RougeL(_Rouge):
    """The longest common subsequence of the whole texts."""

    def _f1(self, output: list[str], reference: list[str]) -> float:
        return 2 * LCSseq.similarity(output, reference) / max(len(output) + len(reference), 1)


def _tokenize(text: str) -> list[str]:
    """Lower-cased runs of letters, marks and digits in any script. Han and kana count one by one."""
    return "".join(map(_spaced, text.lower())).split()


@cache
def _spaced(character: str) -> str:
    name = unicodedata.name(character, "")
    # Variation selectors are marks, but belong to emoji, which count as punctuation.
    if unicodedata.category(character)[0] not in "LMN" or name.startswith("VARIATION SELECTOR"):
        return " "
    return f" {character} " if name.startswith(_ONE_TOKEN_EACH) else character
