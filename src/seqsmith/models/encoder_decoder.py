"""Any encoder joined to any decoder, between token embeddings and an output layer."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.core.kernels.cross_entropy import projected_cross_entropy
from seqsmith.core.kernels.log_softmax import projected_log_softmax
from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.core.symbols import START
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder

_SCORED_AT_ONCE = 2**24  # logits


@dataclass(frozen=True)
class Tokens:
    """A packed batch of token ids."""

    ids: Tensor  # [tokens]
    layout: Layout

    @classmethod
    def from_arrays(
        cls, ids: NDArray[np.integer], lengths: NDArray[np.integer], device: torch.device
    ) -> Self:
        return cls(torch.from_numpy(ids).to(device, torch.int64), Layout(lengths, device))


class TokenEmbedding(nn.Embedding):
    """Rows have about unit length, to suit an output layer, and are scaled by sqrt(width) as inputs."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)

    def forward(self, input: Tensor) -> Tensor:
        rows = self.weight.index_select(0, input.flatten()).unflatten(0, input.shape)
        return rows * self.embedding_dim**0.5


class EncoderDecoder(nn.Module):
    """With no `source_symbols`, the source shares the target's embeddings.

    `prior` is a fixed addition to the logits. Set to the symbols' log frequencies, it spares the network
    learning them.
    """

    prior: Tensor

    def __init__(
        self,
        encoder: Encoder,
        decoder: Decoder,
        source_symbols: int | None,
        target_symbols: int,
        tie_output: bool = True,
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder
        self.source_embedding = (
            TokenEmbedding(source_symbols, encoder.input_width) if source_symbols else None
        )
        self.target_embedding = TokenEmbedding(target_symbols, decoder.width)
        self.output_embedding = None if tie_output else TokenEmbedding(target_symbols, decoder.width)
        self.register_buffer("prior", torch.zeros(target_symbols))

    @property
    def output_weight(self) -> Tensor:
        return (self.output_embedding or self.target_embedding).weight

    def set_prior(self, counts: NDArray[np.integer]) -> None:
        """From how often each target symbol occurs."""
        self.prior.copy_(torch.from_numpy(np.log((counts + 1) / (counts + 1).sum())))

    def inherit(self, other: "EncoderDecoder") -> None:
        """Take the weights of a network that differs only in having fewer symbols.

        New symbols keep their prior and start near the mean embedding, where they disturb little.
        """
        mine = self.state_dict()
        for name, old in other.state_dict().items():
            if old.shape == mine[name].shape:
                mine[name].copy_(old)
                continue
            mine[name][: len(old)] = old
            if name != "prior":
                mine[name][len(old) :].mul_(0.5).add_(old.mean(0))

    def arrange_for_decoding(self) -> None:
        """Store matrices column by column: a CPU then multiplies a few rows by them about a fifth faster."""
        linear = [module.weight for module in self.modules() if isinstance(module, nn.Linear)]
        for weight in (*linear, self.output_weight):
            if weight.is_cpu and isinstance(weight, nn.Parameter):
                weight.data = weight.data.T.contiguous().T

    def encode(self, source: Tokens) -> Memory:
        return self.encoder((self.source_embedding or self.target_embedding)(source.ids), source.layout)

    def forward(self, source: Tokens, target: Tokens) -> Tensor:
        """`[target tokens, width]`: the vector from which each target token is predicted."""
        previous = target.ids.roll(1).index_fill_(0, target.layout.first, START)
        return self.decoder(self.target_embedding(previous), target.layout, self.encode(source))

    def loss(self, source: Tokens, target: Tokens, smoothing: float = 0.0) -> Tensor:
        """The cross-entropy, summed over the target's tokens."""
        return projected_cross_entropy(
            self(source, target), self.output_weight, target.ids, smoothing, self.prior
        )

    def log_probs(self, hidden: Tensor) -> Tensor:
        """`[..., width]` to `[..., target symbols]`."""
        return projected_log_softmax(hidden, self.output_weight, self.prior)

    def token_log_probs(self, source: Tokens, target: Tokens) -> Tensor:
        """`[target tokens]`: the log-probability of each."""
        rows = max(1, _SCORED_AT_ONCE // len(self.output_weight))
        chunks = zip(self(source, target).split(rows), target.ids[:, None].split(rows), strict=True)
        return torch.cat([self.log_probs(hidden).gather(1, wanted)[:, 0] for hidden, wanted in chunks])
