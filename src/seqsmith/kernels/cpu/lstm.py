"""An LSTM step's gates and state in one pass, for a width that is a multiple of LANES."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from seqsmith.kernels.cpu.lanes import exp, fill, inlined, larger, load, store
from seqsmith.kernels.dispatch import LANES, parallel


@inlined
def _sigmoid(x: Any) -> Any:
    return fill(1.0) / (fill(1.0) + exp(fill(0.0) - larger(fill(-60.0), x)))


@inlined
def _tanh(x: Any) -> Any:
    return _sigmoid(x + x) * fill(2.0) - fill(1.0)


@parallel
def _step(count: int, addresses: Any, rows: int, width: int) -> None:
    """Forward or, given somewhere to write the gates' gradient, backward; that computes the gates again."""
    gates, old_cells, outputs, cells, gate_grads, old_cell_grads = addresses
    for worker in prange(count):
        share, one = np.int64(worker), fill(1.0)
        for row in range(rows * share // count, rows * (share + 1) // count):
            for channel in range(0, width, LANES):
                at, gate = row * width + channel, 4 * row * width + channel
                write, forget = _sigmoid(load(gates, gate)), _sigmoid(load(gates, gate + width))
                candidate, read = (
                    _tanh(load(gates, gate + 2 * width)),
                    _sigmoid(load(gates, gate + 3 * width)),
                )
                old = load(old_cells, at)
                cell = forget * old + write * candidate
                shown = _tanh(cell)
                if not gate_grads:
                    store(cells, at, cell)
                    store(outputs, at, read * shown)
                    continue
                # Here `outputs` and `cells` hold their gradients.
                output_grad = load(outputs, at)
                cell_grad = load(cells, at) + output_grad * read * (one - shown * shown)
                store(gate_grads, gate, cell_grad * candidate * write * (one - write))
                store(gate_grads, gate + width, cell_grad * old * forget * (one - forget))
                store(gate_grads, gate + 2 * width, cell_grad * write * (one - candidate * candidate))
                store(gate_grads, gate + 3 * width, output_grad * shown * read * (one - read))
                store(old_cell_grads, at, cell_grad * forget)


class LSTMStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, old_cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, old_cell = gates.contiguous(), old_cell.contiguous()
        output, cell = torch.empty_like(old_cell), torch.empty_like(old_cell)
        _step((*(part.data_ptr() for part in (gates, old_cell, output, cell)), 0, 0), *old_cell.shape)
        ctx.save_for_backward(gates, old_cell)
        return output, cell

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor, cell_grad: Tensor) -> tuple[Tensor, Tensor]:
        gates, old_cell = ctx.saved_tensors
        grads = torch.empty_like(gates), torch.empty_like(old_cell)
        parts = (gates, old_cell, output_grad.contiguous(), cell_grad.contiguous(), *grads)
        _step(tuple(part.data_ptr() for part in parts), *old_cell.shape)
        return grads
