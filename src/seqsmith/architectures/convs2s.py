"""Convolutional sequence to sequence (Gehring et al. 2017): its layers, encoder and decoder."""

from collections.abc import Callable
from typing import ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.architectures.base import UNTIED, Decoder, Encoder, Family, at_paper_size, both_sides
from seqsmith.architectures.convolutional import ConvolutionSettings
from seqsmith.blocks.attention import padding_bias
from seqsmith.blocks.convolution import (
    Convolution,
    History,
    Sizes,
    Timeline,
    receptive_field,
)
from seqsmith.blocks.layers import Dropout, Projection, activation_norm, refuse_leak
from seqsmith.blocks.positions import LearnedPositions
from seqsmith.blocks.stack import Memory, MemoryShape, TensorTree
from seqsmith.kernels.attention import packed_attention, step_attention
from seqsmith.kernels.packed import Layout

HALVE_VARIANCE = 0.5**0.5  # after a sum of two terms
EMBEDDING_DEVIATION = 0.1


class GatedSettings(ConvolutionSettings):
    relative_depth: ClassVar[float] = 1.5
    causal: ClassVar[bool] = False

    channels: Sizes | None = Field(
        None, description="Width of each layer; the last entry repeats. The stack's width if unset."
    )
    kernel_widths: Sizes = Field((3,), description="Kernel width of each layer; the last entry repeats.")

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        refuse_leak(self.norm, self.causal)
        entries = max(len(self.kernel_widths), len(self.channels or ()))
        if entries > self.layers:
            raise ValueError(f"channels or kernel_widths lists {entries} layers, but layers is {self.layers}")
        return self

    def channels_of(self, layer: int) -> int:
        return self.channels[min(layer, len(self.channels) - 1)] if self.channels else self.width

    def projection(self, inputs: int, outputs: int, after_dropout: bool = False) -> Projection:
        return Projection(inputs, outputs, self.norm == "weight", 1 - self.dropout * after_dropout)


class ConvS2SSettings(GatedSettings):
    learned_positions: int = Field(512, ge=1, description="Size of the table of learned positions.")


