"""A language model's two ends for frames of binary values, such as the keys of a piano."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.models.tokens import TokenEmbedding


class BinaryFrames(nn.Module):
    """Given the past, each channel is predicted on its own. An input has one more channel, for the start."""

    prior: Tensor  # [channels]: the log-odds of each, a fixed addition to the logits

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.embedding, self.output_embedding = (
            TokenEmbedding(channels + 1, width),
            TokenEmbedding(channels, width),
        )
        self.register_buffer("prior", torch.zeros(channels))

    def set_frequencies(self, frames: NDArray[np.bool_]) -> None:
        on = frames.sum(0) + 0.5
        self.prior.copy_(torch.from_numpy(np.log(on / (len(frames) + 1 - on))))

    def embed(self, frames: Tensor) -> Tensor:
        """`[..., channels + 1]` to `[..., width]`, of about unit variance however many channels are on."""
        weight = self.embedding.weight
        usually_on = self.prior.sigmoid().sum().clamp(min=1)
        return frames.to(weight.dtype) @ weight * (weight.shape[1] / usually_on).sqrt()

    def _logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.output_embedding.weight).to(self.prior.dtype) + self.prior

    def loss(self, hidden: Tensor, frames: Tensor, smoothing: float = 0.0) -> Tensor:
        """Summed over frames and channels."""
        return -self.log_probs_of(hidden, frames * (1 - smoothing) + smoothing / 2).sum()

    def log_probs_of(self, hidden: Tensor, frames: Tensor) -> Tensor:
        """`[frames]`: the log-probability of each."""
        logits = self._logits(hidden)
        return -functional.binary_cross_entropy_with_logits(
            logits, frames.to(logits.dtype), reduction="none"
        ).sum(-1)

    def predictions(self) -> Callable[[Tensor], Tensor]:
        """A function from `[..., width]` to the log-odds of each channel."""
        return self._logits
