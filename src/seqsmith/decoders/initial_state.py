"""How a recurrent decoder starts from a memory."""

from typing import Literal

from torch import Tensor, nn

from seqsmith.core.memory import Memory, MemoryShape

InitialStateKind = Literal["final", "first", "mean", "zero"]


class InitialState(nn.Module):
    """Maps a memory to `[batch, layers, parts, width]`.

    - `final`: the encoder's final state: unchanged if it has the decoder's shape, else its top layer
      projected. An encoder without a state gives its mean.
    - `first`: the vector at the first token (its backward half, if the encoder is bidirectional), projected.
    - `mean`: the mean vector, projected.
    - `zero`: zeros.
    """

    def __init__(self, kind: InitialStateKind, memory: MemoryShape, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.kind = "mean" if kind == "final" and memory.final_state is None else kind
        self.shape = shape
        self.projection = None
        if self.kind != "zero" and not (self.kind == "final" and memory.final_state == shape):
            width = memory.width // 2 if self.kind == "first" and memory.bidirectional else memory.width
            if self.kind == "final" and memory.final_state is not None:
                width = memory.final_state[1] * memory.final_state[2]
            self.projection = nn.Linear(width, shape[0] * shape[1] * shape[2])

    def forward(self, memory: Memory) -> Tensor:
        if self.kind == "final" and memory.final_state is not None:
            if self.projection is None:
                return memory.final_state
            summary = memory.final_state[:, -1].flatten(1)
        elif self.projection is None:
            return memory.values.new_zeros(memory.layout.batch, *self.shape)
        elif self.kind == "first":
            summary = memory.values.index_select(0, memory.layout.first)[:, -self.projection.in_features :]
        else:
            summary = memory.layout.mean(memory.values)
        return self.projection(summary).tanh().unflatten(1, self.shape)
