"""Scores of texts: BLEU, chrF, ROUGE, exact match, token error rate and diversity."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unicodedata import is_normalized, normalize

import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import suggest
from seqsmith.metrics.base import CorpusMetric, Metric, References, count_references, format_signature
from seqsmith.text.scripts import UNSPACED, Casing, graphemes, lacks_word_spaces

# sacreBLEU's SentencePiece tokenizers are left out because they download a model.
BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")

_ALNUM = r"[[\p{L}\p{M}\p{N}]--\p{Variation_Selector}]"  # those selectors belong to emoji
_HAN_OR_KANA = rf"[{UNSPACED}&&[\p{{scx=Han}}\p{{scx=Hiragana}}\p{{scx=Katakana}}]]"
_UNSPACED_BUT_HAN = regex.compile(rf"[{UNSPACED}--\p{{Han}}]", regex.V1)
_HAN = regex.compile(r"\p{Han}")


def _token_pattern(single: str) -> regex.Pattern:
    """A grapheme that starts with one of `single`, or a run of other letters, marks, digits and joiners."""
    letter = f"[{_ALNUM}--{single}]"
    return regex.compile(rf"(?={single})\X|{letter}[{letter}\u200c\u200d]*", regex.V1)


# By their names in a signature. Both drop punctuation.
WORD_PATTERNS = {"alnum": _token_pattern(_HAN_OR_KANA), "grapheme": _token_pattern(UNSPACED)}


class _SacreMetric(Metric):
    """Uses the hooks for statistics that sacreBLEU's own significance tests use.

    They are private, and the same from version 2.4 to 2.6; a test holds them to its public `corpus_score`.
    """

    normalises = False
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
    """Corpus BLEU with sacreBLEU's defaults, except that text without spaces is split into characters."""

    def __init__(self, *, tokenizer: str | None = None, lowercase: bool = False) -> None:
        self._tokenizer, self._lowercase = tokenizer, lowercase
        self._use(tokenizer)

    def adapt(self, texts: Sequence[str]) -> None:
        if self._tokenizer is None and lacks_word_spaces(texts):
            sample = "".join(texts[:200])
            is_chinese = len(_HAN.findall(sample)) > 20 * len(_UNSPACED_BUT_HAN.findall(sample))
            self._use("zh" if is_chinese else "char")

    def _use(self, tokenizer: str | None) -> None:
        from sacrebleu.metrics import BLEU

        if tokenizer is not None and tokenizer not in BLEU_TOKENIZERS:
            raise InputError(
                f"unknown BLEU tokenizer '{tokenizer}'. {suggest(tokenizer, list(BLEU_TOKENIZERS))}"
            )
        try:
            # `force` silences the advice about text that looks tokenised.
            self._scorer = BLEU(tokenize=tokenizer, lowercase=self._lowercase, force=True)
        except (ImportError, RuntimeError):
            extra = f"sacrebleu[{str(tokenizer)[:2]}]"
            raise InputError(f"the BLEU tokenizer '{tokenizer}' needs MeCab: pip install '{extra}'") from None


class Chrf(_SacreMetric):
    """The F-score of character n-grams with sacreBLEU's defaults."""

    def __init__(self, *, lowercase: bool = False) -> None:
        from sacrebleu.metrics import CHRF

        self._scorer = CHRF(lowercase=lowercase)


def note_normal_forms(outputs: Sequence[str], references: References) -> None:
    """Say where outputs and references spell a letter in different ways that look the same."""

    def differs(output: str, reference: str) -> bool:
        if is_normalized("NFC", output) and is_normalized("NFC", reference):
            return False
        produced, wanted = set(graphemes(output)), set(graphemes(reference))
        alike = {normalize("NFC", letter) for letter in wanted}
        return any(normalize("NFC", letter) in alike for letter in produced - wanted)

    if count := sum(map(differs, outputs, map(" ".join, references))):
        logger.info(
            "%s of the outputs spell a letter in another Unicode normal form than their references. bleu and "
            "chrf count that as a difference, as sacreBLEU does; the other scores do not.",
            f"{count:,}",
        )


class _Tokenizing(CorpusMetric):
    """Splits texts at their spaces or, if `_by_grapheme`, into graphemes."""

    def __init__(self, *, lowercase: bool = False) -> None:
        self._lowercase, self._casing, self._by_grapheme = lowercase, Casing(), False

    def adapt(self, texts: Sequence[str]) -> None:
        self._casing = Casing.learn(texts if self._lowercase else ())

    def _tokens(self, text: str) -> list[str]:
        words = (self._casing.lower(text) if self._lowercase else text).split()
        return [letter for word in words for letter in graphemes(word)] if self._by_grapheme else words

    def signature(self, references: References | None) -> str:
        tokenizer = "grapheme" if self._by_grapheme else "whitespace"
        return format_signature(references, case="lc" if self._lowercase else "mixed", tok=tokenizer)


class ExactMatch(_Tokenizing, Metric):
    """The share of outputs that equal one of their references."""

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return int(self._tokens(output) in map(self._tokens, references)), 1

    def total(self, sums: Sequence[float]) -> float:
        matches, examples = sums
        return 100 * matches / examples


class TokenErrorRate(_Tokenizing, Metric):
    """Edits to the closest references per 100 of their tokens: the word, phone or character error rate."""

    higher_is_better = False

    def adapt(self, texts: Sequence[str]) -> None:
        """References that are mostly single strings, such as `kæts`, are counted by their symbols."""
        super().adapt(texts)
        are_single = 2 * sum(len(text.split()) - 1 for text in texts) < len(texts)
        self._by_grapheme = are_single or lacks_word_spaces(texts)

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


class Distinct(_Tokenizing):
    """Distinct n-grams per 100 n-grams of all outputs together. No n-gram spans two outputs."""

    takes_blanks = True

    def __init__(self, order: int, /, *, lowercase: bool = False) -> None:
        super().__init__(lowercase=lowercase)
        self._order = order

    def adapt(self, texts: Sequence[str]) -> None:
        super().adapt(texts)
        self._by_grapheme = lacks_word_spaces(texts)

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        ngrams: list[tuple[str, ...]] = []
        for tokens in map(self._tokens, outputs):
            ngrams += zip(*(tokens[start:] for start in range(self._order)), strict=False)
        return 100 * len(set(ngrams)) / max(len(ngrams), 1)

    def signature(self, references: References | None) -> str:
        return super().signature(None)


class _Rouge(Metric):
    """Counts lower-cased words in any script. Han and kana always count one by one."""

    _tokenizer, _casing = "alnum", Casing()

    def adapt(self, texts: Sequence[str]) -> None:
        self._tokenizer = "grapheme" if lacks_word_spaces(texts) else "alnum"
        self._casing = Casing.learn(texts)

    def _tokens(self, text: str) -> list[str]:
        return WORD_PATTERNS[self._tokenizer].findall(self._casing.lower(text))

    @abstractmethod
    def _f1(self, output: list[str], reference: list[str]) -> float: ...

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        tokens = self._tokens(output)
        return max(self._f1(tokens, self._tokens(reference)) for reference in references), 1

    def total(self, sums: Sequence[float]) -> float:
        f1, examples = sums
        return 100 * f1 / examples

    def signature(self, references: References) -> str:
        return format_signature(references, case="lc", tok=self._tokenizer, stem="no")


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
