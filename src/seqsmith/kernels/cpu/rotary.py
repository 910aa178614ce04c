"""Rotary positions in one pass, for heads whose halves are a multiple of LANES wide."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from seqsmith.kernels.cpu.lanes import fill, load, store
from seqsmith.kernels.dispatch import LANES, parallel


@parallel
def _turn(
    count: int, out: int, values: int, rotation: int, shape: Any, turned_heads: int, sign: float
) -> None:
    tokens, heads, width = shape
    half = width // 2
    for worker in prange(count):
        share = np.int64(worker)
        for token in range(tokens * share // count, tokens * (share + 1) // count):
            for channel in range(0, half, LANES):
                cos = load(rotation, token * width + channel)
                sin = load(rotation, token * width + half + channel) * fill(sign)
                for head in range(heads):
                    at = (token * heads + head) * width + channel
                    low, high = load(values, at), load(values, at + half)
                    if head < turned_heads:
                        low, high = low * cos - high * sin, high * cos + low * sin
                    store(out, at, low)
                    store(out, at + half, high)


def _turned(heads: Tensor, sign: float, rotation: Tensor, count: int) -> Tensor:
    heads = heads.contiguous()
    out = torch.empty_like(heads)
    _turn(out.data_ptr(), heads.data_ptr(), rotation.data_ptr(), tuple(heads.shape), count, sign)
    return out


class Rotate(torch.autograd.Function):
    """Turns the first `count` of `[tokens, heads, width]` by `[tokens, 2, width / 2]`."""

    @staticmethod
    def forward(ctx: Any, heads: Tensor, rotation: Tensor, count: int) -> Tensor:
        ctx.turn = (rotation.contiguous(), count)
        return _turned(heads, 1.0, *ctx.turn)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _turned(grad, -1.0, *ctx.turn), None, None
