"""Steppers that wrap others: an ensemble's average, shallow fusion and a shortlist."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import UNKNOWN
from seqsmith.generation.beam import Hypothesis
from seqsmith.generation.stepper import Scores, Stepper, beside


def average(log_probs: Sequence[Scores], weights: Sequence[float]) -> Scores:
    """The logarithm of the mean probability, under `weights` that add up to 1."""
    if len(log_probs) == 1:
        return log_probs[0]
    terms = [scores + math.log(weight) for scores, weight in zip(log_probs, weights, strict=True)]
    if tensors := [term for term in terms if not isinstance(term, np.ndarray)]:
        return reduce(lambda total, term: total.logaddexp(term), (beside(tensors[0], one) for one in terms))
    stacked = np.stack(terms)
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


class Fused:
    """Symbols past the language model's `symbols`, which only copying writes, count as unknown to it."""

    def __init__(self, main: Stepper, language_model: Stepper, symbols: int, weight: float) -> None:
        self._main, self._language_model, self._symbols, self._weight = main, language_model, symbols, weight

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        scores = self._main.step(tokens, position)
        known = np.where(tokens < self._symbols, tokens, UNKNOWN)
        added = self._weight * beside(scores, self._language_model.step(known, position))
        scores[:, :, : self._symbols] += added
        scores[:, :, self._symbols :] += added[:, :, UNKNOWN, None]
        return scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._main.select(sequences, beams)
        self._language_model.select(sequences, beams)


class ShortlistStepper:
    """`inner` is fed symbols, and scores places. Each of the `lists` starts with the control symbols."""

    def __init__(self, inner: Stepper, lists: NDArray[np.int64]) -> None:
        self._inner, self._lists, self._rows = inner, lists, np.arange(len(lists))[:, None]

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        return self._inner.step(self._lists[self._rows, tokens], position)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._rows = self._rows[sequences]
        self._inner.select(sequences, beams)

    def in_symbols(self, found: list[list[Hypothesis]]) -> list[list[Hypothesis]]:
        return [
            [
                Hypothesis(symbols[one.tokens].tolist(), one.log_probability, one.score, one.capped)
                for one in own
            ]
            for own, symbols in zip(found, self._lists, strict=True)
        ]
