"""The temporal convolutional network, or TCN (Bai et al. 2018)."""

from typing import ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.architectures.base import Encoder, Family, at_paper_size, both_sides
from seqsmith.architectures.convolutional import (
    ConvolutionalDecoder,
    ConvolutionalDecoderSettings,
    ConvolutionSettings,
)
from seqsmith.blocks.convolution import Sizes, receptive_field
from seqsmith.blocks.dilated import TemporalBlock
from seqsmith.blocks.layers import Dropout, Projection, refuse_leak
from seqsmith.blocks.stack import Memory, MemoryShape
from seqsmith.kernels.packed import Layout

_DOUBLINGS = 10  # of the dilation, with which a decoding step's state grows


class TCNSettings(ConvolutionSettings):
    relative_depth: ClassVar[float] = 1.25

    kernel_width: int = Field(3, ge=1, description="Tokens that each convolution reads.")
    hidden: int | None = Field(None, ge=1, description="Width of the blocks; the stack's width if unset.")
    dilations: Sizes | None = Field(
        None, description="Dilation of each block, repeated in turn. Unset: 1, 2, 4 and so on to 512."
    )

    def blocks(self, causal: bool) -> nn.ModuleList:
        hidden = self.hidden or self.width
        return nn.ModuleList(
            TemporalBlock(
                hidden if depth else self.width,
                hidden,
                self.kernel_width,
                self.dilations[depth % len(self.dilations)] if self.dilations else 2 ** (depth % _DOUBLINGS),
                causal=causal,
                norm=self.norm,
                dropout=self.dropout,
            )
            for depth in range(self.layers)
        )


class TCNEncoderSettings(TCNSettings):
    causal: bool = Field(
        False, description="See earlier tokens only, as in the paper, instead of both sides."
    )

    @model_validator(mode="after")
    def _no_leak(self) -> Self:
        refuse_leak(self.norm, self.causal)
        return self


class TCNEncoder(Encoder):
    """Temporal blocks whose dilation doubles from one to the next."""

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


class TCNDecoderSettings(TCNSettings, ConvolutionalDecoderSettings):
    @property
    def block_width(self) -> int:
        return self.hidden or self.width


class TCNDecoder(ConvolutionalDecoder):
    """Causal temporal blocks. The paper has no source; here a column is added to the token's embedding."""

    Settings = TCNDecoderSettings

    def __init__(self, settings: TCNDecoderSettings, memory: MemoryShape) -> None:
        readout = Projection(settings.block_width, settings.width)
        super().__init__(settings, memory, settings.blocks(causal=True), readout)


_PRESET = both_sides(name="tcn")

FAMILY = Family(
    "tcn",
    TCNEncoder,
    TCNDecoder,
    presets={"tcn": _PRESET},
    papers={"tcn-paper": at_paper_size(_PRESET, 600, 0.45, both_sides(layers=4))},
)
