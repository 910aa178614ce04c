"""The temporal convolutional network (Bai et al. 2018) as an encoder."""

from typing import Self

from pydantic import Field, model_validator
from torch import Tensor

from seqsmith.blocks.convolution import receptive_field
from seqsmith.blocks.dilated import TCNSettings
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.normalisation import refuse_leak
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout
from seqsmith.encoders.base import Encoder


class TCNEncoderSettings(TCNSettings):
    causal: bool = Field(
        False, description="See earlier tokens only, as in the paper, instead of both sides."
    )

    @model_validator(mode="after")
    def _no_leak(self) -> Self:
        refuse_leak(self.norm, self.causal)
        return self


class TCNEncoder(Encoder):
    Settings = TCNEncoderSettings

    def __init__(self, settings: TCNEncoderSettings) -> None:
        super().__init__(settings)
        self.dropout = Dropout(settings.dropout)
        self.blocks = settings.blocks(settings.causal)
        self.memory_shape = MemoryShape(settings.hidden or settings.width)
        self.receptive_field = receptive_field(self.blocks)

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        hidden = self.dropout(inputs)
        for block in self.blocks:
            hidden = block(hidden, layout)
        return Memory(hidden, layout)
