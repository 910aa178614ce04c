"""Encoders: packed vectors in, a memory out."""

from seqsmith.architectures.base import Encoder
from seqsmith.architectures.bytenet import ByteNetEncoder
from seqsmith.architectures.cnn import CNNEncoder
from seqsmith.architectures.convs2s import ConvS2SEncoder
from seqsmith.architectures.recurrent import RecurrentEncoder
from seqsmith.architectures.tcn import TCNEncoder
from seqsmith.architectures.transformer import TransformerEncoder

__all__ = [
    "ByteNetEncoder",
    "CNNEncoder",
    "ConvS2SEncoder",
    "Encoder",
    "RecurrentEncoder",
    "TCNEncoder",
    "TransformerEncoder",
]
