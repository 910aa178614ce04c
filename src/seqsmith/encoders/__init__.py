"""Encoders: packed vectors in, a memory out."""

from seqsmith.core.registry import Registry
from seqsmith.encoders.base import Encoder
from seqsmith.encoders.recurrent import RecurrentEncoder
from seqsmith.encoders.transformer import TransformerEncoder

ENCODERS = Registry[type[Encoder]](
    "encoder", {"recurrent": RecurrentEncoder, "transformer": TransformerEncoder}
)

__all__ = ["Encoder", "RecurrentEncoder", "TransformerEncoder"]
