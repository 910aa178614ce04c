"""What a task gives the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from seqsmith.data.batching import Indices


@dataclass(frozen=True)
class Validation:
    """The result of scoring the network on the validation data."""

    scores: dict[str, float]  # to show and log
    quality: float  # the best model has the highest
    loss: float  # breaks ties, and a fall in it counts as progress too


class Objective(Protocol):
    """A network with its batches, loss and validation.

    A batch is an array of integers with a row for each example. The trainer may take any of its rows as a
    part, and compute several parts at once, so `loss` must change nothing that other examples read.

    It may also have `carried`: named tensors that one batch leaves for the next, changed in place. Of several
    processes, batch `i` goes to rank `i % size`, and each carries its own. And it may have a method
    `advance(examples)`, which is told after each step how many examples all processes have read in it.
    """

    @property
    def network(self) -> nn.Module: ...

    @property
    def unit(self) -> str:
        """What `loss` counts, such as tokens."""

    @property
    def validation_cost(self) -> float:
        """About how many units could be trained on in the time of one validation."""

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        """Return one epoch's batches, which depend on nothing but `random`."""

    def loss(self, batch: Indices) -> tuple[Tensor, int]:
        """Return the loss summed over a batch, and the number of units in that sum."""

    def validate(self) -> Validation: ...
