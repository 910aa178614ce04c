"""The features of the log-linear model, in the order of a weight vector."""

import math

import numpy as np
from numpy.typing import NDArray

from seqsmith.statistical.phrase.table import LONGEST_PHRASE, Entries

Vector = NDArray[np.float64]

# Each with the weight that tuning starts from. These belong to a phrase pair, wherever it stands.
_OF_A_PAIR = {
    "inverse_phrase": 0.2,
    "inverse_lexical": 0.2,
    "direct_phrase": 0.2,
    "direct_lexical": 0.2,
    "phrases": 0.2,
    "words": 1.0,
    "rarity": 0.0,
    "unlinked_source": 0.0,
    "unlinked_target": 0.0,
    "copied": 0.0,
}
_REORDERING = {
    f"{orientation}_{side}": 0.3
    for side in ("before", "after")
    for orientation in ("monotone", "swap", "discontinuous")
}
LANGUAGE_MODELS = {
    "language_model": 0.5,
    "class_model": 0.1,
    "monolingual_model": 0.2,
    "arpa_model": 0.2,
}
INITIAL_WEIGHTS = _OF_A_PAIR | {"distortion": 0.3} | _REORDERING | LANGUAGE_MODELS
# P(F|E) is the product of the phrases' p(f|e), halved for each word that the translation jumps over.
NOISY_CHANNEL = {"inverse_phrase": 1.0, "distortion": math.log(2), "language_model": 1.0}

FEATURES = tuple(INITIAL_WEIGHTS)
FEATURE_COUNT, MOST_LANGUAGE_MODELS = len(FEATURES), len(LANGUAGE_MODELS)
DISTORTION = len(_OF_A_PAIR)
REORDERING = DISTORTION + 1
LANGUAGE_MODEL = REORDERING + len(_REORDERING)


def as_vector(weights: dict[str, float]) -> Vector:
    return np.array([weights.get(name, 0.0) for name in FEATURES])


def pair_features(entries: Entries, source_lengths: NDArray[np.integer]) -> NDArray[np.float64]:
    """[entries, DISTORTION]"""
    together, words = entries.counts[:, 2], entries.targets.lengths
    sources, targets = np.divmod(entries.links.ids, LONGEST_PHRASE)
    owners = np.repeat(np.arange(len(entries)), entries.links.lengths)

    def unlinked(positions: NDArray[np.int32], lengths: NDArray[np.integer]) -> NDArray[np.integer]:
        linked = np.zeros((len(entries), LONGEST_PHRASE), np.bool_)
        linked[owners, positions] = True
        return np.where((entries.links.lengths > 0) | (words == 0), lengths - linked.sum(axis=1), 0)

    rarity = np.divide(1, together, out=np.zeros(len(entries)), where=together > 0)
    others = [
        np.ones(len(entries)),
        words,
        rarity,
        unlinked(sources, source_lengths),
        unlinked(targets, words),
    ]
    return np.column_stack([entries.scores, *others, np.zeros(len(entries))])


def copy_features(count: int) -> NDArray[np.float64]:
    """The same for words that pass through untranslated."""
    return np.tile(as_vector({"phrases": 1.0, "words": 1.0, "copied": 1.0})[:DISTORTION], (count, 1))


def weighted(features: NDArray[np.floating], weights: Vector) -> NDArray[np.float64]:
    """`features @ weights`, summed in a fixed order: a row's result never depends on the other rows."""
    total = np.zeros(len(features))
    for column in np.flatnonzero(weights):
        total += features[:, column] * weights[column]
    return total
