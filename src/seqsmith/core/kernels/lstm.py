"""The element-wise part of an LSTM step."""

from collections.abc import Callable

import torch
from torch import Tensor

from seqsmith.core.kernels.dispatch import LANES, use_compiled


def lstm_step(
    gates: Tensor, cell: Tensor, norm: Callable[[Tensor], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """The output and the next cell, from `[batch, 4 * width]` gates in the order i, f, g, o."""
    batch, width = cell.shape
    suits = norm is None and gates.requires_grad and gates.shape == (batch, 4 * width) and width % LANES == 0
    if suits and use_compiled(gates, cell):
        from seqsmith.core.kernels.cpu.lstm import LSTMStep

        return LSTMStep.apply(gates, cell)
    write, forget, candidate, read = gates.chunk(4, -1)
    cell = torch.addcmul(forget.sigmoid() * cell, write.sigmoid(), candidate.contiguous().tanh())
    return read.sigmoid() * (cell if norm is None else norm(cell)).tanh(), cell
