"""Dropout whose mask is a hash of each element's index, so that it is neither drawn nor stored."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from seqsmith.kernels.cpu.lanes import fill, keep_at_random, load, store
from seqsmith.kernels.dispatch import LANES, draw_seeds, parallel


@parallel
def _drop(count: int, out: int, values: int, residual: int, size: int, seed: int, rate: float) -> None:
    threshold, blocks = np.int64(rate * 2**32) - 2**31, (size + LANES - 1) // LANES
    for worker in prange(count):
        share = np.int64(worker)
        for block in range(blocks * share // count, blocks * (share + 1) // count):
            at = min(
                block * LANES, size - LANES
            )  # the last block overlaps the one before, with equal results
            kept = keep_at_random(seed + at, threshold, load(values, at) * fill(1 / (1 - rate)))
            store(out, at, kept + load(residual, at) if residual else kept)


def _dropped(values: Tensor, residual: Tensor | None, seed: int, rate: float) -> Tensor:
    values, residual = values.contiguous(), None if residual is None else residual.contiguous()
    out = torch.empty_like(values)
    _drop(
        out.data_ptr(),
        values.data_ptr(),
        0 if residual is None else residual.data_ptr(),
        out.numel(),
        seed,
        rate,
    )
    return out


class HashedDropout(torch.autograd.Function):
    """For at least LANES elements, and a residual of the same shape."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, residual: Tensor | None, rate: float) -> Tensor:
        ctx.mask = (*draw_seeds(1), float(rate))
        return _dropped(values, residual, *ctx.mask)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        return _dropped(grad, None, *ctx.mask), grad if ctx.needs_input_grad[1] else None, None
