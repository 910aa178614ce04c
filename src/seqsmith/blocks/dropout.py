"""Dropout, optionally joined to a residual connection."""

from torch import Tensor, nn

from seqsmith.core.kernels.dropout import dropout


class Dropout(nn.Module):
    """`nn.Dropout`, several times faster on the CPU. A `residual` is added to the result."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        return dropout(values, self.rate if self.training else 0.0, residual)

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
