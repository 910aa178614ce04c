"""Turning attention heads by their positions."""

import torch
from torch import Tensor

from seqsmith.core.kernels.dispatch import LANES, use_compiled


def rotate(heads: Tensor, rotation: Tensor, count: int | None = None) -> Tensor:
    """Turn `[..., heads, width]`, or only its first `count` heads, by a rotation from `RotaryPositions`."""
    count = heads.shape[-2] if count is None else count
    suits = heads.requires_grad and heads.ndim == 3 and rotation.shape == (len(heads), 2, heads.shape[2] / 2)
    if suits and rotation.shape[2] % LANES == 0 and use_compiled(heads, rotation):
        from seqsmith.core.kernels.cpu.rotary import Rotate

        return Rotate.apply(heads, rotation, count)
    cos, sin = rotation.to(heads.dtype)[..., None, :].unbind(-3)
    low, high = heads[..., :count, :].chunk(2, -1)
    turned = torch.cat(
        [torch.addcmul(low * cos, high, sin, value=-1), torch.addcmul(high * cos, low, sin)], -1
    )
    return turned if count == heads.shape[-2] else torch.cat([turned, heads[..., count:, :]], -2)
