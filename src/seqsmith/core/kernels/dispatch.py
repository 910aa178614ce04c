"""When the compiled CPU kernels take over from plain PyTorch."""

import os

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
