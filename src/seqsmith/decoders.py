"""Decoders: causal stacks that read a memory."""

from seqsmith.architectures.base import Decoder
from seqsmith.architectures.bytenet import ByteNetDecoder
from seqsmith.architectures.convcap import ConvCapDecoder
from seqsmith.architectures.convs2s import ConvS2SDecoder
from seqsmith.architectures.feedforward import FeedForwardDecoder
from seqsmith.architectures.recurrent import RecurrentDecoder
from seqsmith.architectures.tcn import TCNDecoder
from seqsmith.architectures.transformer import TransformerDecoder

__all__ = [
    "ByteNetDecoder",
    "ConvCapDecoder",
    "ConvS2SDecoder",
    "Decoder",
    "FeedForwardDecoder",
    "RecurrentDecoder",
    "TCNDecoder",
    "TransformerDecoder",
]
