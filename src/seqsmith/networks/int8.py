"""Frozen linear layers with 8-bit products, which many processors do about twice as fast."""

import copy

import torch
from torch import Tensor, nn

_LARGEST_INPUT = 127
_LARGEST_WEIGHT = 63  # without VNNI, the sum of two products must fit 16 bits


class Int8Linear(nn.Module):
    """A linear layer for inference on an x86 CPU. Elsewhere, calling it raises an error.

    Each token and each output has its own scale. Pretrained models have a few very large input channels, so
    the first batch decides how much of each channel's size moves into the weights (Xiao et al. 2023).
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._linear = linear
        self._packed: tuple[Tensor, Tensor, Tensor] | None = None  # weights, their scales and zero points

    def _pack(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight = self._linear.weight
        sizes = inputs.abs().amax(0)
        sizes = sizes.clamp(min=float(sizes.median()) + 1e-6)  # a quiet channel may be loud in other texts
        self._shrink = (weight.abs().amax(0).clamp(min=1e-6) / sizes).sqrt()
        weight = weight / self._shrink
        scales = weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
        packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
        return packed, scales, torch.zeros(len(scales), dtype=torch.int64)

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        self._packed = self._packed or self._pack(rows)
        rows = rows * self._shrink
        scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12) / _LARGEST_INPUT
        rounded = rows.div_(scales).add_(128.5).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, *self._packed, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        if self._linear.bias is not None:
            outputs += self._linear.bias
        return outputs.unflatten(0, inputs.shape[:-1])


def with_int8(module: nn.Module) -> nn.Module:
    """A module that shares this one's weights, and whose linear layers are `Int8Linear`."""
    if type(module) is nn.Linear:
        return Int8Linear(module)
    twin = copy.copy(module)
    twin._modules = {name: child and with_int8(child) for name, child in module._modules.items()}
    return twin
