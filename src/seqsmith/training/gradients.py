"""One step's gradient: over several batches, in parts if memory is short, and over all processes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.errors import is_out_of_memory
from seqsmith.core.notices import logger
from seqsmith.kernels.device import mixed_precision
from seqsmith.training.distributed import STEP_WAIT, ProcessGroup
from seqsmith.training.objective import Objective

_STEPS_BEFORE_FEWER_PARTS = 100  # one unusual batch should not slow the rest of the run


class Gradients:
    """Accumulates a step's gradients, and sums them over processes with one all-reduce at the end.

    `DistributedDataParallel` reduces during the backward pass, so every process has to finish exactly one.
    Here a process may have no batch, start again after running out of memory, or fail, and no other is left
    waiting.
    """

    def __init__(self, objective: Objective, precision: str, group: ProcessGroup) -> None:
        self._objective, self._precision, self._group = objective, precision, group
        self._weights = [weight for weight in objective.network.parameters() if weight.requires_grad]
        self._device = self._weights[0].device
        carried = list(getattr(objective, "carried", {}).values())
        buffers = [
            buffer
            for name, buffer in objective.network.named_buffers()
            if _is_counter(buffer) and not name.endswith("num_batches_tracked")
        ]
        self._changing: list[Tensor] = carried + buffers  # what a batch changes besides the gradients
        self._before: list[Tensor] = []
        self._parts, self._most_parts, self._steps_since_split = 1, 1, 0

    def compute(self, batches: Sequence[Any], seed: int) -> tuple[Tensor, int]:
        """Leave this process's gradients in the weights; return its summed loss and the count.

        Running out of memory is raised only for a single example.
        """
        self._before = [tensor.clone() for tensor in self._changing]
        while (result := self._attempt(batches, seed)) is None:
            for weight in self._weights:
                weight.grad = None
            for tensor, before in zip(self._changing, self._before, strict=True):
                tensor.copy_(before)
            torch.cuda.empty_cache()
            self._parts, self._steps_since_split = 2 * self._parts, 0
            if self._parts > self._most_parts:
                self._most_parts = self._parts
                logger.warning("The device ran out of memory: taking batches in %d parts.", self._parts)
        self._steps_since_split += 1
        if self._steps_since_split == _STEPS_BEFORE_FEWER_PARTS:
            self._parts, self._steps_since_split = max(1, self._parts // 2), 0
        return result

    def _attempt(self, batches: Sequence[Any], seed: int) -> tuple[Tensor, int] | None:
        """Return the summed loss and the count, or None if memory ran out, which frees the pass's tensors."""
        torch.manual_seed(seed)
        split = getattr(self._objective, "split", _split_rows)
        total, counted = torch.zeros((), device=self._device), 0
        for batch in batches:
            for part in split(batch, self._parts) if self._parts > 1 else [batch]:
                try:
                    with mixed_precision(self._device, self._precision):
                        loss, count = self._objective.loss(part)
                    loss.backward()
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error) or len(split(part, 2)) == 1:
                        raise
                    return None
                total, counted = total + loss.detach(), counted + count
        return total, counted

    def all_reduce(self, loss: Tensor, *numbers: float) -> tuple[Tensor, np.ndarray]:
        """Sum gradients and counters over the processes; return the total loss and everyone's `numbers`."""
        group = self._group
        if group.size == 1:
            return loss, group.exchange(*numbers)
        grads = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self._weights]
        flat = torch.cat([*(grad.flatten() for grad in grads), loss[None]])
        *parts, total = flat.split([*(grad.numel() for grad in grads), 1])
        for weight, part in zip(self._weights, parts, strict=True):
            weight.grad = part.view_as(weight)
        exchanged = group.exchange(*numbers, wait=STEP_WAIT)
        group.all_reduce(flat)
        for tensor, before in zip(self._changing, self._before, strict=True):
            if _is_counter(tensor):
                group.all_reduce(change := tensor - before)
                tensor.copy_((before + change).clamp_(min=0))
        return total[0].clone(), exchanged


def _is_counter(tensor: Tensor) -> bool:
    return tensor.ndim == 0 and tensor.dtype is torch.int64


def _split_rows(batch: Any, parts: int) -> list[Any]:
    return np.array_split(batch, min(parts, len(batch)))
