"""An architecture that lives outside the package: the minimal GRU (Feng et al. 2024), with attention.

Its gates depend on the input alone. It uses only public names, as a user's file would.
"""

from typing import ClassVar

import torch
from torch import nn

from seqsmith.blocks import DotProductAttention, LearnedPositions, Memory, StackSettings
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder


class MinGRUSettings(StackSettings):
    runs_sequentially: ClassVar[bool] = True

    longest: int = 32


class MinGRU(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gates = nn.Linear(width, 2 * width)

    def step(self, inputs, state):
        write, candidate = self.gates(inputs).chunk(2, -1)
        return torch.lerp(state, candidate, write.sigmoid())

    def forward(self, inputs, layout, state):
        """The state after each token, `[tokens, width]`, starting from `[batch, width]`."""
        states = []
        for column in layout.pad(inputs).unbind(1):
            state = self.step(column, state)
            states.append(state)
        return layout.unpad(torch.stack(states, 1))


class MinGRUEncoder(Encoder):
    Settings = MinGRUSettings

    def __init__(self, settings):
        super().__init__(settings)
        self.positions = LearnedPositions(settings.width, settings.longest)
        self.layers = nn.ModuleList(MinGRU(settings.width) for _ in range(settings.layers))

    def forward(self, inputs, layout):
        hidden = inputs + self.positions(layout.positions)
        for layer in self.layers:
            hidden = hidden + layer(hidden, layout, hidden.new_zeros(layout.batch, self.input_width))
        return Memory(hidden, layout)


class MinGRUDecoder(Decoder):
    """Its state is `[batch, beam, layers, width]`."""

    Settings = MinGRUSettings
    carries_state = True

    def __init__(self, settings, memory):
        super().__init__(settings, memory)
        self.state_shape = (settings.layers, settings.width)
        self.layers = nn.ModuleList(MinGRU(settings.width) for _ in range(settings.layers))
        if memory.width:  # a language model has no source
            self.positions = LearnedPositions(settings.width, settings.longest)
            self.attention = DotProductAttention(settings.width, memory.width)
            self.mix = nn.Linear(memory.width, settings.width)

    def _attend(self, hidden, positions, source):
        return hidden + self.mix(self.attention(hidden + self.positions(positions), source)[0])

    def resume(self, inputs, layout, state):
        hidden, finals = inputs, []
        for layer, start in zip(self.layers, state.unbind(1), strict=True):
            states = layer(hidden, layout, start)
            hidden = hidden + states
            finals.append(states[layout.last])
        return hidden, torch.stack(finals, 1)

    def forward(self, inputs, layout, memory):
        source, state = self.prepare(memory)
        hidden, _ = self.resume(inputs, layout, state[:, 0])
        if source is None:
            return hidden
        return layout.unpad(self._attend(layout.pad(hidden), layout.pad(layout.positions), source))

    def prepare(self, memory):
        values, layout = memory.values, memory.layout
        source = self.attention.prepare(layout.pad(values), layout.mask) if values.shape[1] else None
        return source, values.new_zeros(layout.batch, 1, *self.state_shape)

    def step(self, inputs, position, context, state):
        hidden, states = inputs, []
        for layer, before in zip(self.layers, state.unbind(2), strict=True):
            states.append(layer.step(hidden, before))
            hidden = hidden + states[-1]
        outputs = hidden if context is None else self._attend(hidden, position, context)
        return outputs, torch.stack(states, 2)


PRESET = {"encoder.name": "mingru", "encoder.longest": 8, "decoder.name": "mingru"}
