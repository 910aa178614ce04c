"""Dropout with an optional residual. PyTorch's own draws a double for every element on the CPU."""

from torch import Tensor
from torch.nn import functional

from seqsmith.core.kernels.dispatch import LANES, use_compiled


def dropout(values: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """Zero each element with probability `rate`, rescale the rest, and add `residual` if given."""
    if rate > 0:
        added = values if residual is None else residual
        if (
            rate < 1
            and values.numel() >= LANES
            and added.shape == values.shape
            and use_compiled(values, added)
        ):
            from seqsmith.core.kernels.cpu.dropout import HashedDropout

            return HashedDropout.apply(values, residual, rate)
        values = functional.dropout(values, rate)
    return values if residual is None else residual + values
