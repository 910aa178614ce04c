"""Dropout from raw random bits: PyTorch's CPU version draws a double for every element."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_LEVELS = 2**16


def _scaled_mask(like: Tensor, rate: float) -> Tensor:
    # Seeding from PyTorch's generator keeps `torch.manual_seed` in charge.
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((like.numel() + 3) // 4)
    draws = torch.from_numpy(words.view(np.int16)[: like.numel()]).view(like.shape)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    kept = draws.to(torch.float32).ge_(dropped - _LEVELS // 2)
    return kept.mul_(_LEVELS / (_LEVELS - dropped)).to(like.dtype)


def dropout(values: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """Zero each element with probability `rate`, rescale the rest, and add `residual` if given."""
    if rate > 0 and values.device.type == "cpu":
        mask = _scaled_mask(values, rate)
        return values * mask if residual is None else torch.addcmul(residual, values, mask)
    if rate > 0:
        values = functional.dropout(values, rate)
    return values if residual is None else residual + values
