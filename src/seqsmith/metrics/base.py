"""What every metric provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

References = Sequence[Sequence[str]]


class Score(NamedTuple):
    """A value on the 0 to 100 scale, and how it was computed."""

    value: float
    signature: str


class CorpusMetric(ABC):
    """A score of all outputs together. The keyword arguments of its constructor are its options."""

    higher_is_better = True

    @abstractmethod
    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        """The score of these examples."""

    @abstractmethod
    def signature(self, references: References) -> str:
        """Everything that must agree for two scores to be comparable."""


class Metric(CorpusMetric):
    """A corpus score made from statistics that add up over examples, so that resampling them is cheap."""

    @abstractmethod
    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """The numbers that one example adds to the sums."""

    @abstractmethod
    def total(self, sums: Sequence[float]) -> float:
        """The score of the examples whose statistics add up to `sums`."""

    def corpus_score(self, outputs: Sequence[str], references: References) -> float:
        statistics = map(self.statistics, outputs, references)
        return self.total([sum(column) for column in zip(*statistics, strict=True)])


def count_references(references: References) -> int | None:
    """How many references each example has, or None if that varies."""
    counts = set(map(len, references))
    return counts.pop() if len(counts) == 1 else None


def format_signature(references: References | None, **fields: str) -> str:
    """A signature in sacreBLEU's style. Its version counts changes to the definitions in this package."""
    counted = {} if references is None else {"nrefs": count_references(references) or "var"}
    parts = {**counted, **fields, "version": "seqsmith-1"}
    return "|".join(f"{key}:{value}" for key, value in parts.items())


_LARGEST_EXPONENT = 700  # that a float survives


def perplexity(nats_per_unit: float) -> float:
    return math.exp(min(nats_per_unit, _LARGEST_EXPONENT))
