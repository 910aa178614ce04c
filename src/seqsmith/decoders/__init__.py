"""Decoders: causal stacks that read a memory."""

from seqsmith.core.registry import Registry
from seqsmith.decoders.base import Decoder
from seqsmith.decoders.recurrent import RecurrentDecoder
from seqsmith.decoders.transformer import TransformerDecoder

DECODERS = Registry[type[Decoder]](
    "decoder", {"recurrent": RecurrentDecoder, "transformer": TransformerDecoder}
)

__all__ = ["Decoder", "RecurrentDecoder", "TransformerDecoder"]
