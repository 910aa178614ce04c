"""The dilated residual blocks of the TCN (Bai et al. 2018) and of ByteNet (Kalchbrenner et al. 2016)."""

from torch import Tensor, nn

from seqsmith.blocks.convolution import Convolution, Timeline
from seqsmith.blocks.layers import Dropout, Normalisation, Projection, activation_norm, refuse_leak

_TORCH_DEFAULT_VARIANCE = 1 / 3  # which the TCN's code keeps: weight norm overwrites its N(0, 0.01)


class TemporalBlock(nn.Module):
    """The TCN's block: two rounds of convolution, ReLU and dropout, then a residual sum and ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel_width: int = 3,
        dilation: int = 1,
        *,
        causal: bool = True,
        norm: Normalisation = "weight",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        refuse_leak(norm, causal)
        self.first, self.second = (
            Convolution(
                width,
                outputs,
                kernel_width,
                dilation,
                causal=causal,
                weight_norm=norm == "weight",
                variance=_TORCH_DEFAULT_VARIANCE,
            )
            for width in (inputs, outputs)
        )
        self.first_norm, self.second_norm = activation_norm(norm, outputs), activation_norm(norm, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else Projection(inputs, outputs)
        self.dropout = Dropout(dropout)

    def forward(self, inputs: Tensor, timeline: Timeline) -> Tensor:
        hidden = self.dropout(self.first_norm(self.first(inputs, timeline)).relu())
        hidden = self.second_norm(self.second(hidden, timeline)).relu()
        return self.dropout(hidden, residual=self.shortcut(inputs)).relu()


class ByteNetBlock(nn.Module):
    """ByteNet's residual block over `2 * width` channels.

    It has a pointwise convolution to `width`, a dilated one, and a pointwise one back. Normalisation and ReLU
    come before each.
    """

    def __init__(
        self,
        width: int,
        kernel_width: int = 3,
        dilation: int = 1,
        *,
        causal: bool = True,
        norm: Normalisation = "layer",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        refuse_leak(norm, causal)
        shapes = ((2 * width, width, 1), (width, width, kernel_width), (width, 2 * width, 1))
        self.norms = nn.ModuleList(activation_norm(norm, inputs) for inputs, _, _ in shapes)
        self.convolutions = nn.ModuleList(
            Convolution(*shape, dilation, causal=causal, weight_norm=norm == "weight") for shape in shapes
        )
        self.dropout = Dropout(dropout)

    def forward(self, inputs: Tensor, timeline: Timeline) -> Tensor:
        hidden = inputs
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            hidden = convolution(norm(hidden).relu(), timeline)
        return self.dropout(hidden, residual=inputs)
