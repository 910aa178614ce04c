"""The TCN and ByteNet decoders: dilated causal blocks that read the source by attention or in step."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.blocks.attention import padding_bias
from seqsmith.blocks.convolution import ConvolutionSettings, History, Timeline, receptive_field
from seqsmith.blocks.dilated import ByteNetSettings, TCNSettings
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.multi_head import MultiHeadAttention
from seqsmith.blocks.normalisation import Projection, refuse_leak
from seqsmith.blocks.residual import Residual
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.core.state import TensorTree
from seqsmith.decoders.base import Decoder

Reading = Literal["attention", "columns"]
_READING = "attention: after every block. columns: step t gets the encoder's vector t, or zeros past its end."


class DilatedDecoderSettings(ConvolutionSettings):
    without_source: ClassVar[dict[str, Any]] = {"reading": "columns", "heads": 1}

    reading: Reading = Field("attention", description=_READING)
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


class TCNDecoderSettings(TCNSettings, DilatedDecoderSettings):
    @property
    def block_width(self) -> int:
        return self.hidden or self.width


class ByteNetDecoderSettings(ByteNetSettings, DilatedDecoderSettings):
    reading: Reading = Field("columns", description=_READING)

    @property
    def block_width(self) -> int:
        return 2 * self.width


class DilatedDecoder(Decoder):
    """Its context is the encoder's columns, or each block's keys and values; its state, the latest inputs."""

    def __init__(
        self, settings: DilatedDecoderSettings, memory: MemoryShape, blocks: nn.ModuleList, readout: nn.Module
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
        """The first block's inputs."""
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


class TCNDecoder(DilatedDecoder):
    """Bai et al. 2018, who have no source to read. A column is added to the token's embedding."""

    Settings = TCNDecoderSettings

    def __init__(self, settings: TCNDecoderSettings, memory: MemoryShape) -> None:
        readout = Projection(settings.block_width, settings.width)
        super().__init__(settings, memory, settings.blocks(causal=True), readout)


class ByteNetDecoder(DilatedDecoder):
    """Kalchbrenner et al. 2016. A column stands beside the token's embedding."""

    Settings = ByteNetDecoderSettings

    def __init__(self, settings: ByteNetDecoderSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory, settings.blocks(causal=True), settings.readout())

    def _join(self, inputs: Tensor, columns: Tensor | None) -> Tensor:
        return torch.cat([inputs, torch.zeros_like(inputs) if columns is None else columns], -1)
