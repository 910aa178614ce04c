"""Decoders: causal stacks that read a memory."""

from seqsmith.core.registry import Registry
from seqsmith.decoders.base import Decoder
from seqsmith.decoders.convcap import ConvCapDecoder
from seqsmith.decoders.convs2s import ConvS2SDecoder
from seqsmith.decoders.dilated import ByteNetDecoder, TCNDecoder
from seqsmith.decoders.feedforward import FeedForwardDecoder
from seqsmith.decoders.recurrent import RecurrentDecoder
from seqsmith.decoders.transformer import TransformerDecoder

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
