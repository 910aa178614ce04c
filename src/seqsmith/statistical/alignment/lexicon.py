"""A bilingual lexicon from an aligner's counts."""

from typing import NamedTuple

import numpy as np

from seqsmith.statistical.alignment.model import AlignmentModel

_LEAST_LINKS = 0.5  # below it, two words were probably never linked


class Translation(NamedTuple):
    source: str
    target: str
    forward: float  # p(target | source)
    reverse: float  # p(source | target)
    links: float  # expected in the training text, as the mean of both directions


def list_translations(model: AlignmentModel, min_probability: float) -> list[Translation]:
    """Frequent source words first, and each one's likeliest translation first."""
    sources, targets, counts = model.entries.sources, model.entries.targets, model.counts.entries
    forward, reverse = (
        links / np.maximum(np.bincount(words, links)[words], 1e-12)
        for words, links in ((sources, counts[:, 0]), (targets, counts[:, -1]))
    )
    links = counts.mean(1)
    kept = np.flatnonzero((links >= _LEAST_LINKS) & (np.maximum(forward, reverse) >= min_probability))
    kept = kept[np.lexsort((targets[kept], -forward[kept], sources[kept]))]
    rows = zip(
        *(column[kept].tolist() for column in (sources, targets, forward, reverse, links)), strict=True
    )
    source_words, target_words = (side.words for side in model.sides)
    return [Translation(source_words[source], target_words[target], *rest) for source, target, *rest in rows]
