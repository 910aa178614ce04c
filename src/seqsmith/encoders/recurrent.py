"""Stacked recurrent encoders: Elman, LSTM or GRU, in one direction or both."""

import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.blocks.cells import CELLS
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.recurrence import RecurrentLayer, RecurrentSettings
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.encoders.base import Encoder


class RecurrentEncoderSettings(RecurrentSettings):
    bidirectional: bool = Field(True, description="Read in both directions; outputs are twice as wide.")
    reverse: bool = Field(False, description="Read each source from its last token to its first.")


class RecurrentEncoder(Encoder):
    Settings = RecurrentEncoderSettings

    def __init__(self, settings: RecurrentEncoderSettings) -> None:
        super().__init__(settings)
        self.skip, self.reverse = settings.skip, settings.reverse
        hidden = settings.hidden or settings.width
        width = hidden * (2 if settings.bidirectional else 1)
        self.layers = nn.ModuleList(
            RecurrentLayer(
                width if depth else settings.width,
                hidden,
                settings.cell,
                settings.bidirectional,
                settings.layer_norm,
            )
            for depth in range(settings.layers)
        )
        self.dropout = Dropout(settings.dropout)
        final_state = (settings.layers, CELLS[settings.cell].parts, width)
        self.memory_shape = MemoryShape(width, final_state, settings.bidirectional)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        hidden = self.dropout(inputs.index_select(0, layout.reversal) if self.reverse else inputs)
        finals = []
        for depth, layer in enumerate(self.layers):
            output, final = layer(hidden, layout)
            hidden = self.dropout(output, residual=hidden if depth and self.skip else None)
            finals.append(final)
        if self.reverse:  # each vector goes back to the token that it stands for
            hidden = hidden.index_select(0, layout.reversal)
        return Memory(hidden, layout, torch.stack(finals, 1))
