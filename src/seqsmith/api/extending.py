"""Adding your own parts without editing the package."""

from collections.abc import Mapping
from typing import Any

from seqsmith.architectures.presets import ARCHITECTURES
from seqsmith.core.errors import InputError
from seqsmith.core.settings import merge
from seqsmith.decoders import DECODERS, Decoder
from seqsmith.encoders import ENCODERS, Encoder


def register_encoder(name: str, encoder: type[Encoder]) -> None:
    """Make `encoder=name` available. Register it again before loading a model that uses it."""
    if not (isinstance(encoder, type) and issubclass(encoder, Encoder)):
        raise InputError("an encoder must be a subclass of seqsmith.encoders.Encoder.")
    ENCODERS.register(name, encoder)


def register_decoder(name: str, decoder: type[Decoder]) -> None:
    """Make `decoder=name` available. Register it again before loading a model that uses it."""
    if not (isinstance(decoder, type) and issubclass(decoder, Decoder)):
        raise InputError("a decoder must be a subclass of seqsmith.decoders.Decoder.")
    DECODERS.register(name, decoder)


def register_architecture(name: str, settings: Mapping[str, Any]) -> None:
    """Make `arch=name` stand for these settings, which include `encoder.name` and `decoder.name`."""
    preset = merge(settings)
    if not all("name" in preset.get(side, {}) for side in ("encoder", "decoder")):
        raise InputError("an architecture must set encoder.name and decoder.name.")
    ARCHITECTURES.register(name, preset)
