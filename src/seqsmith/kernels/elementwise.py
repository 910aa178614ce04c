"""Element-wise steps that have a compiled kernel: dropout, the gates of an LSTM, and rotary positions."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.dispatch import LANES, use_compiled, use_compiled_step
from seqsmith.kernels.fused import single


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
            return single.HashedDropout.apply(values, residual, rate)
        values = functional.dropout(values, rate)
    return values if residual is None else residual + values


def lstm_step(
    gates: Tensor, cell: Tensor, norm: Callable[[Tensor], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Return the output and the next cell, from `[batch, 4 * width]` gates in the order i, f, g, o."""
    suits = norm is None and gates.requires_grad and use_compiled_step(gates)
    if suits and (results := single.lstm_step(gates, cell)):
        return results[0], results[1]
    write, forget, candidate, read = gates.chunk(4, -1)
    cell = torch.addcmul(forget.sigmoid() * cell, write.sigmoid(), candidate.contiguous().tanh())
    return read.sigmoid() * (cell if norm is None else norm(cell)).tanh(), cell


def rotate(heads: Tensor, rotation: Tensor, count: int | None = None) -> Tensor:
    """Rotate `[..., heads, width]`, or only its first `count` heads, by a result of `RotaryPositions`."""
    count = heads.shape[-2] if count is None else count
    suits = (
        heads.requires_grad and use_compiled_step(heads) and heads.ndim == 3 and not rotation.requires_grad
    )
    if suits and rotation.shape == (len(heads), 2, heads.shape[2] / 2):
        compiled = single.rotated(heads, rotation, count)
        if compiled is not None:
            return compiled
    cos, sin = rotation.to(heads.dtype)[..., None, :].unbind(-3)
    low, high = heads[..., :count, :].chunk(2, -1)
    turned = torch.cat(
        [torch.addcmul(low * cos, high, sin, value=-1), torch.addcmul(high * cos, low, sin)], -1
    )
    return turned if count == heads.shape[-2] else torch.cat([turned, heads[..., count:, :]], -2)
