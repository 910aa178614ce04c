"""Single-head attention with the three classic scores: additive, multiplicative and scaled dot-product."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from seqsmith.core.kernels.stepwise import StepwiseProduct
from seqsmith.core.recording import open_record

AttentionScore = Literal["additive", "multiplicative", "dot"]


class Attended(NamedTuple):
    """A padded source, made ready once for any number of queries."""

    keys: Tensor  # [batch, length, key width]
    values: Tensor  # [batch, length, memory width]
    bias: Tensor  # [batch, 1, length]: 0 at real tokens, -inf at padding


def padding_bias(mask: Tensor, like: Tensor) -> Tensor:
    """What to add to scores so that only positions where `mask` is true get weight."""
    return like.new_zeros(mask.shape).masked_fill_(~mask, -torch.inf)


class Attention(nn.Module, ABC):
    """Weights a memory by how well each position scores against a query."""

    key: nn.Module

    def prepare(self, memory: Tensor, mask: Tensor) -> Attended:
        """`memory` is `[batch, length, width]`; `mask`, `[batch, length]`, is true at real tokens."""
        return Attended(self.key(memory), memory, padding_bias(mask[:, None], memory))

    @abstractmethod
    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """`[batch, queries, length]`."""

    def forward(self, queries: Tensor, source: Attended) -> tuple[Tensor, Tensor]:
        """For `[batch, queries, width]`: the contexts, and the weights, `[batch, queries, length]`."""
        weights = torch.softmax(self.scores(queries, source.keys) + source.bias, -1)
        if record := open_record():
            record.add(weights[:1])
        return weights @ source.values, weights

    def unroll(self, source: Attended, sizes: list[int]) -> Callable[[Tensor], Tensor]:
        """Begin a recurrent loop over sequences ranked longest first.

        Call the result once for each entry of `sizes`, with that many queries, to get their contexts.
        """
        score, mix = self._unroll_scores(source.keys, sizes), StepwiseProduct(source.values, sizes)
        record = open_record()

        def attend(queries: Tensor) -> Tensor:
            weights = torch.softmax(score(queries) + source.bias[: len(queries), 0], -1)
            if record:
                record.add(weights[None, :1])
            return mix(weights)

        return attend

    def _unroll_scores(self, keys: Tensor, sizes: list[int]) -> Callable[[Tensor], Tensor]:
        def score(queries: Tensor) -> Tensor:
            nonlocal keys
            keys = keys if len(keys) == len(queries) else keys[: len(queries)]
            return self.scores(queries[:, None], keys).squeeze(1)

        return score


class AdditiveAttention(Attention):
    """`v · tanh(W q + U k)` (Bahdanau et al. 2015)."""

    def __init__(self, query_width: int, memory_width: int, hidden: int | None = None) -> None:
        super().__init__()
        hidden = hidden or query_width
        self.query = nn.Linear(query_width, hidden, bias=False)
        self.key = nn.Linear(memory_width, hidden)
        self.direction = nn.Parameter(torch.randn(hidden) * hidden**-0.5)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        return (self.query(queries)[:, :, None] + keys[:, None]).tanh_() @ self.direction


class MultiplicativeAttention(Attention):
    """`q · W k` (Luong et al. 2015, "general")."""

    def __init__(self, query_width: int, memory_width: int) -> None:
        super().__init__()
        self.key = nn.Linear(memory_width, query_width, bias=False)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT

    def _unroll_scores(self, keys: Tensor, sizes: list[int]) -> Callable[[Tensor], Tensor]:
        return StepwiseProduct(keys.mT, sizes)


class DotProductAttention(Attention):
    """`q · k / sqrt(width)`. Keys are projected only if their width differs from the queries'."""

    def __init__(self, query_width: int, memory_width: int) -> None:
        super().__init__()
        same = query_width == memory_width
        self.key = nn.Identity() if same else nn.Linear(memory_width, query_width, bias=False)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        return queries @ keys.mT * queries.shape[-1] ** -0.5


def build_attention(
    score: AttentionScore, query_width: int, memory_width: int, hidden: int | None
) -> Attention:
    if score == "additive":
        return AdditiveAttention(query_width, memory_width, hidden)
    return (MultiplicativeAttention if score == "multiplicative" else DotProductAttention)(
        query_width, memory_width
    )
