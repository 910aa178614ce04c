"""The contracts of encoders and decoders."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings, TensorTree
from seqsmith.kernels.packed import Layout


class Encoder(nn.Module, ABC):
    """Turns packed vectors into a memory. It is built from an instance of its `Settings`."""

    Settings: ClassVar[type[StackSettings]] = StackSettings
    receptive_field: int | None = None  # the span of tokens that one output sees; None if it has no limit

    def __init__(self, settings: StackSettings) -> None:
        super().__init__()
        self.input_width = settings.width
        self.memory_shape = MemoryShape(settings.width)  # replace it if the output differs

    @abstractmethod
    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        """Encode `[tokens, input_width]`. No sequence may influence another, except through batch norm."""


class Decoder(nn.Module, ABC):
    """A causal stack that reads a memory, in one full pass or a step at a time, with equal results.

    It keeps nothing between calls: the caller holds the context and the state. In a language model, the
    memory has width 0.
    """

    Settings: ClassVar[type[StackSettings]] = StackSettings
    receptive_field: int | None = None  # the span of inputs that one output sees; None if it has no limit

    def __init__(self, settings: StackSettings, memory: MemoryShape) -> None:
        super().__init__()
        self.width = settings.width  # of inputs and outputs

    @abstractmethod
    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        """`[tokens, width]` to the same. No output may depend on a later input."""

    @abstractmethod
    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        """The context, whose tensors start with `[batch]`, and the first state, with `[batch, beam = 1]`.

        The context never changes while decoding, and all beams of a sequence share it.
        """

    @abstractmethod
    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        """`[batch, beam, width]` at a scalar position (from 0) to the same shape, and the next state."""
