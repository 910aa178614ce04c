"""The scores of the COCO caption evaluation that need no Java: BLEU, ROUGE-L and CIDEr-D."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.metrics import coco
from seqsmith.metrics.base import CorpusMetric, Metric, References, format_signature
from seqsmith.metrics.coco import ORDERS, Example, Sentence, coco_tokens
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.text import RougeL

_TOKENIZERS: dict[str, Callable[[str], list[str]]] = {"coco": coco_tokens, "none": str.split}


class CaptionReader:
    """Tokenises texts. `fields` says how, for a signature."""

    def __init__(self, tokenizer: str) -> None:
        if tokenizer not in _TOKENIZERS:
            raise InputError(
                f"COCO's scores have no tokenizer '{tokenizer}'. "
                "Choose coco, or none for text that is already tokenised."
            )
        self._split = _TOKENIZERS[tokenizer]
        self.fields = {"case": "lc" if tokenizer == "coco" else "mixed", "tok": tokenizer}

    def sentence(self, text: str) -> Sentence:
        return Sentence(self._split(text))

    def example(self, output: str, references: Sequence[str]) -> Example:
        return self.sentence(output), [self.sentence(text) for text in references]


class CocoBleu(Metric):
    """Corpus BLEU up to an order, without smoothing."""

    def __init__(self, order: int, /, *, tokenizer: str = "coco") -> None:
        self._order, self._reader = order, CaptionReader(tokenizer)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return coco.bleu_statistics(*self._reader.example(output, references))

    def total(self, sums: Sequence[float]) -> float:
        return coco.bleu_from_sums(sums, self._order)

    def signature(self, references: References) -> str:
        return format_signature(references, **self._reader.fields, reflen="closest")


class CocoRougeL(Metric):
    """The mean F-score of the longest common subsequence, which favours recall."""

    def __init__(self, *, tokenizer: str = "coco") -> None:
        self._reader = CaptionReader(tokenizer)

    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        return coco.rouge_l(*self._reader.example(output, references)), 1

    def total(self, sums: Sequence[float]) -> float:
        return 100 * sums[0] / sums[1]

    def signature(self, references: References) -> str:
        return format_signature(references, **self._reader.fields, beta=str(coco.RECALL_WEIGHT))


class Cider(CorpusMetric):
    """CIDEr-D (Vedantam et al. 2015), with document frequencies from the given references."""

    def __init__(self, *, tokenizer: str = "coco") -> None:
        self._reader = CaptionReader(tokenizer)

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        return coco.cider(list(map(self._reader.example, outputs, references)))

    def signature(self, references: References) -> str:
        if len(references) == 1:
            logger.warning(
                "CIDEr is always 0 for one example: it weighs words by their rarity among examples."
            )
        return format_signature(references, **self._reader.fields, variant="D", idf="references")


def choose_rouge_l(*, tokenizer: str | None = None) -> Metric:
    """The ROUGE-L of summaries, or COCO's if one of its tokenizers is named."""
    return RougeL() if tokenizer is None else CocoRougeL(tokenizer=tokenizer)


CAPTION_METRICS: dict[str, Callable[..., CorpusMetric]] = {
    **{f"bleu_{order}": partial(CocoBleu, order) for order in ORDERS},
    "rouge_l": choose_rouge_l,
    "cider": Cider,
}


def caption_measures(
    outputs: Sequence[str], references: References, tokenizer: str = "coco"
) -> dict[str, Measure]:
    """All caption scores, with each text tokenised and counted only once."""
    examples = list(map(CaptionReader(tokenizer).example, outputs, references))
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
        "cider": Measure.mean(coco.cider_of_each(examples), signatures["cider"], math.inf),
    }
