"""Packed batches: the tokens of all sequences in one `[tokens, width]` tensor, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(array: NDArray, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """Return an array as a tensor on the device. CUDA gets it from pinned memory, which does not wait."""
    tensor = torch.as_tensor(array)
    if torch.device(device).type != "cuda":
        return tensor.to(device, dtype)
    return tensor.to(dtype=dtype).pin_memory().to(device, non_blocking=True)


@dataclass(frozen=True)
class TimeMajor:
    """A packed batch rearranged for recurrence: all first tokens, then all second ones, and so on.

    Sequences are ranked longest first, so those still running at any step are a prefix of the batch.
    """

    sizes: list[int]  # sequences running at each step
    sequences: Tensor  # [batch] the sequence at each rank
    tokens: Tensor  # [tokens] the packed row at each time-major row
    restore: Tensor  # [tokens] the time-major row of each packed row


class Layout:
    """Where each sequence lies in a packed tensor. Every sequence has at least one token.

    Lengths stay on the host, so nothing here waits for an accelerator.
    """

    def __init__(
        self, lengths: Sequence[int] | NDArray[np.integer], device: torch.device | str = "cpu"
    ) -> None:
        self.lengths = np.asarray(lengths, dtype=np.int64)
        if self.lengths.ndim != 1 or not len(self.lengths) or self.lengths.min() < 1:
            raise ValueError("a layout needs at least one sequence, and at least one token in each")
        self.device = torch.device(device)
        self.offsets = np.concatenate([[0], np.cumsum(self.lengths)])  # [batch + 1]
        self.batch = len(self.lengths)
        self.tokens = int(self.offsets[-1])
        self.longest = int(self.lengths.max())
        self._neighbours: dict[tuple[int, ...], tuple[Tensor, Tensor, Tensor]] = {}

    def _tensor(self, array: NDArray) -> Tensor:
        return to_device(array, self.device)

    @cached_property
    def _owners(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(self.batch), self.lengths)

    @cached_property
    def _positions(self) -> NDArray[np.int64]:
        return np.arange(self.tokens) - self.offsets[self._owners]

    @cached_property
    def _padded_rows(self) -> Tensor:
        return self._tensor(self._owners * self.longest + self._positions)

    @cached_property
    def positions(self) -> Tensor:
        """`[tokens]`: each token's position in its sequence, from 0."""
        return self._tensor(self._positions)

    @cached_property
    def owners(self) -> Tensor:
        """`[tokens]`: each token's sequence."""
        return self._tensor(self._owners)

    @cached_property
    def own_lengths(self) -> Tensor:
        """`[tokens]`: the length of each token's sequence."""
        return self._tensor(self.lengths[self._owners])

    @cached_property
    def first(self) -> Tensor:
        """`[batch]`: the row of each sequence's first token."""
        return self._tensor(self.offsets[:-1])

    @cached_property
    def last(self) -> Tensor:
        """`[batch]`: the row of each sequence's last token."""
        return self._tensor(self.offsets[1:] - 1)

    @cached_property
    def reversal(self) -> Tensor:
        """`[tokens]`: the rows that reverse every sequence in place."""
        return self._tensor(self.offsets[self._owners + 1] - 1 - self._positions)

    @cached_property
    def mask(self) -> Tensor:
        """`[batch, longest]`: true at real tokens of the padded form."""
        return self._tensor(np.arange(self.longest) < self.lengths[:, None])

    @cached_property
    def time_major(self) -> TimeMajor:
        """The order of the tokens for a recurrent loop."""
        sequences = np.argsort(-self.lengths, kind="stable")
        sizes = np.bincount(self._positions)
        step_starts = np.cumsum(sizes) - sizes
        restore = step_starts[self._positions] + np.argsort(sequences)[self._owners]
        return TimeMajor(sizes.tolist(), *map(self._tensor, (sequences, np.argsort(restore), restore)))

    def neighbours(self, shifts: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the row of the token at each shift from each token, and whether it is in the sequence.

        Both are `[tokens, shifts]`. The third result lists the flat indices of those outside.
        """
        if shifts not in self._neighbours:
            positions = self._positions[:, None] + np.array(shifts)
            inside = (positions >= 0) & (positions < self.lengths[self._owners, None])
            rows = self.offsets[self._owners, None] + positions * inside
            self._neighbours[shifts] = (
                self._tensor(rows),
                self._tensor(inside),
                self._tensor(np.flatnonzero(~inside)),
            )
        return self._neighbours[shifts]

    def trimmed(self, before: int, after: int) -> tuple[Tensor, "Layout"]:
        """Return the rows left when each sequence loses tokens at its ends, and their layout. One stays."""
        shorter = Layout(np.maximum(1, self.lengths - before - after), self.device)
        starts = np.where(self.lengths > before + after, before, (self.lengths - 1) // 2)
        return self._tensor((self.offsets[:-1] + starts)[shorter._owners] + shorter._positions), shorter

    def stretched(self, ratio: float, extra: int) -> "Layout":
        """Return the layout in which each sequence of n tokens has `ratio * n + extra`, rounded up."""
        return Layout(np.ceil(np.round(ratio * self.lengths, 6)).astype(np.int64) + extra, self.device)

    def resize(self, packed: Tensor, other: "Layout") -> Tensor:
        """Return `[tokens, width]` in another layout: each sequence is cut, or lengthened with zeros."""
        inside = other._positions < self.lengths[other._owners]
        rows = self.offsets[other._owners] + other._positions * inside
        return packed.index_select(0, self._tensor(rows)) * self._tensor(inside)[:, None]

    def nearest_rows(self, original: "Layout") -> Tensor:
        """Return the row for each token of `original`, whose sequences were trimmed evenly or lengthened."""
        lost = np.maximum(0, original.lengths - self.lengths)[original._owners] // 2
        positions = np.clip(original._positions - lost, 0, self.lengths[original._owners] - 1)
        return self._tensor(self.offsets[original._owners] + positions)

    def pad(self, packed: Tensor) -> Tensor:
        """Turn `[tokens, ...]` into `[batch, longest, ...]`, with zeros as padding."""
        if self.tokens < self.batch * self.longest:
            zeros = packed.new_zeros(self.batch * self.longest, *packed.shape[1:])
            packed = zeros.index_copy_(0, self._padded_rows, packed)
        return packed.unflatten(0, (self.batch, self.longest))

    def unpad(self, padded: Tensor) -> Tensor:
        """Turn `[batch, longest, ...]` into `[tokens, ...]` by dropping the padding. It undoes `pad`."""
        rows = padded.flatten(0, 1)
        return rows if len(rows) == self.tokens else rows.index_select(0, self._padded_rows)

    def mean(self, packed: Tensor) -> Tensor:
        """Return the mean of `[tokens, width]` over each sequence, `[batch, width]`."""
        return self.pad(packed).sum(1) / self._tensor(self.lengths)[:, None]