class ConvS2SInput(nn.Module):
    """Scales inputs of unit variance to the paper's N(0, 0.1), and adds learned positions of that size."""

    def __init__(self, settings: ConvS2SSettings) -> None:
        super().__init__()
        self.positions = LearnedPositions(settings.width, settings.learned_positions, EMBEDDING_DEVIATION)
        self.dropout = Dropout(settings.dropout)
        self.projection = settings.projection(settings.width, settings.channels_of(0), after_dropout=True)

    def forward(self, inputs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings, which attention uses again, and the first layer's inputs."""
        embedded = self.dropout(self.positions(positions).add(inputs, alpha=EMBEDDING_DEVIATION))
        return embedded, self.projection(embedded)


class GatedLayer(nn.Module):
    """Dropout, a convolution to twice the channels and a gated linear unit; `finish` adds the residual."""

    def __init__(self, settings: GatedSettings, depth: int, causal: bool) -> None:
        super().__init__()
        inputs, outputs = settings.channels_of(max(0, depth - 1)), settings.channels_of(depth)
        self.norm = activation_norm(settings.norm, inputs)
        self.dropout = Dropout(settings.dropout)
        self.convolution = Convolution(
            inputs,
            2 * outputs,
            settings.kernel_widths[min(depth, len(settings.kernel_widths) - 1)],
            causal=causal,
            weight_norm=settings.norm == "weight",
            variance=4 * (1 - settings.dropout),  # the gate quarters it
        )
        self.shortcut = nn.Identity() if inputs == outputs else settings.projection(inputs, outputs)

    def forward(self, inputs: Tensor, timeline: Timeline) -> Tensor:
        return functional.glu(self.convolution(self.dropout(self.norm(inputs)), timeline))

    def finish(self, inputs: Tensor, update: Tensor) -> Tensor:
        return (update + self.shortcut(inputs)).mul_(HALVE_VARIANCE)


class ConvS2SEncoder(Encoder):
    """Gated convolutions. Its memory also holds the embeddings, which the decoder adds to its values."""

    Settings = ConvS2SSettings

    def __init__(self, settings: ConvS2SSettings) -> None:
        super().__init__(settings)
        self.input = ConvS2SInput(settings)
        self._layers = [GatedLayer(settings, depth, causal=False) for depth in range(settings.layers)]
        self.layers = nn.ModuleList(self._layers)
        self.output = settings.projection(settings.channels_of(settings.layers), settings.width)
        self.receptive_field = receptive_field(self.layers)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        embedded, hidden = self.input(inputs, layout.positions)
        for layer in self._layers:
            hidden = layer.finish(hidden, layer(hidden, layout))
        return Memory(self.output(hidden), layout, embeddings=embedded)


class ConvS2SDecoderSettings(ConvS2SSettings):
    causal: ClassVar[bool] = True


class ConvS2SDecoder(Decoder):
    """Causal gated convolutions, each followed by attention to the source.

    Its context is the keys and values that all layers share. Its state is each layer's latest inputs.
    """

    Settings = ConvS2SDecoderSettings

    def __init__(self, settings: ConvS2SDecoderSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory)
        width, depths = settings.width, range(settings.layers)
        self.attending = memory.width > 0
        attending = depths if self.attending else ()
        self.bridge = (
            nn.Identity() if memory.width in (0, width) else settings.projection(memory.width, width)
        )
        self.input = ConvS2SInput(settings)
        self._layers = [GatedLayer(settings, depth, causal=True) for depth in depths]
        self.layers = nn.ModuleList(self._layers)
        self.queries = nn.ModuleList(
            settings.projection(settings.channels_of(depth), width) for depth in attending
        )
        self.mixes = nn.ModuleList(
            settings.projection(width, settings.channels_of(depth)) for depth in attending
        )
        self.output = settings.projection(settings.channels_of(settings.layers), width)
        self.dropout = Dropout(settings.dropout)
        self.receptive_field = receptive_field(self.layers)
        self.encoder_gradient = 1 / (2 * settings.layers)  # offsets the sum over all layers' attention

    def _keys_values(self, memory: Memory) -> Tensor:
        """Return `[source tokens, 2, heads = 1, width]`, with the paper's scalings folded in."""
        outputs = torch.lerp(memory.values.detach(), memory.values, self.encoder_gradient)
        keys = values = self.bridge(outputs)
        if memory.embeddings is not None:
            values = self.bridge((outputs + memory.embeddings) * HALVE_VARIANCE)
        # A query is a sum of two terms, and the scores are not divided by the root of the width.
        keys = keys * (HALVE_VARIANCE * self.width**0.5)
        values = values * memory.layout.own_lengths[:, None].to(values.dtype).sqrt()
        return torch.stack([keys, values], 1)[:, :, None]

    def _run(
        self, inputs: Tensor, positions: Tensor, timeline: Timeline, attend: Callable[[Tensor], Tensor] | None
    ) -> Tensor:
        embedded, hidden = self.input(inputs, positions)
        for depth, layer in enumerate(self._layers):
            update = layer(hidden, timeline)
            if attend is not None:
                attended = attend((self.queries[depth](update) + embedded).unsqueeze(-2)).squeeze(-2)
                update = (update + self.mixes[depth](attended)).mul_(HALVE_VARIANCE)
            hidden = layer.finish(hidden, update)
        return self.dropout(self.output(hidden))

    def forward(self, inputs: Tensor, layout: Layout, memory: Memory) -> Tensor:
        if not self.attending:
            return self._run(inputs, layout.positions, layout, None)
        source = self._keys_values(memory)
        return self._run(
            inputs,
            layout.positions,
            layout,
            lambda queries: packed_attention(queries, source, layout, memory.layout),
        )

    def prepare(self, memory: Memory) -> tuple[TensorTree, TensorTree]:
        history = History.start(self, memory.layout.batch)
        if not self.attending:
            return None, history.buffers
        source = memory.layout.pad(self._keys_values(memory))
        return (source, padding_bias(memory.layout.mask, source)), history.buffers

    def step(
        self, inputs: Tensor, position: Tensor, context: TensorTree, state: TensorTree
    ) -> tuple[Tensor, TensorTree]:
        history = History(state)
        attend = (lambda queries: step_attention(queries, *context)) if self.attending else None
        return self._run(inputs, position, history, attend), history.buffers


_PRESET = both_sides(name="convs2s")
_PAPER_LAYERS = both_sides(
    layers=15, channels=[512] * 10 + [768] * 3 + [2048] * 2, kernel_widths=[3] * 13 + [1] * 2
)

FAMILY = Family(
    "convs2s",
    ConvS2SEncoder,
    ConvS2SDecoder,
    presets={"convs2s": _PRESET},
    papers={"convs2s-paper": at_paper_size(_PRESET, 512, 0.2, UNTIED, _PAPER_LAYERS)},
)
