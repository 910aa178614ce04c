"""Building blocks: ordinary `torch.nn.Module`s that also work in your own code."""

from seqsmith.blocks.attention import (
    AdditiveAttention,
    Attention,
    DotProductAttention,
    MultiplicativeAttention,
)
from seqsmith.blocks.convolution import Convolution, History
from seqsmith.blocks.convolution_stack import ConvolutionStack
from seqsmith.blocks.crf import CRF
from seqsmith.blocks.dilated import ByteNetBlock, TemporalBlock
from seqsmith.blocks.dropout import Dropout
from seqsmith.blocks.feed_forward import FeedForward
from seqsmith.blocks.multi_head import MultiHeadAttention
from seqsmith.blocks.pooling import Pooling
from seqsmith.blocks.position_encoding import PositionEncoding
from seqsmith.blocks.positions import LearnedPositions, RotaryPositions, SinusoidalPositions
from seqsmith.blocks.recurrence import RecurrentLayer
from seqsmith.blocks.residual import Residual
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.kernels.rotary import rotate
from seqsmith.core.memory import Memory, MemoryShape
from seqsmith.core.packed import Layout

__all__ = [
    "CRF",
    "AdditiveAttention",
    "Attention",
    "ByteNetBlock",
    "Convolution",
    "ConvolutionStack",
    "DotProductAttention",
    "Dropout",
    "FeedForward",
    "History",
    "Layout",
    "LearnedPositions",
    "Memory",
    "MemoryShape",
    "MultiHeadAttention",
    "MultiplicativeAttention",
    "Pooling",
    "PositionEncoding",
    "RecurrentLayer",
    "Residual",
    "RotaryPositions",
    "SinusoidalPositions",
    "StackSettings",
    "TemporalBlock",
    "rotate",
]
