"""Each token's window of neighbours in a packed batch, which turns a convolution into one matrix product."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.packed import Layout
from seqsmith.kernels.traced import is_tracing


class _Windows(torch.autograd.Function):
    """Gathers windows. Its backward pass gathers too, which beats scattering and is deterministic."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layout: Layout, shifts: tuple[int, ...]) -> Tensor:
        ctx.layout, ctx.shifts = layout, shifts
        rows, _, outside = layout.neighbours(shifts)
        windows = inputs.new_empty(len(inputs), len(shifts) * inputs.shape[1])
        torch.index_select(inputs, 0, rows.flatten(), out=windows.view(-1, inputs.shape[1]))
        windows.view(-1, inputs.shape[1]).index_fill_(0, outside, 0)
        return windows

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        taps = len(ctx.shifts)
        readers, inside, _ = ctx.layout.neighbours(tuple(-shift for shift in ctx.shifts))
        places = readers * taps + torch.arange(taps, device=grad.device)
        by_place = grad.reshape(len(grad) * taps, -1)
        summed = functional.embedding_bag(
            places, by_place, mode="sum", per_sample_weights=inside.to(grad.dtype)
        )
        return summed, None, None


def packed_windows(inputs: Tensor, layout: Layout, shifts: tuple[int, ...]) -> Tensor:
    """Return each token's window, `[tokens, shifts * width]`, with zeros outside the sequence."""
    if len(inputs) != layout.tokens:
        raise ValueError("the inputs do not match their layout")
    if is_tracing():
        rows, inside, _ = layout.neighbours(shifts)
        return (inputs[rows] * inside[:, :, None]).flatten(1)
    return _Windows.apply(inputs, layout, shifts)
