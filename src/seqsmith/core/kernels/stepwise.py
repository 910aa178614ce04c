"""A linear map inside a recurrent loop, whose weight gradient is one product instead of one a step."""

from typing import Any

import torch
from torch import Tensor


class _CollectWeightGradient(torch.autograd.Function):
    """Passes the addend through. Its gradient is that of all steps' outputs, just what the weight needs."""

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
        self._transposed = weight.detach().T
        if torch.is_autocast_enabled(weight.device.type):  # or each step would make and keep its own copy
            self._transposed = self._transposed.to(torch.get_autocast_dtype(weight.device.type))

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._inputs is not None:
            self._inputs.append(inputs.detach())
        return torch.addmm(next(self._addends), inputs, self._transposed)
