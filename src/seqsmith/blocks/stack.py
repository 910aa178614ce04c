"""What all stacks share: their settings, the memory that an encoder gives a decoder, and decoder state."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from seqsmith.core.settings import Settings
from seqsmith.kernels.packed import Layout

# A tensor, None, or any nesting of them in tuples, named tuples, lists and dictionaries.
TensorTree = Any


class StackSettings(Settings):
    """The settings of an encoder or decoder. Its class variables are hints for choosing unset values."""

    relative_depth: ClassVar[float] = 1.0  # layers to choose for each that a Transformer would get
    runs_sequentially: ClassVar[bool] = False  # it trains token by token, so batches are sorted by length
    prefers_width: ClassVar[bool] = False  # a language model gets half the layers, with `hidden` doubled
    trades_layers: ClassVar[bool] = False  # distillation may move decoder layers to the encoder
    # A decoder's settings that concern its source, with the values that they take when there is none.
    without_source: ClassVar[dict[str, Any]] = {}

    width: int = Field(256, ge=1, description="Width of the input vectors.")
    layers: int = Field(2, ge=1, description="Number of layers.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Dropout rate.")

    @classmethod
    def layers_for(cls, transformer_layers: int) -> int:
        """Return the number of layers that costs about as much as that many Transformer layers."""
        return math.ceil(transformer_layers * cls.relative_depth)

    @classmethod
    def launches(cls, given: Mapping[str, Any]) -> float:
        """Return how many times a Transformer's GPU kernels a pass launches with the `given` settings."""
        return 1.0

    @classmethod
    def can_caption(cls, given: Mapping[str, Any]) -> bool:
        """Return whether a decoder with the `given` settings can attend to a picture's grid of features."""
        return True


@dataclass(frozen=True)
class MemoryShape:
    """What a decoder must know of its encoder in order to be built. A language model's has width 0."""

    width: int
    final_state: tuple[int, int, int] | None = None  # (layers, parts, width) of a recurrent encoder
    bidirectional: bool = False  # the second half of each vector comes from a backward pass


@dataclass(frozen=True)
class Memory:
    """An encoder's output for a batch."""

    values: Tensor  # [tokens, width]
    layout: Layout
    final_state: Tensor | None = None  # [batch, layers, parts, width]; an LSTM's parts are h and c
    embeddings: Tensor | None = None  # [tokens, width]: the inputs, which ConvS2S adds to what it attends to

    @classmethod
    def nothing(cls, batch: int, like: Tensor) -> "Memory":
        """Return the memory of a decoder that reads no source: a vector of width 0 for each sequence."""
        return cls(like.new_zeros(batch, 0), Layout([1] * batch, like.device))

    def at_tokens(self, source: Layout) -> Tensor:
        """Return a vector for each source token: the nearest one, if the encoder changed the lengths."""
        if self.layout is source:
            return self.values
        return self.values.index_select(0, self.layout.nearest_rows(source))


def map_tree(change: Callable[[Tensor], Tensor], tree: TensorTree) -> TensorTree:
    """Return a tree of the same structure, with `change` applied to each tensor."""
    if tree is None:
        return None
    if isinstance(tree, Tensor):
        return change(tree)
    if isinstance(tree, dict):
        return {key: map_tree(change, value) for key, value in tree.items()}
    children = [map_tree(change, child) for child in tree]
    return type(tree)(*children) if hasattr(tree, "_fields") else type(tree)(children)


def select_sequences(context: TensorTree, sequences: Tensor) -> TensorTree:
    """Keep these entries of the leading `[batch]` axis."""
    return map_tree(lambda leaf: leaf.index_select(0, sequences), context)


def select_beams(state: TensorTree, sequences: Tensor, beams: Tensor) -> TensorTree:
    """Keep `sequences` (`[batch]`), and for each of them its `beams` (`[batch, beam]`)."""

    def select(leaf: Tensor) -> Tensor:
        rows = (sequences[:, None] * leaf.shape[1] + beams).flatten()
        return leaf.flatten(0, 1).index_select(0, rows).unflatten(0, beams.shape)

    return map_tree(select, state)
