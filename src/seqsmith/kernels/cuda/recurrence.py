"""A whole recurrent layer in one call to cuDNN."""

from collections.abc import Sequence

import torch
from torch import Tensor


def suits_cudnn(inputs: Tensor, sizes: list[int]) -> bool:
    """Only training does: cuDNN rounds its factors to ten bits, and outputs should be those of a CPU."""
    return inputs.is_cuda and len(sizes) > 1 and torch.is_grad_enabled()


def cudnn_scan(
    operator: str, weights: Sequence[Tensor], inputs: Tensor, sizes: list[int], state: Sequence[Tensor]
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run PyTorch's `lstm`, `gru` or `rnn_tanh` over time-major inputs; return outputs and final states.

    `weights` are the input's matrix, the state's, and their biases. It computes in their type: autocast would
    choose float16 for cuDNN, in which gradients need scaling.
    """
    joined = torch.cat([weight.flatten() for weight in weights])  # cuDNN wants them in one block
    pieces = joined.split([weight.numel() for weight in weights])
    views = [piece.view_as(weight) for piece, weight in zip(pieces, weights, strict=True)]
    first = [part[None].to(joined.dtype).contiguous() for part in state]
    with torch.autocast(inputs.device.type, enabled=False):
        outputs, *finals = getattr(torch, operator)(
            inputs.to(joined.dtype),
            torch.tensor(sizes),
            first if len(first) > 1 else first[0],
            views,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=True,
            bidirectional=False,
        )
    return outputs, tuple(part[0] for part in finals)
