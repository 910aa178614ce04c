"""A training step under `torchrun`. `DistributedDataParallel` sums its gradients during the backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seqsmith.data.batching import Indices
from seqsmith.training.distributed import STEP_WAIT, ProcessGroup
from seqsmith.training.objective import Objective
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.step import Step


class _Weights(nn.ParameterList):
    """What DDP wraps, since a loss is no module's `forward`. Calling it makes DDP expect a backward pass."""

    def __call__(self) -> None:
        return None


class DistributedStep(Step):
    """`compute` takes this process's batches, and returns the loss and the count of all processes.

    DDP waits until every process has given every weight a gradient. A process may have no batch, leave a
    weight unused, run out of memory or fail, so each ends its attempt by giving zeros for what is missing.
    """

    def __init__(self, objective: Objective, settings: TrainingSettings, group: ProcessGroup) -> None:
        super().__init__(objective, settings)
        self._group = group
        tables = {id(one.weight) for one in objective.network.modules() if isinstance(one, nn.Embedding)}
        # About the order in which gradients are complete, in which DDP then sends them.
        self._in_order = sorted(self._weights, key=lambda weight: id(weight) not in tables)[::-1]
        self._missing: dict[int, Tensor] | None = None  # by id, once DDP expects gradients

    @contextmanager
    def running(self) -> Iterator[None]:
        self._group.exchange()
        with self._group.reporting_lost_contact():
            self._ddp = DistributedDataParallel(
                _Weights(self._weights),
                process_group=self._group.for_steps(self.device),
                init_sync=False,
                gradient_as_bucket_view=True,
            )
        hooks = [weight.register_post_accumulate_grad_hook(self._note_gradient) for weight in self._weights]
        try:
            # DDP regroups the weights after its first pass. An empty one makes all steps sum alike, so that
            # a resumed run equals an unbroken one.
            self._complete()
            self._discard(self._copy_carried())
            yield
        finally:
            for hook in hooks:
                hook.remove()
            del self._ddp

    def _attempt(self, batches: Sequence[Indices], seed: int) -> tuple[Tensor, int] | None:
        self._group.exchange()  # a process that has failed since the last step says so here
        try:
            own = super()._attempt(batches, seed)
        finally:
            self._complete()
        loss, count = own or (torch.zeros((), device=self.device), 0)
        count, retries = self._group.exchange(count, own is None, wait=STEP_WAIT).sum(0)
        if retries:
            return None
        self._group.all_reduce(loss)
        return loss, int(count)

    def _backward(self, loss: Tensor, last: bool) -> None:
        if last:
            self._expect_gradients()
        try:
            (loss * self._group.size).backward()  # DDP divides by that
        except RuntimeError:
            if self._missing != {}:
                raise
            with self._group.reporting_lost_contact():  # the pass was over, and only the sum was left
                raise

    def _expect_gradients(self) -> None:
        with self._group.reporting_lost_contact():
            self._ddp()
        self._missing = {id(weight): weight for weight in self._in_order}

    def _note_gradient(self, weight: Tensor) -> None:
        if self._missing:
            self._missing.pop(id(weight), None)

    def _complete(self) -> None:
        if self._missing is None:
            self._expect_gradients()
        missing, self._missing = self._missing or {}, None
        with self._group.reporting_lost_contact():
            for weight in missing.values():
                weight.backward(weight.new_zeros(()).expand_as(weight))
