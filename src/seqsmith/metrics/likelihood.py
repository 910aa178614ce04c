"""Scores of the probability that a model gives to text."""

import math

_LARGEST_EXPONENT = 700  # that a float survives


def perplexity(nats_per_unit: float) -> float:
    return math.exp(min(nats_per_unit, _LARGEST_EXPONENT))
