"""Token ids, and their embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.core.symbols import START, UNKNOWN
from seqsmith.kernels.packed import Layout, to_device


@dataclass(frozen=True)
class Tokens:
    """A packed batch of token ids."""

    ids: Tensor  # [tokens]
    layout: Layout

    @classmethod
    def from_arrays(
        cls, ids: NDArray[np.integer], lengths: NDArray[np.integer] | Layout, device: torch.device
    ) -> Self:
        layout = lengths if isinstance(lengths, Layout) else Layout(lengths, device)
        return cls(to_device(ids, device, torch.int64), layout)

    def previous(self) -> Tensor:
        """Return the id before each token, `[tokens]`, which is START before the first."""
        return self.ids.roll(1).index_fill_(0, self.layout.first, START)


class TokenEmbedding(nn.Embedding):
    """Embeddings of about unit length, which suits an output layer, scaled by sqrt(width) as inputs.

    An id past the table is a symbol that training never saw, and reads as UNKNOWN.
    """

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def forward(self, input: Tensor) -> Tensor:
        known = input.flatten().masked_fill(input.flatten() >= self.num_embeddings, UNKNOWN)
        rows = super().forward(known) if self.sparse else self.weight.index_select(0, known)
        return rows.unflatten(0, input.shape) * self.embedding_dim**0.5
