"""What stands in for a layout and a recurrent loop while PyTorch traces a network for export.

A trace records only operations on tensors. Arithmetic on the host, or a loop in Python, would fix the graph
to the lengths of the example.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seqsmith.kernels.packed import Layout


def is_tracing() -> bool:
    """Return whether a network is being traced for export. `dispatch.use_compiled` is then false."""
    return torch.compiler.is_exporting()


class TracedLayout(Layout):
    """A `Layout` that is computed from a tensor of lengths. Its sizes are symbols, not numbers."""

    def __init__(self, lengths: Tensor, longest: Any = None) -> None:
        if longest is None:
            longest = lengths.max().item()
            _assume_several(longest)
        self._lengths, self.device = lengths, lengths.device
        self.batch, self.longest = lengths.shape[0], longest
        self.mask = torch.arange(longest) < lengths[:, None]
        self._padded_rows = self.mask.flatten().nonzero()[:, 0]
        self.tokens = self._padded_rows.shape[0]
        _assume_several(self.tokens)
        self.owners = torch.arange(self.batch)[:, None].expand(-1, longest).flatten()[self._padded_rows]
        self.positions = self._padded_rows - self.owners * longest
        self.own_lengths = lengths[self.owners]
        self.last = lengths.cumsum(0) - 1
        self.first = self.last + 1 - lengths

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a layout has no `{name}` in a graph, where lengths are tensors")

    @cached_property
    def reversal(self) -> Tensor:
        return self.last[self.owners] - self.positions

    def neighbours(self, shifts: tuple[int, ...]) -> Any:
        positions = self.positions[:, None] + torch.tensor(shifts)
        inside = (positions >= 0) & (positions < self.own_lengths[:, None])
        return self.first[self.owners][:, None] + positions * inside, inside, None

    def trimmed(self, before: int, after: int) -> tuple[Tensor, Layout]:
        shorter = TracedLayout((self._lengths - before - after).clamp(min=1))
        starts = torch.where(self._lengths > before + after, before, (self._lengths - 1) // 2)
        return (self.first + starts)[shorter.owners] + shorter.positions, shorter

    def stretched(self, ratio: float, extra: int) -> Layout:
        scaled = self._lengths.double() * torch.tensor(ratio * 10**6, dtype=torch.float64)
        return TracedLayout((scaled.round().long() + 10**6 - 1) // 10**6 + extra)

    def resize(self, packed: Tensor, other: Layout) -> Tensor:
        inside = other.positions < self._lengths[other.owners]
        return packed.index_select(0, self.first[other.owners] + other.positions * inside) * inside[:, None]

    def nearest_rows(self, original: Layout) -> Tensor:
        lengths = self._lengths[original.owners]
        lost = (original.own_lengths - lengths).clamp(min=0) // 2
        return self.first[original.owners] + (original.positions - lost).clamp(min=0).minimum(lengths - 1)

    def pad(self, packed: Tensor) -> Tensor:
        rows = (self.first[:, None] + torch.arange(self.longest)) * self.mask
        is_real = self.mask[(..., *[None] * (packed.ndim - 1))]
        return torch.where(is_real, packed[rows], packed.new_zeros(()))

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._padded_rows)

    def mean(self, packed: Tensor) -> Tensor:
        return self.pad(packed).sum(1) / self._lengths[:, None]


def _assume_several(size: Any) -> None:
    """Let the tracer take the general path for a size that it cannot know. That path is right for 1 too."""
    torch._check(size > 1)


def traced_scan(cell: nn.Module, inputs: Tensor, layout: Layout, state: Sequence[Tensor]) -> Tensor:
    """Run `cell(inputs, state)` over a packed batch; return every token's state, `[tokens, parts, width]`."""
    weights, parts = dict(cell.named_parameters()), len(state)

    def step(*given: Tensor) -> list[Tensor]:
        own = dict(zip(weights, given[parts + 1 :], strict=True))
        after = torch.func.functional_call(cell, own, (given[parts], given[:parts]))
        return [*after, torch.stack(after, 1)]

    # `scan` of the public interface wraps this operator, and spends seconds finding what `step` refers to.
    steps = layout.pad(inputs).transpose(0, 1)
    states = torch.ops.higher_order.scan(step, list(state), [steps], tuple(weights.values()))[-1]
    return layout.unpad(states.transpose(0, 1))
