"""The scores of the COCO caption evaluation that need no Java: BLEU, ROUGE-L and CIDEr-D."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.normalising import clean
from seqsmith.metrics import coco
from seqsmith.metrics.base import CorpusMetric, Metric, References, format_signature
from seqsmith.metrics.coco import ORDERS, Example, Sentence, coco_tokens
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.text import WORD_PATTERNS, RougeL
from seqsmith.text.scripts import lacks_word_spaces

AUTO = "auto"
_TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "coco": coco_tokens,
    "grapheme": lambda text: WORD_PATTERNS["grapheme"].findall(text.lower()),
    "none": str.split,
}


class CaptionReader:
    """Tokenises texts. `auto` is COCO's tokenizer, unless the `references` have no spaces between words."""

    def __init__(self, tokenizer: str = AUTO, references: Iterable[str] = ()) -> None:
        if tokenizer == AUTO:
            tokenizer = "grapheme" if lacks_word_spaces(references) else "coco"
        if tokenizer not in _TOKENIZERS:
            raise InputError(
                f"COCO's scores have no tokenizer '{tokenizer}'. "
                "Choose coco, grapheme for text without spaces, or none for text that is already tokenised."
            )
        self._split = _TOKENIZERS[tokenizer]
        self.fields = {"case": "mixed" if tokenizer == "none" else "lc", "tok": tokenizer}  # for a signature

    def sentence(self, text: str) -> Sentence:
        return Sentence(self._split(clean(text)))

    def example(self, output: str, references: Sequence[str]) -> Example:
        return self.sentence(output), [self.sentence(text) for text in references]


class _CaptionMetric(CorpusMetric):
    def __init__(self, *, tokenizer: str = AUTO) -> None:
        self._tokenizer, self._reader = tokenizer, CaptionReader(tokenizer)

    def adapt(self, texts: Sequence[str]) -> None:
        self._reader = CaptionReader(self._tokenizer, texts)


class CocoBleu(_CaptionMetric, Metric):
    """Corpus BLEU up to an order, without smoothing."""

    def __init__(self, order: int, /, *, tokenizer: str = AUTO) -> None:
        super().__init__(tokenizer=tokenizer)
        self._order = order

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return coco.bleu_statistics(*self._reader.example(output, references))

    def total(self, sums: Sequence[float]) -> float:
        return coco.bleu_from_sums(sums, self._order)

    def signature(self, references: References) -> str:
        return format_signature(references, **self._reader.fields, reflen="closest")


class CocoRougeL(_CaptionMetric, Metric):
    """The mean F-score of the longest common subsequence, which favours recall."""

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return coco.rouge_l(*self._reader.example(output, references)), 1

    def total(self, sums: Sequence[float]) -> float:
        return 100 * sums[0] / sums[1]

    def signature(self, references: References) -> str:
        return format_signature(references, **self._reader.fields, beta=str(coco.RECALL_WEIGHT))


class Cider(_CaptionMetric):
    """CIDEr-D (Vedantam et al. 2015), with document frequencies from the given references."""

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        return fmean(_cider_of_each(list(map(self._reader.example, outputs, references))))

    def signature(self, references: References) -> str:
        idf = "references" if len(references) > 1 else "none"
        return format_signature(references, **self._reader.fields, variant="D", idf=idf)


def _cider_of_each(examples: Sequence[Example]) -> list[float]:
    """No n-gram is rare in a single example, which COCO therefore scores 0. Here all weigh the same."""
    return coco.cider_of_each(examples, weighted=len(examples) > 1)


def choose_rouge_l(*, tokenizer: str | None = None) -> Metric:
    """The ROUGE-L of summaries, or COCO's if one of its tokenizers is named."""
    return RougeL() if tokenizer is None else CocoRougeL(tokenizer=tokenizer)


CAPTION_METRICS: dict[str, Callable[..., CorpusMetric]] = {
    **{f"bleu_{order}": partial(CocoBleu, order) for order in ORDERS},
    "rouge_l": choose_rouge_l,
    "cider": Cider,
}


def caption_measures(
    outputs: Sequence[str], references: References, tokenizer: str = AUTO
) -> dict[str, Measure]:
    """All caption scores, with each text tokenised and counted only once."""
    references = [[text for text in texts if text.strip()] or texts for texts in references]
    reader = CaptionReader(tokenizer, (text for texts in references for text in texts))
    examples, tokenizer = list(map(reader.example, outputs, references)), reader.fields["tok"]
    counts = np.array([coco.bleu_statistics(*example) for example in examples], np.float64)
    signatures = {
        name: metric(tokenizer=tokenizer).signature(references) for name, metric in CAPTION_METRICS.items()
    }
    measures = {
        f"bleu_{order}": Measure(
            counts, CocoBleu(order).total, signatures[f"bleu_{order}"], suits_one_example=False
        )
        for order in ORDERS
    }
    rouge_l = [100 * coco.rouge_l(*example) for example in examples]
    return measures | {
        "rouge_l": Measure.mean(rouge_l, signatures["rouge_l"]),
        "cider": Measure.mean(_cider_of_each(examples), signatures["cider"], math.inf),
    }
