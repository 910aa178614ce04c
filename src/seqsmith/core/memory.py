"""What an encoder hands to a decoder."""

from dataclasses import dataclass

from torch import Tensor

from seqsmith.core.packed import Layout


@dataclass(frozen=True)
class MemoryShape:
    """What a decoder must know of its encoder in order to be built. A language model's has width 0."""

    width: int
    final_state: tuple[int, int, int] | None = None  # (layers, parts, width) of a recurrent encoder
    bidirectional: bool = False  # the second half of each vector comes from a backward pass


@dataclass(frozen=True)
class Memory:
    """An encoded batch."""

    values: Tensor  # [tokens, width]
    layout: Layout
    final_state: Tensor | None = None  # [batch, layers, parts, width]; an LSTM's parts are h and c
    embeddings: Tensor | None = None  # [tokens, width]: the inputs, which ConvS2S adds to what it attends to

    @classmethod
    def nothing(cls, batch: int, like: Tensor) -> "Memory":
        """For a decoder that reads no source: an empty vector for each sequence."""
        return cls(like.new_zeros(batch, 0), Layout([1] * batch, like.device))

    def at_tokens(self, source: Layout) -> Tensor:
        """`[source tokens, width]`: the vector nearest to each, if the encoder changed the lengths."""
        if self.layout is source:
            return self.values
        return self.values.index_select(0, self.layout.nearest_rows(source))
