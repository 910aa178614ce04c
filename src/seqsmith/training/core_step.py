"""A training step in which each core takes its own part of the batch, and its own share of the update."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from seqsmith.core.notices import logger
from seqsmith.data.batching import Indices
from seqsmith.kernels.device import using_threads
from seqsmith.kernels.dispatch import seeded
from seqsmith.training.division import Division, OwnRandomness, part_of, sparse_lookups
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import cut
from seqsmith.training.part_gradients import PartGradients
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.step import Step
from seqsmith.training.workers import Processes, Threads, WorkerError, Workers, move_to_shared, shared

_SEED_STRIDE = 0x9E3779B9  # between the seeds of a step's parts

# What the workers are told of a step.
_ORDERS = np.dtype(
    [(name, np.int64) for name in ("batches", "parts", "seed", "number", "count")]
    + [(name, np.float64) for name in ("rate", "norm")]
)


class CoreStep(Step):
    """The workers do three jobs in a step: find the parts' gradients, add them up, and update the weights.

    Whoever is free takes the next piece of a job. A part's rows, seed and place in the sum depend only on its
    number, so the result is always the same. All that changes between jobs lies in shared memory.
    """

    def __init__(self, objective: Objective, settings: TrainingSettings, division: Division) -> None:
        network = objective.network
        self._division, self._threads = division, torch.get_num_threads()
        self._moved = [*network.parameters(), *network.buffers()] if division.forks else []
        move_to_shared(self._moved)
        super().__init__(objective, settings)
        if division.forks:
            for tensors in (self.optimizer.state, self.average.state, self.carried):
                move_to_shared(tensors.values())
        rows, *columns = division.epoch_shape
        self._rows = shared(2 * rows, *columns, dtype=torch.int64).numpy()  # the step's batches, end to end
        self._ends = shared(1 + min(2 * rows, settings.accumulate), dtype=torch.int64).numpy()
        self._orders = shared(_ORDERS.itemsize, dtype=torch.uint8).numpy().view(_ORDERS)[0]
        self._results = shared(division.parts, 2, dtype=torch.float64).numpy()  # each one's loss and count
        self._workers: Workers | None = None
        self._scope = ExitStack()

    @contextmanager
    def running(self) -> Iterator[None]:
        division, network = self._division, self._objective.network
        weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._gradients = PartGradients(weights, division.tables, division.parts, division.workers)
        self._shares = [
            (optimizer, self.average.share(rows), cut(self._gradients.totals, rows))
            for optimizer, rows in self.optimizer.shares(division.workers)
        ]
        move_to_shared(
            steps for share, *_ in self._shares for steps in share.state.values() if not steps.ndim
        )
        try:
            with self._scope as scope:
                scope.enter_context(using_threads(1))
                scope.enter_context(sparse_lookups(network))
                self._workers = (
                    Processes(division.workers, (self._compute_part, self._add_up, self._update_share))
                    if division.forks
                    else Threads(division.workers, division.threads_each)
                )
                scope.enter_context(closing(self._workers))
                yield
        finally:
            for tensor in self._moved:  # the caller's own forks must get copies
                tensor.data = tensor.data.clone()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with using_threads(self._threads):
            yield

    def compute(self, batches: Sequence[Indices], seed: int) -> tuple[Tensor, int]:
        if self._workers is None:
            return super().compute(batches, seed)
        orders, carried = self._orders, self._copy_carried()
        parts = min(self._division.parts, max(map(len, batches)))
        orders["batches"], orders["parts"], orders["seed"] = len(batches), parts, seed
        self._ends[1 : 1 + len(batches)] = np.cumsum([len(batch) for batch in batches])
        np.concatenate(batches, out=self._rows[: self._ends[len(batches)]])
        try:
            self._workers.run(self._compute_part, parts)
        except WorkerError as error:
            cause = str(error)
        else:
            self._workers.run(self._add_up, len(self._gradients.ranges))
            loss, count = self._results[:parts].sum(0)
            return torch.tensor(loss, dtype=torch.float32), int(count)
        # The plain step copes with a lack of memory, and raises any other error with its traceback.
        self._scope.close()
        self._workers = None
        self._discard(carried)
        result = super().compute(batches, seed)
        logger.warning("The cores now share whole batches, which is slower, since a part failed: %s", cause)
        return result

    def update(self, number: int, rate: float, loss: Tensor, count: int) -> Tensor:
        if self._workers is None:
            return super().update(number, rate, loss, count)
        norm, orders = self._gradients.norm() / count, self._orders
        if math.isfinite(norm + float(loss)):
            orders["number"], orders["rate"], orders["norm"], orders["count"] = number, rate, norm, count
            self._workers.run(self._update_share, len(self._shares))
        return torch.tensor(norm)

    def _compute_part(self, part: int) -> None:
        orders, ends = self._orders, self._ends
        grads: Sequence[Tensor | None] = ()
        self._results[part] = 0
        for index in range(orders["batches"]):
            rows = part_of(self._rows[ends[index] : ends[index + 1]], part, int(orders["parts"]))
            if not len(rows):
                continue
            with self._randomness(int(orders["seed"]), index, part):
                loss, count = self._loss(rows)
            found = torch.autograd.grad(loss, self._weights, allow_unused=True)
            grads = list(map(_sum, grads, found)) if grads else found
            self._results[part] += loss.item(), count
        self._gradients.store(part, grads)

    @contextmanager
    def _randomness(self, seed: int, batch: int, part: int) -> Iterator[None]:
        seed = (seed + _SEED_STRIDE * (batch * self._division.parts + part)) % 2**32
        if self._division.forks:
            torch.default_generator.manual_seed(seed)
            yield
            return
        drawing = self._division.drawing
        with seeded(seed), OwnRandomness(seed + 1, drawing) if drawing else nullcontext():
            yield

    def _add_up(self, index: int) -> None:
        self._gradients.add_up(index, int(self._orders["parts"]))

    def _update_share(self, index: int) -> None:
        orders, (optimizer, average, grads) = self._orders, self._shares[index]
        optimizer.apply(grads, float(orders["norm"]), int(orders["count"]), float(orders["rate"]))
        average.update(int(orders["number"]))


def _sum(one: Tensor | None, other: Tensor | None) -> Tensor | None:
    if one is None or other is None:
        return other if one is None else one
    return other + one if one.is_sparse else one + other
