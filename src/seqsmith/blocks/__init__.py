"""Building blocks: ordinary `torch.nn.Module`s that also work in your own code."""

from seqsmith.blocks.attention import (
    AdditiveAttention,
    Attention,
    DotProductAttention,
    MultiHeadAttention,
    MultiplicativeAttention,
)
from seqsmith.blocks.convolution import Convolution, ConvolutionStack, History
from seqsmith.blocks.crf import CRF
from seqsmith.blocks.dilated import ByteNetBlock, TemporalBlock
from seqsmith.blocks.layers import Dropout, FeedForward, Residual
from seqsmith.blocks.pooling import Pooling
from seqsmith.blocks.positions import LearnedPositions, PositionEncoding, RotaryPositions, SinusoidalPositions
from seqsmith.blocks.recurrence import RecurrentLayer
from seqsmith.blocks.stack import Memory, MemoryShape, StackSettings
from seqsmith.kernels.elementwise import rotate
from seqsmith.kernels.packed import Layout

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
