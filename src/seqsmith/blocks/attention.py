"""Attention: single-head with additive, multiplicative or scaled dot-product scores, and multi-head."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from seqsmith.kernels.attention import open_record, packed_attention, step_attention
from seqsmith.kernels.elementwise import rotate
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.stepwise import StepwiseProduct

AttentionScore = Literal["additive", "multiplicative", "dot"]


class Attended(NamedTuple):
    """A padded source with its keys projected, ready for any number of queries."""

    keys: Tensor  # [batch, length, key width]
    values: Tensor  # [batch, length, memory width]
    bias: Tensor  # [batch, 1, length]: 0 at real tokens, -inf at padding


def padding_bias(mask: Tensor, like: Tensor) -> Tensor:
    """Return the bias to add to attention scores: 0 where `mask` is true, and -inf elsewhere."""
    return like.new_zeros(mask.shape).masked_fill_(~mask, -torch.inf)


class Attention(nn.Module, ABC):
    """Weights a memory by how well each position scores against a query."""

    key: nn.Module

    def prepare(self, memory: Tensor, mask: Tensor) -> Attended:
        """Project the keys of a memory, `[batch, length, width]`, whose `mask` is true at real tokens."""
        return Attended(self.key(memory), memory, padding_bias(mask[:, None], memory))

    @abstractmethod
    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Return each query's score for each key, `[batch, queries, length]`."""

    def forward(self, queries: Tensor, source: Attended) -> tuple[Tensor, Tensor]:
        """Return the contexts of `[batch, queries, width]`, and the weights, `[batch, queries, length]`."""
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


class MultiHeadAttention(nn.Module):
    """Attention of a sequence to itself or, given `memory_width`, to a memory of that width."""

    def __init__(self, width: int, heads: int, memory_width: int | None = None, bias: bool = True) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"{heads} heads do not divide a width of {width}")
        self.heads = heads
        self.query = nn.Linear(width, width, bias)
        self.key_value = nn.Linear(memory_width or width, 2 * width, bias)
        self.output = nn.Linear(width, width, bias)

    def _queries(self, inputs: Tensor, rotation: Tensor | None) -> Tensor:
        queries = self.query(inputs).unflatten(-1, (self.heads, -1))  # [..., heads, head width]
        return queries if rotation is None else rotate(queries, rotation)

    def _keys_values(self, inputs: Tensor, rotation: Tensor | None) -> Tensor:
        both = self.key_value(inputs).unflatten(-1, (2 * self.heads, -1))
        if rotation is not None:
            both = rotate(both, rotation, self.heads)  # keys only
        return both.unflatten(-2, (2, self.heads))  # [..., 2, heads, head width]

    def forward(
        self,
        inputs: Tensor,
        layout: Layout,
        memory: Tensor | None = None,
        memory_layout: Layout | None = None,
        *,
        causal: bool = False,
        rotation: Tensor | None = None,
    ) -> Tensor:
        """Attend from `[tokens, width]` to `memory`, or to the inputs themselves if there is none."""
        keys_values = self._keys_values(inputs if memory is None else memory, rotation)
        queries = self._queries(inputs, rotation)
        attended = packed_attention(queries, keys_values, layout, memory_layout or layout, causal)
        return self.output(attended.flatten(1))

    def prepare(self, memory: Tensor, layout: Layout) -> Tensor:
        """Return a memory's keys and values for `step_memory`: `[batch, length, 2, heads, head width]`."""
        return layout.pad(self._keys_values(memory, None))

    def step_memory(self, inputs: Tensor, keys_values: Tensor, bias: Tensor) -> Tensor:
        """Attend from one step, `[batch, beam, width]`, to a memory that a sequence's beams share.

        `bias`, `[batch, length]`, is -inf at padding and else 0.
        """
        return self.output(step_attention(self._queries(inputs, None), keys_values, bias).flatten(2))

    def empty_cache(self, batch: int) -> Tensor:
        """Return the cache before the first step: `[batch, beam = 1, steps = 0, 2, heads, head width]`."""
        return self.output.weight.new_zeros(batch, 1, 0, 2, self.heads, self.output.in_features // self.heads)

    def step_self(
        self, inputs: Tensor, cache: Tensor, rotation: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Attend from `[batch, beam, width]` to all steps so far; return that and the longer cache."""
        cache = torch.cat([cache, self._keys_values(inputs, rotation)[:, :, None]], 2)
        queries = self._queries(inputs, rotation).flatten(0, 1)[:, None]  # each beam has its own keys
        return self.output(step_attention(queries, cache.flatten(0, 1)).reshape(inputs.shape)), cache
