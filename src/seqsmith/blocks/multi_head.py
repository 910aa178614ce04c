"""Multi-head scaled dot-product attention: a full pass over packed batches, and cached steps."""

import torch
from torch import Tensor, nn

from seqsmith.core.kernels.attention import packed_attention, step_attention
from seqsmith.core.kernels.rotary import rotate
from seqsmith.core.packed import Layout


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
        """`[tokens, width]` to the same. With no `memory`, the inputs attend to themselves."""
        keys_values = self._keys_values(inputs if memory is None else memory, rotation)
        queries = self._queries(inputs, rotation)
        attended = packed_attention(queries, keys_values, layout, memory_layout or layout, causal)
        return self.output(attended.flatten(1))

    def prepare(self, memory: Tensor, layout: Layout) -> Tensor:
        """A packed memory's keys and values for `step_memory`: `[batch, length, 2, heads, head width]`."""
        return layout.pad(self._keys_values(memory, None))

    def step_memory(self, inputs: Tensor, keys_values: Tensor, bias: Tensor) -> Tensor:
        """`[batch, beam, width]` to the same. The beams are the queries, so they share one memory.

        `bias`, `[batch, length]`, is -inf at padding and else 0.
        """
        return self.output(step_attention(self._queries(inputs, None), keys_values, bias).flatten(2))

    def empty_cache(self, batch: int) -> Tensor:
        """The cache before the first step: `[batch, beam = 1, steps = 0, 2, heads, head width]`."""
        return self.output.weight.new_zeros(batch, 1, 0, 2, self.heads, self.output.in_features // self.heads)

    def step_self(
        self, inputs: Tensor, cache: Tensor, rotation: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`[batch, beam, width]` to the same, attending to every step so far; and the longer cache."""
        cache = torch.cat([cache, self._keys_values(inputs, rotation)[:, :, None]], 2)
        queries = self._queries(inputs, rotation).flatten(0, 1)[:, None]  # each beam has its own keys
        return self.output(step_attention(queries, cache.flatten(0, 1)).reshape(inputs.shape)), cache
