"""Convolutions over time and stacks of them, run over a packed batch or a decoding step at a time."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Annotated, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.layers import Dropout, Normalisation, Projection, activation_norm, refuse_leak
from seqsmith.core.errors import InputError
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.windows import packed_windows

Sizes = Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)]

_WIDEST_SPAN = 2**17  # decoding keeps that many inputs for each hypothesis

Padding = Literal["centred", "causal", "none"]
ConvolutionActivation = Literal["relu", "gelu", "tanh", "glu"]

_ACTIVATIONS = {"relu": torch.relu, "gelu": functional.gelu, "tanh": torch.tanh, "glu": functional.glu}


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
        """Convolve `[tokens, inputs]` with a `Layout`, or `[batch, beam, inputs]` with a `History`."""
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
    """Return how many tokens one output sees, if the module's convolutions follow one another."""
    return 1 + sum(part.receptive_field - 1 for part in _convolutions(series))


class History:
    """The latest inputs of every convolution in a causal module, for running it a step at a time.

    Pass it in place of a layout. Its `buffers` are each `[batch, beam, receptive field - 1, inputs]`.
    """

    def __init__(self, buffers: Mapping[Convolution, Tensor]) -> None:
        self.buffers = dict(buffers)

    @classmethod
    def start(cls, module: nn.Module, batch: int) -> Self:
        """Return a history of zeros, for one beam of each sequence."""
        convolutions = _convolutions(module)
        if any(part.shifts[-1] for part in convolutions):
            raise ValueError("only causal convolutions can run a step at a time")
        shapes = {part: (batch, 1, part.receptive_field - 1, part.inputs) for part in convolutions}
        return cls({part: part.projection.bias.new_zeros(shape) for part, shape in shapes.items()})

    def push(self, convolution: Convolution, inputs: Tensor) -> Tensor:
        """Append `[batch, beam, inputs]`, and return all the inputs that the convolution now spans."""
        span = torch.cat([self.buffers[convolution], inputs[:, :, None]], 2)
        self.buffers[convolution] = span[:, :, 1:]
        return span


Timeline = Layout | History  # what a convolution runs over: a packed batch, or one decoding step


class _Branch(nn.Module):
    def __init__(self, convolution: Convolution, norm: nn.Module) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, norm


class ConvolutionStack(nn.Module):
    """Layers of convolution, normalisation, activation and dropout, each with a residual connection or not.

    Within a layer, the `kernel_widths` work side by side and share the `width` output channels. The layers
    take the `dilations` in turn. `glu` is the gated linear unit, `a * sigmoid(b)`.

    With `padding="none"`, a layer keeps only the positions whose widest window lies inside the sequence;
    a sequence too short for that keeps its middle one.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        kernel_widths: Sequence[int] = (3,),
        dilations: Sequence[int] = (1,),
        *,
        padding: Padding = "centred",
        activation: ConvolutionActivation = "relu",
        norm: Normalisation = "layer",
        residual: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        refuse_leak(norm, padding == "causal")
        if len(kernel_widths) > width:
            raise ValueError(f"{len(kernel_widths)} kernel widths cannot share a width of {width}")
        self.padded, self.residual, self.activation = padding != "none", residual, activation
        self.dropout = Dropout(dropout)

        def branch(index: int, dilation: int) -> _Branch:
            outputs = len(range(index, width, len(kernel_widths))) * (2 if activation == "glu" else 1)
            convolution = Convolution(
                width,
                outputs,
                kernel_widths[index],
                dilation,
                causal=padding == "causal",
                weight_norm=norm == "weight",
            )
            return _Branch(convolution, activation_norm(norm, outputs))

        self._layers = [
            [branch(index, dilation) for index in range(len(kernel_widths))]
            for dilation in islice(cycle(dilations), layers)
        ]
        self.layers = nn.ModuleList(map(nn.ModuleList, self._layers))

    @staticmethod
    def _widest(layer: list[_Branch]) -> Convolution:
        return max((branch.convolution for branch in layer), key=lambda part: part.receptive_field)

    @property
    def receptive_field(self) -> int:
        """The number of tokens from the first that an output sees to the last."""
        return 1 + sum(self._widest(layer).receptive_field - 1 for layer in self._layers)

    def forward(self, inputs: Tensor, layout: Layout) -> tuple[Tensor, Layout]:
        """Return the outputs for `[tokens, width]`, and their layout, which is shorter without padding."""
        hidden, activate = inputs, _ACTIVATIONS[self.activation]
        for layer in self._layers:
            parts = [branch.convolution(hidden, layout) for branch in layer]
            if not self.padded:
                shifts = self._widest(layer).shifts
                kept, layout = layout.trimmed(-shifts[0], shifts[-1])
                hidden, *parts = (part.index_select(0, kept) for part in (hidden, *parts))
            parts = [activate(branch.norm(part)) for branch, part in zip(layer, parts, strict=True)]
            hidden = self.dropout(torch.cat(parts, 1), residual=hidden if self.residual else None)
        return hidden, layout
