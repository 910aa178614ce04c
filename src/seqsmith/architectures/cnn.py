"""A plain convolutional encoder, which its preset pairs with an LSTM decoder."""

from typing import ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqsmith.architectures.base import Encoder, Family
from seqsmith.architectures.convolutional import ConvolutionSettings
from seqsmith.blocks.convolution import (
    ConvolutionActivation,
    ConvolutionStack,
    Padding,
    Sizes,
)
from seqsmith.blocks.layers import Dropout, Normalisation, refuse_leak
from seqsmith.blocks.positions import LearnedPositions
from seqsmith.blocks.stack import Memory
from seqsmith.kernels.packed import Layout


class CNNSettings(ConvolutionSettings):
    relative_depth: ClassVar[float] = 1.5

    norm: Normalisation = Field("layer", description=ConvolutionSettings.model_fields["norm"].description)
    kernel_widths: Sizes = Field((3,), description="Kernel widths that work side by side in every layer.")
    dilations: Sizes = Field((1,), description="Dilation of each layer, repeated in turn.")
    padding: Padding = Field("centred", description="With none, every layer shortens the sequence.")
    activation: ConvolutionActivation = Field("glu", description="glu is the gated linear unit.")
    residual: bool = Field(True, description="Add each layer's input to its output.")
    learned_positions: int = Field(
        512, ge=0, description="Size of the table of learned positions; 0 for none."
    )

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        refuse_leak(self.norm, self.padding == "causal")
        if len(self.kernel_widths) > self.width:
            raise ValueError(f"{len(self.kernel_widths)} kernel widths cannot share a width of {self.width}")
        return self


class CNNEncoder(Encoder):
    """Adds learned positions to its inputs, and runs a `ConvolutionStack` over them."""

    Settings = CNNSettings

    def __init__(self, settings: CNNSettings) -> None:
        super().__init__(settings)
        size = settings.learned_positions
        self.positions: nn.Module | None = LearnedPositions(settings.width, size) if size else None
        self.dropout = Dropout(settings.dropout)
        self.stack = ConvolutionStack(**settings.model_dump(exclude={"learned_positions"}))
        self.receptive_field = self.stack.receptive_field

    def forward(self, inputs: Tensor, layout: Layout) -> Memory:
        if self.positions is not None:
            inputs = inputs + self.positions(layout.positions)
        return Memory(*self.stack(self.dropout(inputs), layout))


FAMILY = Family(
    "cnn",
    CNNEncoder,
    None,
    presets={"cnn": {"encoder": {"name": "cnn"}, "decoder": {"name": "recurrent", "cell": "lstm"}}},
    needs_source=("cnn",),
)
