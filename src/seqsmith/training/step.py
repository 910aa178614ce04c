"""A training step on one device: the gradient of some batches, and the update that follows from it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.errors import is_out_of_memory
from seqsmith.core.notices import logger
from seqsmith.data.batching import Indices
from seqsmith.kernels.device import mixed_precision
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import Optimizer, WeightAverage
from seqsmith.training.settings import TrainingSettings

_STEPS_BEFORE_FEWER_PARTS = 100  # one unusual batch should not slow the rest of the run
_ASYNCHRONOUS_DEVICES = ("cuda",)  # the host queues their steps, and does not wait for the results


class Step:
    """Owns the optimiser and the average of the weights. The trainer calls `compute` and then `update`.

    Subclasses share the same step among cores or among the processes of `torchrun`.
    """

    def __init__(self, objective: Objective, settings: TrainingSettings) -> None:
        self._objective, self._settings = objective, settings
        self._weights = [weight for weight in objective.network.parameters() if weight.requires_grad]
        self.device = self._weights[0].device
        self.waits = self.device.type not in _ASYNCHRONOUS_DEVICES  # whether results can be read at no cost
        self.optimizer = Optimizer(objective.network, settings)
        self.average = WeightAverage(objective.network, settings.average)
        self.carried: dict[str, Tensor] = getattr(objective, "carried", {})
        self._parts, self._most_parts, self._steps_since_split = 1, 1, 0

    def compute(self, batches: Sequence[Indices], seed: int) -> tuple[Tensor, int]:
        """Find the batches' gradient; return their summed loss and its count.

        If memory runs out, the batches are taken in more parts. That is raised only for a single example.
        """
        before = self._copy_carried()
        while (result := self._attempt(batches, seed)) is None:
            self._discard(before)
        self._steps_since_split += 1
        if self._steps_since_split == _STEPS_BEFORE_FEWER_PARTS:
            self._parts, self._steps_since_split = max(1, self._parts // 2), 0
        return result

    def update(self, number: int, rate: float, loss: Tensor, count: int) -> Tensor:
        """Make update `number` (from 1), unless it is not finite, and return the gradient's norm."""
        norm = self.optimizer.step(rate, count, loss, self.waits)
        if not self.waits or math.isfinite(float(loss + norm)):
            self.average.update(number)
        return norm

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block in which steps are taken."""
        yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """A block within `running` for other work, such as validation."""
        yield

    def _attempt(self, batches: Sequence[Indices], seed: int) -> tuple[Tensor, int] | None:
        """Return the summed loss and the count, or None if memory ran out, which frees the pass's tensors."""
        torch.manual_seed(seed)
        parts = [part for batch in batches for part in np.array_split(batch, min(self._parts, len(batch)))]
        total, counted = torch.zeros((), device=self.device), 0
        for index, part in enumerate(parts):
            try:
                loss, count = self._loss(part)
                self._backward(loss, last=index + 1 == len(parts))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or len(part) == 1:
                    raise
                self._take_more_parts()
                return None
            total, counted = total + loss.detach(), counted + count
        return total, counted

    def _loss(self, batch: Indices) -> tuple[Tensor, int]:
        with mixed_precision(self.device, self._settings.precision):
            return self._objective.loss(batch)

    def _backward(self, loss: Tensor, last: bool) -> None:
        """Add to the weights' gradients. `last` says that they are then complete."""
        loss.backward()

    def _take_more_parts(self) -> None:
        self._parts, self._steps_since_split = 2 * self._parts, 0
        if self._parts > self._most_parts:
            self._most_parts = self._parts
            logger.warning("The device ran out of memory: taking batches in %d parts.", self._parts)

    def _copy_carried(self) -> list[Tensor]:
        return [tensor.clone() for tensor in self.carried.values()]

    def _discard(self, carried: list[Tensor]) -> None:
        """Undo an attempt, given what was carried before it."""
        for weight in self._weights:
            weight.grad = None
        for tensor, before in zip(self.carried.values(), carried, strict=True):
            tensor.copy_(before)
        torch.cuda.empty_cache()
