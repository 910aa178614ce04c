"""Small layers: dropout, feed-forward networks, residual connections, normalisation and linear maps."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.kernels.elementwise import dropout

Activation = Literal["relu", "gelu", "swiglu"]

NormPlacement = Literal["pre", "post"]

Normalisation = Literal["weight", "layer", "batch", "none"]


class Dropout(nn.Module):
    """`nn.Dropout`, several times faster on the CPU. A `residual` is added to the result."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        return dropout(values, self.rate if self.training else 0.0, residual)

    def extra_repr(self) -> str:
        return f"rate={self.rate}"


class FeedForward(nn.Module):
    """Two linear maps with an activation between them, applied to each token."""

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


class Residual(nn.Module):
    """A residual connection with layer norm, used as `residual.add(x, sublayer(residual.branch(x)))`.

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


def refuse_leak(norm: Normalisation, causal: bool) -> None:
    """Raise `ValueError` for batch norm in a causal stack."""
    if causal and norm == "batch":
        raise ValueError(
            "batch normalisation leaks the future into a causal stack: in training, its mean and variance "
            "include the later tokens. Choose norm = weight, layer or none"
        )


class BatchNorm(nn.BatchNorm1d):
    """Batch norm over a packed batch. A single token or a non-finite batch leaves its statistics alone."""

    def forward(self, input: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None
        stored = (self.running_mean, self.running_var)
        if not self.training or len(input) == 1:
            return functional.batch_norm(input, *stored, self.weight, self.bias)
        mean, variance = (statistic.clone() for statistic in stored)
        normalised = functional.batch_norm(input, mean, variance, self.weight, self.bias, training=True)
        for old, new in zip(stored, (mean, variance), strict=True):
            old.copy_(torch.where(variance.isfinite(), new, old))
        return normalised


def activation_norm(norm: Normalisation, width: int) -> nn.Module:
    """Build the layer that normalises activations; for weight norm or none, that is the identity."""
    if norm == "layer":
        return nn.LayerNorm(width)
    return BatchNorm(width) if norm == "batch" else nn.Identity()


class Projection(nn.Module):
    """A linear map. With `weight_norm`, each output's weights are `gain * weight / |weight|`.

    The weights are drawn first, with deviation `sqrt(variance / inputs)`, and the gains start at their
    lengths, so normalising does not change the initial map.
    """

    def __init__(self, inputs: int, outputs: int, weight_norm: bool = False, variance: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) * (variance / inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.gain = nn.Parameter(self.weight.detach().norm(dim=1)) if weight_norm else None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.gain is None:
            return functional.linear(inputs, self.weight, self.bias)
        scale = self.gain / torch.linalg.vector_norm(self.weight, dim=1)
        if torch.is_grad_enabled():
            return functional.linear(inputs, self.weight * scale[:, None], self.bias)
        # Decoding has few rows, so scaling them is cheaper than scaling the weights.
        return torch.addcmul(self.bias, functional.linear(inputs, self.weight), scale)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {len(self.weight)}, weight_norm={self.gain is not None}"
