"""What the ConvS2S encoder and decoder share (Gehring et al. 2017): settings, the way in, and the layer."""

from typing import ClassVar, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.convolution import Convolution, ConvolutionSettings, Sizes, Timeline
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.normalisation import Projection, activation_norm, refuse_leak
from seqsmith.blocks.positions import LearnedPositions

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
        """The embeddings, which attention uses again, and the first layer's inputs."""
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
