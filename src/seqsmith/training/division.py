"""How a step is divided among the cores. It follows from the network and the threads, never from a clock."""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.batching import Indices
from seqsmith.kernels.device import mixed_precision, using_threads
from seqsmith.kernels.dispatch import seeded
from seqsmith.networks.tokens import TokenEmbedding
from seqsmith.training.objective import Objective
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.workers import can_fork

_KINDS = ("processes", "threads", "none")
_FEWEST_TOKENS = 40  # in a part, which costs about as much as that many before it reads any
_TOKENS_TO_SPARE = 600  # in a part, from which each worker gets two, so that quick cores can help slow ones
_GRADIENTS_FOR_A_THREAD = 2**24  # floats that the parts' gradients may take, counting at least eight threads
_WIDE = 2**23  # weights, from which operators are large enough to share among threads
_SMALL_TABLE = 2**15  # weights, below which a dense gradient is quicker
_FLOPS_WHILE_LOCKED = 1e6  # what a core could compute while a thread holds Python's lock for one operator

_generator_lock = threading.Lock()


@dataclass(frozen=True)
class Division:
    parts: int
    workers: int
    forks: bool  # or else the workers are threads
    threads_each: int
    tables: frozenset[str]  # the weights with sparse gradients
    drawing: frozenset[Any]  # the functions that use PyTorch's one generator
    epoch_shape: tuple[int, ...]  # of an epoch's batches, end to end


def part_of(batch: Indices, part: int, parts: int) -> Indices:
    """Deal out a batch back and forth from its end. Batches are sorted by length, so parts cost the same."""
    turn = np.arange(len(batch))[::-1] % (2 * parts)
    return batch[(turn == part) | (turn == 2 * parts - 1 - part)]


def divide(objective: Objective, settings: TrainingSettings, threads: int) -> Division | None:
    """Return the division, or None if the threads had better share each operator on the whole batch."""
    kind = os.environ.get("SEQSMITH_WORKERS") or _KINDS[0]
    if kind not in _KINDS:
        raise InputError(f"SEQSMITH_WORKERS is '{kind}'. Choose from: {', '.join(_KINDS)}.")
    if threads == 1 or kind == "none":
        return None
    batches = objective.batches(np.random.default_rng(0))
    usual = sorted(batches, key=len)[len(batches) // 2]
    trial = _try_out(objective, settings, usual[:: max(1, len(usual) // 2)])
    if trial is None or trial.has_state:
        return None
    tokens = settings.batch_tokens
    parts = 2 * threads if tokens >= 2 * threads * _TOKENS_TO_SPARE else threads
    in_memory = _GRADIENTS_FOR_A_THREAD * max(8, threads) // trial.dense_weights
    parts = min(parts, len(usual), max(2, tokens // _FEWEST_TOKENS), in_memory)
    is_wide = trial.dense_weights >= _WIDE
    forks = kind == "processes" and can_fork() and not (is_wide and 2 * parts <= threads)
    if not forks:
        # More parts each compute for less time, but wait in a longer line for Python's lock.
        computing_over_locked = 6 * trial.dense_weights * tokens / (_FLOPS_WHILE_LOCKED * trial.operators)
        parts = 1 if trial.keeps_tensors else min(parts, round(computing_over_locked**0.5))
    if parts < 2:
        return None
    threads_each = max(1, threads // parts) if is_wide else 1
    workers = min(parts, threads)
    epoch_shape = (sum(map(len, batches)), *usual.shape[1:])
    return Division(
        parts // workers * workers, workers, forks, threads_each, trial.tables, trial.drawing, epoch_shape
    )


@contextmanager
def sparse_lookups(network: nn.Module) -> Iterator[None]:
    """Inside the block, looking up in a large table gives a gradient of only the rows that were used."""
    tables = [one for one in network.modules() if isinstance(one, TokenEmbedding)]
    for table in tables:
        table.sparse = table.weight.numel() >= _SMALL_TABLE
    try:
        yield
    finally:
        for table in tables:
            table.sparse = False


class OwnRandomness(TorchFunctionMode):
    """Gives a thread its own random numbers, by lending it PyTorch's generator for `drawing` functions."""

    def __init__(self, seed: int, drawing: Collection[Any]) -> None:
        self._state, self._drawing = torch.Generator().manual_seed(seed).get_state(), drawing

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func not in self._drawing:
            return func(*args, **kwargs or {})
        with _generator_lock:
            torch.set_rng_state(self._state)
            result = func(*args, **kwargs or {})
            self._state = torch.get_rng_state()
        return result


class _Watch(TorchFunctionMode):
    """Counts operators, and collects those that use PyTorch's generator."""

    def __init__(self) -> None:
        self.operators, self.drawing = 0, set[Any]()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        self.operators += isinstance(result, Tensor)
        if not before.equal(torch.get_rng_state()):
            self.drawing.add(func)
        return result


@dataclass(frozen=True)
class _Trial:
    operators: int  # in the forward pass
    dense_weights: int
    tables: frozenset[str]
    drawing: frozenset[Any]
    has_state: bool  # as batch norm has, which parts would each change in their own way
    keeps_tensors: bool  # on its modules, where threads would overwrite each other's


def _try_out(objective: Objective, settings: TrainingSettings, batch: Indices) -> _Trial | None:
    """Watch a pass, and undo it. That also loads the kernels. If it fails, whole batches will show why."""
    network = objective.network.train()
    weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    buffers = [(buffer, buffer.clone()) for buffer in network.buffers()]
    carried = [(tensor, tensor.clone()) for tensor in getattr(objective, "carried", {}).values()]
    state, held = _state(network), _attributes(network, Tensor)
    try:
        with using_threads(1), torch.random.fork_rng([]), seeded(0), sparse_lookups(network):
            with _Watch() as watch, mixed_precision(torch.device("cpu"), settings.precision):
                loss, _ = objective.loss(batch)
            grads = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
        has_state = state != _state(network) or not all(now.equal(before) for now, before in buffers)
    except Exception:
        logger.debug("A part of a batch failed.", exc_info=True)
        return None
    finally:
        for tensor, before in (*buffers, *carried):
            tensor.copy_(before)
    tables = {name for name, grad in zip(weights, grads, strict=True) if grad is not None and grad.is_sparse}
    return _Trial(
        max(1, watch.operators),
        sum(weight.numel() for name, weight in weights.items() if name not in tables),
        frozenset(tables),
        frozenset(watch.drawing),
        has_state,
        list(map(id, held)) != list(map(id, _attributes(network, Tensor))),
    )


def _state(network: nn.Module) -> list[Any]:
    """What differs once a network has counted, replaced a buffer or changed a weight."""
    versions = [weight._version for weight in network.parameters()]
    return [*_attributes(network, int | float), *map(id, network.buffers()), *versions]


def _attributes(network: nn.Module, kind: Any) -> list[Any]:
    return [one for module in network.modules() for one in vars(module).values() if isinstance(one, kind)]
