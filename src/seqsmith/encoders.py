"""Encoders: packed vectors in, a memory out."""

from seqsmith.architectures.base import Encoder
from seqsmith.architectures.cnn import CNNEncoder
from seqsmith.architectures.convs2s import ConvS2SEncoder
from seqsmith.architectures.dilated import ByteNetEncoder, TCNEncoder
from seqsmith.architectures.recurrent import RecurrentEncoder
from seqsmith.architectures.transformer import TransformerEncoder
from seqsmith.core.registry import Registry

ENCODERS = Registry[type[Encoder]](
    "encoder",
    {
        "recurrent": RecurrentEncoder,
        "transformer": TransformerEncoder,
        "cnn": CNNEncoder,
        "convs2s": ConvS2SEncoder,
        "tcn": TCNEncoder,
        "bytenet": ByteNetEncoder,
    },
)

__all__ = [
    "ByteNetEncoder",
    "CNNEncoder",
    "ConvS2SEncoder",
    "Encoder",
    "RecurrentEncoder",
    "TCNEncoder",
    "TransformerEncoder",
]
