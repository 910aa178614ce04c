"""The residual connection around a sublayer, with layer norm before or after it."""

from typing import Literal

from torch import Tensor, nn

from seqsmith.blocks.dropout import Dropout

NormPlacement = Literal["pre", "post"]


class Residual(nn.Module):
    """Use as `residual.add(x, sublayer(residual.branch(x)))`.

    Pre-norm gives `x + sublayer(norm(x))`, and post-norm `norm(x + sublayer(x))`.
    """

    def __init__(self, width: int, dropout: float = 0.0, norm: NormPlacement = "pre") -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.dropout = Dropout(dropout)
        self.norm_first = norm == "pre"

    def branch(self, inputs: Tensor) -> Tensor:
        return self.norm(inputs) if self.norm_first else inputs

    def add(self, inputs: Tensor, update: Tensor) -> Tensor:
        total = self.dropout(update, residual=inputs)
        return total if self.norm_first else self.norm(total)
