"""When the compiled CPU kernels take over from plain PyTorch, and how their dropout is seeded."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from seqsmith.kernels.cpu import LANES as LANES

LONGEST_COMPILED = 384  # keys of attention: its kernel keeps all weights, and PyTorch's saves that memory

# The training kernels run on one thread, as each core does on its part of a batch. If PyTorch has several
# threads for one part, it does better from some width on.
_WIDEST_FUSED = 256  # on one thread; more threads divide it by the square of their number
_MOST_THREADS_FOR_A_STEP = 4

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


def use_compiled_step(*tensors: Tensor) -> bool:
    """Return whether to take one step between PyTorch's products in a training kernel."""
    return use_compiled(*tensors) and torch.get_num_threads() <= _MOST_THREADS_FOR_A_STEP


def use_fused(width: int, *tensors: Tensor, stepwise: bool = False) -> bool:
    """Return whether to run whole layers of this width in the training kernels, with their products.

    PyTorch loses more on a `stepwise` layer, so that may be twice as wide.
    """
    return (
        use_compiled(*tensors)
        and width % LANES == 0
        and 0 < width * torch.get_num_threads() ** 2 <= _WIDEST_FUSED * (1 + stepwise)
        and not torch.is_autocast_enabled("cpu")
    )


def is_training(*tensors: Tensor) -> bool:
    """Return whether a gradient may be asked for. Inference starts sooner without the training kernels."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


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
