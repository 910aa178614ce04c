"""When the compiled CPU kernels take over from plain PyTorch, and how they are launched."""

import functools
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import torch
from torch import Tensor

from seqsmith.core.threads import compiled, guard_forks, is_forked
from seqsmith.kernels.cpu import LANES as LANES

_one_at_a_time = threading.Lock()  # Numba's fallback thread pool aborts when two threads enter it
_this_thread = threading.local()


def use_compiled(*tensors: Tensor) -> bool:
    """Return whether compiled kernels may take these tensors, which must be float32 on the CPU.

    They are off under `SEQSMITH_KERNELS=torch`, and while a compiler is tracing the code.
    """
    return (
        all(tensor.is_cpu and tensor.dtype is torch.float32 for tensor in tensors)
        and os.environ.get("SEQSMITH_KERNELS") != "torch"
        and not torch.compiler.is_compiling()
    )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Inside the block, this thread's compiled dropout follows `seed` instead of `torch.manual_seed`."""
    outer = getattr(_this_thread, "generator", None)
    _this_thread.generator = torch.Generator().manual_seed(seed)
    try:
        yield
    finally:
        _this_thread.generator = outer


def draw_seeds(count: int) -> list[int]:
    """Return a seed for each of `count` dropout masks."""
    return torch.randint(2**32, (count,), generator=getattr(_this_thread, "generator", None)).tolist()


def worth_compiling_for_decoding(rows: int) -> bool:
    """Return whether the decoding kernels are loaded, or this many rows repay the second that takes."""
    return not torch.is_grad_enabled() and (rows >= 128 or "seqsmith.kernels.cpu.decoding" in sys.modules)


@functools.cache
def _most_threads() -> int:
    # With OpenMP, Numba shares PyTorch's threads instead of competing with them as they spin. On macOS,
    # wheels bring several copies of OpenMP, and Numba crashes when it mixes them.
    guard_forks()
    config: Any = numba.config
    if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
        layers = ["omp", "tbb", "workqueue"]
        config.THREADING_LAYER_PRIORITY = layers[::-1] if sys.platform == "darwin" else layers
    threads = torch.get_num_threads()
    numba.get_num_threads()  # starts the pool, which resets OpenMP's thread count
    torch.set_num_threads(threads)
    return config.NUMBA_NUM_THREADS


def workers() -> int:
    """Return the number of threads that the next kernel runs on."""
    if is_forked() or torch.get_num_threads() == 1:
        return 1
    count = min(_most_threads(), torch.get_num_threads())
    if getattr(_this_thread, "count", None) != count:
        numba.set_num_threads(count)
        _this_thread.count = count
    return count


def parallel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function(workers, ...)`, which loops over `numba.prange(workers)`; callers omit `workers`."""
    kernel = compiled(function, parallel=True)

    @functools.cache
    def serial() -> Callable[..., Any]:
        """Numba ends a forked process that enters its OpenMP pool. Its cache tells functions by name only."""
        twin = types.FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ = f"{function.__qualname__}_serial"
        return compiled(twin)

    def launch(*arguments: Any) -> Any:
        if is_forked() or torch.get_num_threads() == 1:
            return serial()(1, *arguments)
        with _one_at_a_time:
            return kernel(workers(), *arguments)

    return launch
