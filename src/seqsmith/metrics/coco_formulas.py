"""BLEU, ROUGE-L and CIDEr-D of tokenised sentences, as the COCO caption evaluation defines them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from rapidfuzz.distance import LCSseq

ORDERS = (1, 2, 3, 4)
RECALL_WEIGHT = 1.2  # ROUGE-L's beta
LENGTH_SPREAD = 6  # CIDEr-D's sigma
# COCO's guards against dividing by zero. They show in a mean over small corpora, such as videos.
_MATCH_FLOOR, _COUNT_FLOOR = 1e-15, 1e-9

_Ngrams = Counter[tuple[str, ...]]


class Sentence:
    """Tokens, whose n-grams are counted once for all scores."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens

    @cached_property
    def ngrams(self) -> list[_Ngrams]:
        shifted = [self.tokens[order - 1 :] for order in ORDERS]
        return [Counter(zip(*shifted[:order], strict=False)) for order in ORDERS]


Example = tuple[Sentence, Sequence[Sentence]]  # an output and its references


def bleu_statistics(output: Sentence, references: Sequence[Sentence]) -> list[int]:
    """The output's length, the closest reference's, then the matched and all n-grams of each order."""
    length = len(output.tokens)
    _, closest = min((abs(len(other.tokens) - length), len(other.tokens)) for other in references)
    statistics = [length, closest]
    for index, produced in enumerate(output.ngrams):
        matched: dict[tuple[str, ...], int] = {}
        for reference in references:
            wanted = reference.ngrams[index]
            for ngram in produced.keys() & wanted.keys():
                matched[ngram] = max(matched.get(ngram, 0), min(produced[ngram], wanted[ngram]))
        statistics += [sum(matched.values()), max(length - index, 0)]
    return statistics


def bleu_from_sums(sums: Sequence[float], order: int) -> float:
    length, wanted_length, *counts = sums
    precision = math.prod(
        (counts[2 * index] + _MATCH_FLOOR) / (counts[2 * index + 1] + _COUNT_FLOOR) for index in range(order)
    )
    shortfall = (wanted_length + _COUNT_FLOOR) / (length + _MATCH_FLOOR)
    return 100 * precision ** (1 / order) * math.exp(min(0, 1 - shortfall))


def bleu_scores(examples: Iterable[Example]) -> dict[str, float]:
    """`bleu_1` to `bleu_4` of a corpus."""
    rows = (bleu_statistics(*example) for example in examples)
    sums = [sum(column) for column in zip(*rows, strict=True)]
    return {f"bleu_{order}": bleu_from_sums(sums, order) for order in ORDERS}


def rouge_l(output: Sentence, references: Sequence[Sentence]) -> float:
    """From 0 to 1. The best precision and the best recall may come from different references."""
    common = [LCSseq.similarity(output.tokens, reference.tokens) for reference in references]
    if not any(common):
        return 0.0
    precision = max(common) / len(output.tokens)
    recall = max(size / len(other.tokens) for size, other in zip(common, references, strict=True) if size)
    return (1 + RECALL_WEIGHT**2) * precision * recall / (recall + RECALL_WEIGHT**2 * precision)


def cider(examples: Sequence[Example]) -> float:
    """CIDEr-D times 100."""
    return math.fsum(cider_of_each(examples)) / len(examples)


def cider_of_each(examples: Sequence[Example]) -> list[float]:
    """Times 100. An n-gram weighs less the more of these examples have it in a reference."""
    frequencies = Counter(
        ngram
        for _, references in examples
        for ngram in set().union(*(ngrams for reference in references for ngrams in reference.ngrams))
    )
    rarest = math.log(len(examples))
    weights = {ngram: rarest - math.log(count) for ngram, count in frequencies.items() if count > 1}

    def vectors(sentence: Sentence) -> list[dict[tuple[str, ...], float]]:
        return [
            {key: count * weights.get(key, rarest) for key, count in own.items()} for own in sentence.ngrams
        ]

    scores = []
    for output, references in examples:
        total, produced = 0.0, vectors(output)
        for reference in references:
            gap = (len(output.tokens) - len(reference.tokens)) / LENGTH_SPREAD
            for given, wanted in zip(produced, vectors(reference), strict=True):
                if overlap := math.fsum(
                    min(given[key], wanted[key]) * wanted[key] for key in given.keys() & wanted
                ):
                    norms = math.hypot(*given.values()) * math.hypot(*wanted.values())
                    total += overlap / norms * math.exp(-(gap**2) / 2)
        scores.append(1000 * total / (len(ORDERS) * len(references)))
    return scores
