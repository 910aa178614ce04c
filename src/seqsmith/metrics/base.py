"""What every metric provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

References = Sequence[Sequence[str]]


class Score(NamedTuple):
    """A value on the 0 to 100 scale, and how it was computed."""

    value: float
    signature: str


class Metric(ABC):
    """A corpus score made from statistics that add up over examples, so that resampling them is cheap.

    The keyword arguments of a metric's constructor are its options.
    """

    higher_is_better = True

    @abstractmethod
    def statistics(self, output: str, references: Sequence[str]) -> Sequence[float]:
        """The numbers that one example adds to the sums."""

    @abstractmethod
    def total(self, sums: Sequence[float]) -> float:
        """The score of the examples whose statistics add up to `sums`."""

    @abstractmethod
    def signature(self, references: References) -> str:
        """Everything that must agree for two scores to be comparable."""


def count_references(references: References) -> int | None:
    """How many references each example has, or None if that varies."""
    counts = set(map(len, references))
    return counts.pop() if len(counts) == 1 else None


def format_signature(references: References, **fields: str) -> str:
    """A signature in sacreBLEU's style. Its version counts changes to the definitions in this package."""
    parts = {"nrefs": count_references(references) or "var", **fields, "version": "seqsmith-1"}
    return "|".join(f"{key}:{value}" for key, value in parts.items())
