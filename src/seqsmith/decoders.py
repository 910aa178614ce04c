"""Decoders: causal stacks that read a memory."""

from seqsmith.architectures.base import Decoder
from seqsmith.architectures.convcap import ConvCapDecoder
from seqsmith.architectures.convs2s import ConvS2SDecoder
from seqsmith.architectures.dilated import ByteNetDecoder, TCNDecoder
from seqsmith.architectures.feedforward import FeedForwardDecoder
from seqsmith.architectures.recurrent import RecurrentDecoder
from seqsmith.architectures.transformer import TransformerDecoder
from seqsmith.core.registry import Registry

DECODERS = Registry[type[Decoder]](
    "decoder",
    {
        "recurrent": RecurrentDecoder,
        "transformer": TransformerDecoder,
        "convs2s": ConvS2SDecoder,
        "tcn": TCNDecoder,
        "bytenet": ByteNetDecoder,
        "feedforward": FeedForwardDecoder,
        "convcap": ConvCapDecoder,
    },
)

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
