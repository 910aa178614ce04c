"""Encoders: packed vectors in, a memory out."""

from seqsmith.core.registry import Registry
from seqsmith.encoders.base import Encoder
from seqsmith.encoders.bytenet import ByteNetEncoder
from seqsmith.encoders.cnn import CNNEncoder
from seqsmith.encoders.convs2s import ConvS2SEncoder
from seqsmith.encoders.recurrent import RecurrentEncoder
from seqsmith.encoders.tcn import TCNEncoder
from seqsmith.encoders.transformer import TransformerEncoder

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
