"""The contracts of encoders and decoders, and the record by which a family of them is registered."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor, nn

from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings, TensorTree
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.kernels.packed import Layout

UNTIED = {"model.tie_output": False}  # for presets whose output layer has embeddings of its own


class Encoder(nn.Module, ABC):
    """Turns packed vectors into a `Memory`. It is built from an instance of its `Settings`."""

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
    # If true, a language model passes a state of `state_shape` from one window to the next through `resume`.
    carries_state: ClassVar[bool] = False
    state_shape: tuple[int, ...]

    def __init__(self, settings: StackSettings, memory: MemoryShape) -> None:
        super().__init__()
        self.width = settings.width  # of inputs and outputs
        self.memory_width = memory.width

    @abstractmethod
    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        """Decode `[tokens, width]` to the same shape. No output may depend on a later input."""

    @abstractmethod
    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        """Return the context and the first state, whose tensors start with `[batch]` and `[batch, beam = 1]`.

        The context never changes while decoding, and all beams of a sequence share it.
        """

    @abstractmethod
    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        """Decode `[batch, beam, width]` at a scalar position (from 0); return the outputs and next state."""

    def resume(self, inputs: Tensor, layout: Layout, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run a full pass with no source from `state`, and return the outputs and the state after them.

        Both states are `[batch, *state_shape]`; the first is zeros. Define it if `carries_state` is true.
        """
        raise NotImplementedError(f"{type(self).__name__} carries no state from one pass to the next")

    def with_penalty(self, inputs: Tensor, layout: Layout, memory: Memory) -> tuple[Tensor, Tensor]:
        """Return the outputs of `forward`, and a scalar that a captioner adds to the loss of each token."""
        return self(inputs, layout, memory), inputs.new_zeros(())


@dataclass(frozen=True)
class Family:
    """What one file of this package adds to the registries. Its stacks are registered under `name`."""

    name: str
    encoder: type[Encoder] | None
    decoder: type[Decoder] | None
    presets: Mapping[str, SettingsTree]  # architectures whose sizes are fitted to the data and the budget
    papers: Mapping[str, SettingsTree] = field(default_factory=dict)  # architectures at published sizes
    needs_source: tuple[str, ...] = ()  # those of both kinds that are defined by how they read a source


def both_sides(**settings: object) -> SettingsTree:
    """Return a preset that gives the encoder and the decoder the same settings."""
    return {"encoder": dict(settings), "decoder": dict(settings)}


def at_paper_size(preset: SettingsTree, width: int, dropout: float, *settings: SettingsTree) -> SettingsTree:
    """Return the preset with a fixed width, dropout and further settings. Training is still chosen freely."""
    return merge(preset, {"model": {"width": width, "dropout": dropout}}, *settings)
