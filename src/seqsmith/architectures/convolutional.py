"""The settings that all convolutional stacks share, and the base of three convolutional decoders."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.architectures.base import Decoder
from seqsmith.blocks.attention import MultiHeadAttention, padding_bias
from seqsmith.blocks.convolution import History, Timeline, receptive_field
from seqsmith.blocks.layers import Dropout, Normalisation, Projection, Residual, refuse_leak
from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings, TensorTree
from seqsmith.kernels.packed import Layout

Reading = Literal["attention", "columns"]
READING = "attention: after every block. columns: step t gets the encoder's vector t, or zeros past its end."


class ConvolutionSettings(StackSettings):
    norm: Normalisation = Field("weight", description="The normalisation. A causal stack refuses batch.")


class ConvolutionalDecoderSettings(ConvolutionSettings):
    without_source: ClassVar[dict[str, Any]] = {"reading": "columns", "heads": 1}

    reading: Reading = Field("attention", description=READING)
    heads: int = Field(4, ge=1, description="Attention heads; they must divide the blocks' width.")

    @property
    @abstractmethod
    def block_width(self) -> int: ...

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        refuse_leak(self.norm, causal=True)
        if self.reading == "attention" and self.block_width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.block_width}")
        return self


class ConvolutionalDecoder(Decoder):
    """Causal blocks that read the source by attention or by columns, as in the TCN and ByteNet.

    Its context is the encoder's columns, or each block's keys and values. Its state is the latest inputs of
    each convolution.
    """

    def __init__(
        self,
        settings: ConvolutionalDecoderSettings,
        memory: MemoryShape,
        blocks: nn.ModuleList,
        readout: nn.Module,
    ) -> None:
        super().__init__(settings, memory)
        self.reading, width = settings.reading if memory.width else None, settings.block_width
        self.blocks, self.readout, self.dropout = blocks, readout, Dropout(settings.dropout)
        attending = range(len(blocks) if self.reading == "attention" else 0)
        self._attentions = [MultiHeadAttention(width, settings.heads, memory.width) for _ in attending]
        self._residuals = [Residual(width, settings.dropout) for _ in attending]
        self.attentions, self.residuals = nn.ModuleList(self._attentions), nn.ModuleList(self._residuals)
        fits = self.reading != "columns" or memory.width == self.width
        self.bridge = nn.Identity() if fits else Projection(memory.width, self.width)
        self.receptive_field = receptive_field(blocks)

    def _join(self, inputs: Tensor, columns: Tensor | None) -> Tensor:
        """Return the first block's inputs, from the embeddings and the encoder's columns."""
        return inputs if columns is None else inputs + columns

    def _run(
        self,
        inputs: Tensor,
        timeline: Timeline,
        columns: Tensor | None = None,
        attend: Callable[[int, Tensor], Tensor] | None = None,
    ) -> Tensor:
        hidden = self.dropout(self._join(inputs, columns))
        for depth, block in enumerate(self.blocks):
            hidden = block(hidden, timeline)
            if attend is not None:
                residual = self._residuals[depth]
                hidden = residual.add(hidden, attend(depth, residual.branch(hidden)))
        return self.readout(hidden)

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        if self.reading is None:
            return self._run(inputs, layout)
        if self.reading == "columns":
            return self._run(inputs, layout, memory.layout.resize(self.bridge(memory.values), layout))

        def attend(depth: int, queries: Tensor) -> Tensor:
            return self._attentions[depth](queries, layout, memory.values, memory.layout)

        return self._run(inputs, layout, attend=attend)

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        state = History.start(self, memory.layout.batch).buffers
        if self.reading is None:
            return None, state
        if self.reading == "columns":
            columns = memory.layout.pad(self.bridge(memory.values))
            return nn.functional.pad(columns, (0, 0, 0, 1)), state  # the last column is zeros
        sources = [attention.prepare(memory.values, memory.layout) for attention in self._attentions]
        return (sources, padding_bias(memory.layout.mask, sources[0])), state

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        history = History(state)
        if self.reading is None:
            return self._run(inputs, history), history.buffers
        if self.reading == "columns":
            column = context.index_select(1, position.clamp(max=context.shape[1] - 1)[None])
            return self._run(inputs, history, column.expand_as(inputs)), history.buffers

        def attend(depth: int, queries: Tensor) -> Tensor:
            return self._attentions[depth].step_memory(queries, context[0][depth], context[1])

        return self._run(inputs, history, attend=attend), history.buffers
