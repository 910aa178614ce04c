"""One convolution over time: a full pass over a packed batch, or a decoding step of constant cost."""

from collections.abc import Mapping
from typing import Annotated, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from seqsmith.blocks.normalisation import Normalisation, Projection
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.kernels.windows import packed_windows
from seqsmith.core.packed import Layout

Sizes = Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)]

_WIDEST_SPAN = 2**17  # decoding keeps that many inputs for each hypothesis


class ConvolutionSettings(StackSettings):
    norm: Normalisation = Field("weight", description="The normalisation. A causal stack refuses batch.")


class Convolution(nn.Module):
    """Reads `kernel_width` tokens, `dilation` apart, and zeros beyond the ends of a sequence.

    The window is centred on each token or, if `causal`, ends at it. `variance` is as in `Projection`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_width: int = 3,
        dilation: int = 1,
        *,
        causal: bool = False,
        weight_norm: bool = False,
        variance: float = 1.0,
    ) -> None:
        super().__init__()
        if (kernel_width - 1) * dilation > _WIDEST_SPAN:
            raise InputError(
                f"a convolution may span {_WIDEST_SPAN:,} tokens. Lower its kernel width or its dilation."
            )
        self.inputs, self.dilation = inputs, dilation
        earlier = kernel_width - 1 if causal else (kernel_width - 1) // 2
        self.shifts = tuple((tap - earlier) * dilation for tap in range(kernel_width))
        self.projection = Projection(kernel_width * inputs, outputs, weight_norm, variance)

    @property
    def receptive_field(self) -> int:
        return 1 + self.shifts[-1] - self.shifts[0]

    def forward(self, inputs: Tensor, timeline: "Timeline") -> Tensor:
        """`[tokens, inputs]` with a `Layout`, or `[batch, beam, inputs]` with a `History`, to `outputs`."""
        if len(self.shifts) == 1:
            return self.projection(inputs)
        if isinstance(timeline, Layout):
            return self.projection(packed_windows(inputs, timeline, self.shifts))
        return self.projection(timeline.push(self, inputs)[:, :, :: self.dilation].flatten(2))

    def extra_repr(self) -> str:
        return f"shifts={self.shifts}"


def _convolutions(module: nn.Module) -> list[Convolution]:
    return [part for part in module.modules() if isinstance(part, Convolution) and len(part.shifts) > 1]


def receptive_field(series: nn.Module) -> int:
    """How many tokens one output sees, if the module's convolutions follow one another."""
    return 1 + sum(part.receptive_field - 1 for part in _convolutions(series))


class History:
    """The latest inputs of every convolution in a causal module, for running it a step at a time.

    Pass it in place of a layout. Its `buffers` are each `[batch, beam, receptive field - 1, inputs]`.
    """

    def __init__(self, buffers: Mapping[Convolution, Tensor]) -> None:
        self.buffers = dict(buffers)

    @classmethod
    def start(cls, module: nn.Module, batch: int) -> Self:
        """Zeros, for one beam of each sequence."""
        convolutions = _convolutions(module)
        if any(part.shifts[-1] for part in convolutions):
            raise ValueError("only causal convolutions can run a step at a time")
        shapes = {part: (batch, 1, part.receptive_field - 1, part.inputs) for part in convolutions}
        return cls({part: part.projection.bias.new_zeros(shape) for part, shape in shapes.items()})

    def push(self, convolution: Convolution, inputs: Tensor) -> Tensor:
        """Add `[batch, beam, inputs]`, and return all that the convolution now spans."""
        span = torch.cat([self.buffers[convolution], inputs[:, :, None]], 2)
        self.buffers[convolution] = span[:, :, 1:]
        return span


Timeline = Layout | History
