"""When the compiled CPU kernels take over from plain PyTorch."""

import os
import sys

import torch
from torch import Tensor

LANES = 16  # floats that the compiled kernels handle at once


def use_compiled(*tensors: Tensor) -> bool:
    """For float32 on the CPU, unless `SEQSMITH_KERNELS=torch` or a compiler is tracing the code."""
    return (
        all(tensor.is_cpu and tensor.dtype is torch.float32 for tensor in tensors)
        and os.environ.get("SEQSMITH_KERNELS") != "torch"
        and not torch.compiler.is_compiling()
    )


def worth_compiling_for_decoding(rows: int) -> bool:
    """Loading the kernels takes most of a second, which a few inputs would never win back."""
    return not torch.is_grad_enabled() and (
        rows >= 128 or "seqsmith.core.kernels.cpu.decoding" in sys.modules
    )
