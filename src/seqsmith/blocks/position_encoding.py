"""The position encoding of End-to-End Memory Networks (Sukhbaatar et al. 2015), as in the authors' code."""

import torch
from torch import Tensor, nn


class PositionEncoding(nn.Module):
    """Weights to multiply word vectors by, so that their sum depends on their order.

    Channel k of d, at position j of J, has `1 + 4 (k - (d + 1) / 2) (j - (J + 1) / 2) / (d J)`.
    """

    slopes: Tensor

    def __init__(self, width: int, span: int) -> None:
        super().__init__()
        self.span = span
        slopes = 4 * (torch.arange(width) - (width - 1) / 2) / (width * span)
        self.register_buffer("slopes", slopes, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """`[...]`, counted from 0, to `[..., width]`. Positions past the span share its last weights."""
        return 1 + (positions.clamp(max=self.span - 1)[..., None] - (self.span - 1) / 2) * self.slopes
