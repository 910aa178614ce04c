"""Scores of texts: BLEU, chrF, ROUGE, exact match, token error rate and diversity."""

import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from rapidfuzz.distance import LCSseq, Levenshtein

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import suggest
from seqsmith.metrics.base import CorpusMetric, Metric, References, count_references, format_signature

# sacreBLEU's SentencePiece tokenizers are left out because they download a model.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")

# Thai, Lao, Myanmar, Khmer, kana and Han
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


class _SacreMetric(Metric):
    """Uses the hooks for statistics that sacreBLEU's own significance tests use.

    They are private, and the same from version 2.4 to 2.6; a test holds them to its public `corpus_score`.
    """

    _scorer: Any

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return self._scorer._extract_corpus_statistics([output], [[text] for text in references])[0]

    def total(self, sums: Sequence[float]) -> float:
        # BLEU's logarithms put a perfect score a rounding error above 100.
        return min(100.0, self._scorer._compute_score_from_stats(list(sums)).score)

    def signature(self, references: References) -> str:
        self._scorer.num_refs = count_references(references) or -1
        return str(self._scorer.get_signature())


class Bleu(_SacreMetric):
    """Corpus BLEU with sacreBLEU's defaults."""

    def __init__(self, *, tokenizer: str | None = None, lowercase: bool = False) -> None:
        from sacrebleu.metrics import BLEU

        if tokenizer is not None and tokenizer not in BLEU_TOKENIZERS:
            raise InputError(
                f"unknown BLEU tokenizer '{tokenizer}'. {suggest(tokenizer, list(BLEU_TOKENIZERS))}"
            )
        self._default_tokenizer = tokenizer is None
        try:
            # `force` silences the advice about text that looks tokenised.
            self._scorer = BLEU(tokenize=tokenizer, lowercase=lowercase, force=True)
        except (ImportError, RuntimeError):
            extra = f"sacrebleu[{str(tokenizer)[:2]}]"
            raise InputError(f"the BLEU tokenizer '{tokenizer}' needs MeCab: pip install '{extra}'") from None

    def signature(self, references: References) -> str:
        if self._default_tokenizer and _lacks_word_spaces(references):
            logger.warning(
                "The references have no spaces between words, so BLEU means little with the default "
                "tokenizer. Choose zh, ja-mecab or char, or use chrF."
            )
        return super().signature(references)


class Chrf(_SacreMetric):
    """The F-score of character n-grams with sacreBLEU's defaults."""

    def __init__(self, *, lowercase: bool = False) -> None:
        from sacrebleu.metrics import CHRF

        self._scorer = CHRF(lowercase=lowercase)


def _lacks_word_spaces(references: References) -> bool:
    sample = " ".join(texts[0] for texts in references[:200])
    return len(_UNSPACED_SCRIPT.findall(sample)) > max(len(sample) / 2, 4 * len(sample.split()))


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
