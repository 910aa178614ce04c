"""Several models with one target vocabulary, as one."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from seqsmith.search.stepper import Stepper
from seqsmith.search.top_k import Scores, on_host


def average(log_probs: Sequence[Scores], weights: Sequence[float]) -> Scores:
    """The logarithm of the mean probability, under `weights` that add up to 1."""
    if len(log_probs) == 1:
        return log_probs[0]
    terms = [scores + math.log(weight) for scores, weight in zip(log_probs, weights, strict=True)]
    if all(not isinstance(term, np.ndarray) and term.device == terms[0].device for term in terms):
        return reduce(lambda total, term: total.logaddexp(term), terms)
    stacked = np.stack([on_host(term) for term in terms])
    peak = np.maximum(stacked.max(0), np.finfo(stacked.dtype).min)
    with np.errstate(divide="ignore"):  # several times faster than NumPy's logaddexp
        return np.log(np.exp(stacked - peak).sum(0)) + peak


class Average:
    def __init__(self, members: Sequence[Stepper], weights: Sequence[float]) -> None:
        self._members, self._weights = members, weights

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        return average([member.step(tokens, position) for member in self._members], self._weights)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        for member in self._members:
            member.select(sequences, beams)
