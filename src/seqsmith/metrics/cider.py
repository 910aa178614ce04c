"""CIDEr-D of each example, whose mean is the corpus score."""

import math
from collections import Counter
from collections.abc import Sequence

from seqsmith.metrics.coco_formulas import LENGTH_SPREAD, ORDERS, Example, Sentence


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
