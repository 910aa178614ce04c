"""Estimating a translation's chrF without a reference, by a regression that is fitted on validation data."""

import math
from collections.abc import Mapping, Sequence
from operator import mul

import numpy as np

from seqsmith.tasks.predictor import Record
from seqsmith.tasks.seq2seq.text.placing import affinities
from seqsmith.tasks.seq2seq.text.profile import LETTERS, STAND_INS, Profile, folded_words

Features = dict[str, float]

FEWEST_EXAMPLES = 20  # to fit on
_RIDGE = 5.0  # in examples


def features_of(source: str, candidate: Record, profile: Profile) -> Features:
    """What the model's own score, the lexicon and the lengths say of a candidate for one sentence."""
    output = candidate["output"]
    sources, targets = folded_words(source), folded_words(output)
    features = {"bias": 1.0, "length": math.log(1 + len(source))}
    features["length_ratio"] = math.log((1 + len(output)) / (1 + len(source)))
    if "log_probability" in candidate:
        total = candidate.get("network_log_probability") or candidate["log_probability"]
        features["log_probability"] = max(-1.0, total / (1 + len(output)))
    is_followed = "utility" in candidate and "network_log_probability" in candidate
    if is_followed or candidate.get("utility") == candidate["score"]:  # a consensus
        features["utility"] = candidate["utility"] / 100
    elif "log_probability" in candidate and "features" not in candidate:
        features["probability"] = math.exp(min(0.0, candidate["score"]))
    else:
        features["score"] = candidate["score"] / (1 + len(sources))
    if profile.words and (words := LETTERS.findall(source)):
        features["known"] = sum(word in profile.words for word in words) / len(words)
    if profile.lexicon and sources and targets:
        links = affinities(sources, targets, profile)
        for name, side, best in (
            ("source_linked", sources, links.max(1)),
            ("target_linked", targets, links.max(0)),
        ):
            features[name] = sum(map(mul, best.tolist(), map(len, side))) / sum(map(len, side))
        features["copied"] = sum(map(source.count, STAND_INS)) / len(sources)
    return features


def confidence(features: Features, weights: Mapping[str, float]) -> float:
    """From 0 to 1. Without weights it is a token's mean probability, or the share of known words."""
    if not weights:
        return round(features.get("probability", features.get("known", 1.0)), 4)
    return round(min(1.0, max(0.0, sum(weights.get(name, 0) * value for name, value in features.items()))), 4)


def fit_weights(examples: Sequence[Features], scores: Sequence[float]) -> dict[str, float]:
    """Ridge regression of scores from 0 to 1 on standardised features."""
    names = sorted({name for features in examples for name in features} - {"bias"})
    table = np.array([[features.get(name, 0.0) for name in names] for features in examples])
    means, deviations, mean_score = table.mean(0), table.std(0) + 1e-3, float(np.mean(scores))
    table = (table - means) / deviations
    weights = np.linalg.solve(
        table.T @ table + _RIDGE * np.eye(len(names)), table.T @ np.subtract(scores, mean_score)
    )
    weights /= deviations
    fitted = zip(["bias", *names], [mean_score - weights @ means, *weights], strict=True)
    return {name: round(float(weight), 4) for name, weight in fitted}
