"""What a task gives the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn


@dataclass(frozen=True)
class Validation:
    """The result of scoring the network on the validation data."""

    scores: dict[str, float]  # to show and log
    quality: float  # the best model has the highest
    loss: float  # breaks ties, and a fall in it counts as progress too


class Objective(Protocol):
    """A network with its batches, loss and validation.

    It may also have `carried`: named tensors that one batch leaves for the next, changed in place.

    Of several processes, batch `i` goes to rank `i % size`. Each carries its own tensors, except that a
    single integer, there or among the network's buffers, is a count to which all contribute.

    If its batches are not arrays of examples, it needs `split(batch, parts)` for when memory runs out.
    """

    @property
    def network(self) -> nn.Module: ...

    @property
    def unit(self) -> str:
        """What `loss` counts, such as tokens."""

    @property
    def validation_cost(self) -> float:
        """About how many units could be trained on in the time of one validation."""

    def batches(self, random: np.random.Generator) -> Sequence[Any]:
        """Return one epoch's batches as light descriptions, which depend on nothing but `random`."""

    def loss(self, batch: Any) -> tuple[Tensor, int]:
        """Return the loss summed over a batch, and the number of units in that sum."""

    def validate(self) -> Validation: ...
