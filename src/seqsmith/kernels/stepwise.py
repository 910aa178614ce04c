"""Matrix products in a recurrent loop, whose weight gradient is computed once for all steps."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class _CollectWeightGradient(torch.autograd.Function):
    """Returns the addend unchanged, and computes the weight's gradient from that of all the steps."""

    @staticmethod
    def forward(ctx: Any, addend: Tensor, weight: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs  # filled as the loop runs
        return addend.view_as(addend)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad, grad.T @ torch.cat(ctx.inputs).to(grad.dtype), None


class StepwiseLinear:
    """Computes `addend[step] + inputs @ weight.T`. Call it exactly once for each entry of `sizes`.

    `addend` is a bias, `[outputs]`, or has a row for every time-major token, `[sum(sizes), outputs]`.
    """

    def __init__(self, weight: Tensor, addend: Tensor, sizes: list[int]) -> None:
        addend = addend.expand(sum(sizes), -1)
        self._inputs: list[Tensor] | None = None
        if torch.is_grad_enabled() and weight.requires_grad:
            self._inputs = []
            addend = _CollectWeightGradient.apply(addend, weight, self._inputs)
        self._addends = iter(addend.split(sizes))
        self._transposed = _in_product_precision(weight.detach().T)

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._inputs is not None:
            self._inputs.append(inputs.detach())
        return torch.addmm(next(self._addends), inputs, self._transposed)


class _CollectMatrixGradients(torch.autograd.Function):
    """As `_CollectWeightGradient`, where each sequence has a matrix of its own."""

    @staticmethod
    def forward(ctx: Any, addend: Tensor, matrices: Tensor, inputs: list[Tensor]) -> Tensor:
        ctx.inputs = inputs
        return addend.view_as(addend)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        steps = (ctx.inputs, grad.split([len(rows) for rows in ctx.inputs]))
        # Each is [steps, batch, width].
        inputs, grads = (pad_sequence(list(rows), batch_first=True) for rows in steps)
        return None, inputs.to(grad.dtype).permute(1, 2, 0) @ grads.transpose(0, 1), None


class StepwiseProduct:
    """Multiplies the row of each running sequence by that sequence's matrix, once for each entry of `sizes`.

    `matrices` is `[batch, inputs, outputs]`, longest sequence first.
    """

    def __init__(self, matrices: Tensor, sizes: list[int]) -> None:
        zeros = matrices.new_zeros(()).expand(sum(sizes), matrices.shape[2])
        self._inputs: list[Tensor] = []
        self._zeros = iter(_CollectMatrixGradients.apply(zeros, matrices, self._inputs).split(sizes))
        self._matrices = _in_product_precision(matrices.detach())

    def __call__(self, rows: Tensor) -> Tensor:
        self._inputs.append(rows.detach())
        return (rows[:, None] @ self._matrices[: len(rows)]).squeeze(1) + next(self._zeros)


def _in_product_precision(factor: Tensor) -> Tensor:
    """Cast once. Autocast would make a copy at every step, and keep each for the backward pass."""
    device = factor.device.type
    return factor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else factor
