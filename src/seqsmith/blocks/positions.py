"""Position encodings: sinusoidal, learned, rotary, and the multiplicative one of memory networks."""

import torch
from torch import Tensor, nn


def _frequencies(width: int) -> Tensor:
    return 10000.0 ** (-torch.arange(0, width, 2) / width)


class SinusoidalPositions(nn.Module):
    """Channel 2i is `sin(p / 10000^(2i / width))`, and channel 2i + 1 the cosine of the same angle."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("frequencies", _frequencies(width), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """Return the encodings, `[..., width]`, of positions of any shape."""
        angles = positions[..., None] * self.frequencies
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., : self.width]


class LearnedPositions(nn.Module):
    """One vector for each position. Positions past the table share its last vector."""

    def __init__(self, width: int, size: int, std: float = 0.5) -> None:
        super().__init__()
        self.table = nn.Embedding(size, width)
        nn.init.normal_(self.table.weight, std=std)

    def forward(self, positions: Tensor) -> Tensor:
        """Return the embeddings, `[..., width]`, of positions of any shape."""
        return self.table(positions.clamp(max=self.table.num_embeddings - 1))


class RotaryPositions(nn.Module):
    """Rotates queries and keys by their positions, so that their product depends on distance alone.

    Channel i pairs with channel i + head_width / 2.
    """

    frequencies: Tensor

    def __init__(self, head_width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", _frequencies(head_width), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """Return the cosines and sines that `rotate` takes, `[..., 2, head_width / 2]`."""
        angles = positions[..., None] * self.frequencies
        return torch.stack([angles.cos(), angles.sin()], -2)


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
        """Return the weights, `[..., width]`, of positions from 0. Those past the span share its last."""
        return 1 + (positions.clamp(max=self.span - 1)[..., None] - (self.span - 1) / 2) * self.slopes
