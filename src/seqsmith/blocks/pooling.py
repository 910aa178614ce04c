"""Pooling: one vector for each sequence of a memory."""

import torch
from torch import Tensor, nn

from seqsmith.blocks.stack import Memory, MemoryShape
from seqsmith.core.settings import PoolingKind


class Pooling(nn.Module):
    """Maps a memory to `[batch, width]`, from its real tokens only.

    `final` is a recurrent encoder's last state in each direction; of another, its last vector.
    """

    def __init__(self, kind: PoolingKind, memory: MemoryShape) -> None:
        super().__init__()
        self.kind = kind
        if kind == "attention":
            self.key = nn.Linear(memory.width, memory.width)
            self.query = nn.Parameter(torch.zeros(memory.width))

    def forward(self, memory: Memory) -> Tensor:
        values, layout = memory.values, memory.layout
        if self.kind == "final":
            return values[layout.last] if memory.final_state is None else memory.final_state[:, -1, 0]
        if self.kind == "mean":
            return layout.mean(values)
        if self.kind == "max":
            return layout.pad(values).masked_fill(~layout.mask[:, :, None], -torch.inf).max(1).values
        scores = layout.pad(self.key(values).tanh() @ self.query).masked_fill(~layout.mask, -torch.inf)
        return (scores.softmax(1)[:, None] @ layout.pad(values))[:, 0]
