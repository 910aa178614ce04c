"""ByteNet (Kalchbrenner et al. 2016): a dilated decoder stacked on the columns of a dilated encoder."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.architectures.base import UNTIED, Encoder, Family, at_paper_size, both_sides
from seqsmith.architectures.convolutional import (
    READING,
    ConvolutionalDecoder,
    ConvolutionalDecoderSettings,
    ConvolutionSettings,
    Reading,
)
from seqsmith.blocks.convolution import Sizes, receptive_field
from seqsmith.blocks.dilated import ByteNetBlock
from seqsmith.blocks.layers import Dropout, Normalisation, Projection, activation_norm
from seqsmith.blocks.stack import Memory, MemoryShape
from seqsmith.kernels.packed import Layout


class ByteNetSettings(ConvolutionSettings):
    relative_depth: ClassVar[float] = 2.0

    norm: Normalisation = Field("layer", description=ConvolutionSettings.model_fields["norm"].description)
    kernel_width: int = Field(3, ge=1, description="Tokens that each dilated convolution reads.")
    dilations: Sizes = Field((1, 2, 4, 8, 16), description="Dilation of each block, repeated in turn.")

    def blocks(self, causal: bool) -> nn.ModuleList:
        return nn.ModuleList(
            ByteNetBlock(
                self.width,
                self.kernel_width,
                self.dilations[depth % len(self.dilations)],
                causal=causal,
                norm=self.norm,
                dropout=self.dropout,
            )
            for depth in range(self.layers)
        )

    def readout(self) -> nn.Module:
        """Build the layer that maps the blocks' `2 * width` channels back to `width`."""
        doubled = 2 * self.width
        projection = Projection(doubled, self.width, self.norm == "weight", variance=2)
        return nn.Sequential(activation_norm(self.norm, doubled), nn.ReLU(), projection)


class ByteNetEncoderSettings(ByteNetSettings):
    unfold_ratio: float = Field(
        1.2, ge=1, le=64, description="The paper's a: a source of n tokens gives a·n + b columns, rounded up."
    )
    unfold_extra: int = Field(0, ge=0, le=4096, description="The paper's b.")


class ByteNetEncoder(Encoder):
    """Pads each source with a learned filler to about its target's length, and convolves over that."""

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
        unfolded = layout.stretched(self.ratio, self.extra)
        hidden = self.input(layout.resize(self.dropout(inputs) - self.filler, unfolded) + self.filler)
        for block in self.blocks:
            hidden = block(hidden, unfolded)
        return Memory(self.readout(hidden), unfolded)


class ByteNetDecoderSettings(ByteNetSettings, ConvolutionalDecoderSettings):
    reading: Reading = Field("columns", description=READING)

    @property
    def block_width(self) -> int:
        return 2 * self.width

    @classmethod
    def can_caption(cls, given: Mapping[str, Any]) -> bool:
        return False


class ByteNetDecoder(ConvolutionalDecoder):
    """Causal ByteNet blocks over each token's embedding, concatenated with the encoder's column."""

    Settings = ByteNetDecoderSettings

    def __init__(self, settings: ByteNetDecoderSettings, memory: MemoryShape) -> None:
        super().__init__(settings, memory, settings.blocks(causal=True), settings.readout())

    def _join(self, inputs: Tensor, columns: Tensor | None) -> Tensor:
        return torch.cat([inputs, torch.zeros_like(inputs) if columns is None else columns], -1)


_PRESET = both_sides(name="bytenet")
_CHARACTERS = {"encoder.unfold_ratio": 1.2, "source.tokens": "character", "target.tokens": "character"}

FAMILY = Family(
    "bytenet",
    ByteNetEncoder,
    ByteNetDecoder,
    presets={"bytenet": _PRESET},
    papers={"bytenet-paper": at_paper_size(_PRESET, 800, 0.0, UNTIED, both_sides(layers=30), _CHARACTERS)},
)
