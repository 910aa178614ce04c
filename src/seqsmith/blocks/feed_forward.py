"""The position-wise feed-forward network of a Transformer."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["relu", "gelu", "swiglu"]


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, activation: Activation = "relu", bias: bool = True) -> None:
        super().__init__()
        self.activation = activation
        self.expand = nn.Linear(width, hidden, bias)
        self.gate = nn.Linear(width, hidden, bias) if activation == "swiglu" else None
        self.contract = nn.Linear(hidden, width, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.expand(inputs)
        if self.gate is not None:
            return self.contract(hidden * functional.silu(self.gate(inputs)))
        return self.contract(hidden.relu_() if self.activation == "relu" else functional.gelu(hidden))
