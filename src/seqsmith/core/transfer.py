"""Sending a batch to a device."""

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(array: NDArray, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """To a CUDA device it goes from pinned memory: any other copy waits for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if torch.device(device).type != "cuda":
        return tensor.to(device, dtype)
    return tensor.to(dtype=dtype).pin_memory().to(device, non_blocking=True)
