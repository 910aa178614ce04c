"""A plain stack of convolutions, with every usual choice as an option."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqsmith.blocks.convolution import Convolution
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.normalisation import Normalisation, activation_norm, refuse_leak
from seqsmith.core.packed import Layout

Padding = Literal["centred", "causal", "none"]
ConvolutionActivation = Literal["relu", "gelu", "tanh", "glu"]

_ACTIVATIONS = {"relu": torch.relu, "gelu": functional.gelu, "tanh": torch.tanh, "glu": functional.glu}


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
        """`[tokens, width]` to the outputs and their layout, which is shorter without padding."""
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
