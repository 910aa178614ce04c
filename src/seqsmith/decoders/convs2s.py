"""The ConvS2S decoder (Gehring et al. 2017): gated convolutions, each followed by attention."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn

from seqsmith.blocks.attention import padding_bias
from seqsmith.blocks.convolution import History, Timeline, receptive_field
from seqsmith.blocks.convs2s import HALVE_VARIANCE, ConvS2SInput, ConvS2SSettings, GatedLayer
from seqsmith.blocks.dropout import Dropout
from seqsmith.core.kernels.attention import packed_attention, step_attention
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.core.state import TensorTree
from seqsmith.decoders.base import Decoder


class ConvS2SDecoderSettings(ConvS2SSettings):
    causal: ClassVar[bool] = True


class ConvS2SDecoder(Decoder):
    """Its context is the keys and values that all layers share; its state, their latest inputs."""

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
        self.encoder_gradient = 1 / (2 * settings.layers)  # or the encoder's would grow with the attentions

    def _keys_values(self, memory: Memory) -> Tensor:
        """`[source tokens, 2, heads = 1, width]`, with the paper's scalings folded in."""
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
