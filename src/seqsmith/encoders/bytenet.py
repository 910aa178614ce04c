"""The ByteNet encoder (Kalchbrenner et al. 2016), with dynamic unfolding."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.blocks.convolution import receptive_field
from seqsmith.blocks.dilated import ByteNetSettings
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.normalisation import Projection
from seqsmith.core.memory import Memory
from seqsmith.core.packed import Layout
from seqsmith.encoders.base import Encoder


class ByteNetEncoderSettings(ByteNetSettings):
    unfold_ratio: float = Field(
        1.2, ge=1, le=64, description="The paper's a: a source of n tokens gives a·n + b columns, rounded up."
    )
    unfold_extra: int = Field(0, ge=0, le=4096, description="The paper's b.")


class ByteNetEncoder(Encoder):
    """Lengthens each source with a filler to about its target's length, and convolves over all of that."""

    Settings = ByteNetEncoderSettings

    def __init__(self, settings: ByteNetEncoderSettings) -> None:
        super().__init__(settings)
        self.ratio, self.extra = settings.unfold_ratio, settings.unfold_extra
        self.dropout = Dropout(settings.dropout)
        self.filler = nn.Parameter(torch.randn(settings.width))  # layer norm is too steep at zero
        self.input = Projection(settings.width, 2 * settings.width, settings.norm == "weight")
        self.blocks = settings.blocks(causal=False)
        self.readout = settings.readout()
        self.receptive_field = receptive_field(self.blocks)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        lengths = np.ceil(np.round(self.ratio * layout.lengths, 6)).astype(np.int64) + self.extra
        unfolded = Layout(lengths, layout.device)
        hidden = self.input(layout.resize(self.dropout(inputs) - self.filler, unfolded) + self.filler)
        for block in self.blocks:
            hidden = block(hidden, unfolded)
        return Memory(self.readout(hidden), unfolded)
