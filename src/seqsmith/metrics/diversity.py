"""How varied the outputs are. References play no part."""

from collections.abc import Sequence

from seqsmith.metrics.base import CorpusMetric, References, format_signature


class Distinct(CorpusMetric):
    """Distinct n-grams per 100 n-grams of all outputs together. No n-gram spans two outputs."""

    def __init__(self, order: int, /, *, lowercase: bool = False) -> None:
        self._order, self._lowercase = order, lowercase

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        ngrams: list[tuple[str, ...]] = []
        for output in outputs:
            tokens = (output.lower() if self._lowercase else output).split()
            ngrams += zip(*(tokens[start:] for start in range(self._order)), strict=False)
        return 100 * len(set(ngrams)) / max(len(ngrams), 1)

    def signature(self, references: References) -> str:
        return format_signature(None, case="lc" if self._lowercase else "mixed", tok="whitespace")
