"""The encoder contract."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from seqsmith.blocks.stack import StackSettings
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout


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
