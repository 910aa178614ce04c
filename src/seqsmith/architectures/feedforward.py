"""The feed-forward decoder (Bengio et al. 2003): the last few tokens, side by side, through hidden layers."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor, nn

from seqsmith.architectures.base import Family
from seqsmith.architectures.convolutional import ConvolutionalDecoder, ConvolutionalDecoderSettings
from seqsmith.blocks.convolution import Convolution, Timeline
from seqsmith.blocks.layers import Dropout, Normalisation, Projection, activation_norm
from seqsmith.blocks.stack import MemoryShape


class FeedForwardDecoderSettings(ConvolutionalDecoderSettings):
    prefers_width: ClassVar[bool] = True

    context: int = Field(5, ge=1, description="Tokens that it sees.")
    hidden: int | None = Field(None, ge=1, description="Width of the hidden layers; the stack's if unset.")
    norm: Normalisation = Field(
        "layer", description=ConvolutionalDecoderSettings.model_fields["norm"].description
    )

    @property
    def block_width(self) -> int:
        return self.hidden or self.width


class _HiddenLayer(nn.Module):
    """The first layer reads the window of tokens. Later ones read one position, and are residual."""

    def __init__(self, settings: FeedForwardDecoderSettings, first: bool) -> None:
        super().__init__()
        self.first, hidden = first, settings.block_width
        inputs, window = (settings.width, settings.context) if first else (hidden, 1)
        self.window = Convolution(inputs, hidden, window, causal=True, weight_norm=settings.norm == "weight")
        self.norm, self.dropout = activation_norm(settings.norm, hidden), Dropout(settings.dropout)

    def forward(self, inputs: Tensor, timeline: Timeline) -> Tensor:
        hidden = self.norm(self.window(inputs, timeline)).relu()
        return self.dropout(hidden, residual=None if self.first else inputs)


class FeedForwardDecoder(ConvolutionalDecoder):
    """Hidden layers over the concatenated embeddings of the last `context` tokens."""

    Settings = FeedForwardDecoderSettings

    def __init__(self, settings: FeedForwardDecoderSettings, memory: MemoryShape) -> None:
        layers = nn.ModuleList(_HiddenLayer(settings, depth == 0) for depth in range(settings.layers))
        super().__init__(settings, memory, layers, Projection(settings.block_width, settings.width))


FAMILY = Family(
    "feedforward",
    None,
    FeedForwardDecoder,
    presets={"feedforward": {"encoder": {"name": "cnn"}, "decoder": {"name": "feedforward"}}},
)
