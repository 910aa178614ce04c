"""Registers encoders, decoders and architectures from outside the package."""

from collections.abc import Mapping
from typing import Any

from seqsmith.architectures.assembly import check_stack, parse_preset
from seqsmith.architectures.base import Decoder, Encoder
from seqsmith.architectures.registry import ARCHITECTURES, DECODERS, ENCODERS
from seqsmith.runtime.cpu import stacks as compiled


def register_encoder(name: str, encoder: type[Encoder]) -> None:
    """Make `encoder=name` available. Register it again before loading a model that uses it."""
    check_stack("encoder", encoder)
    ENCODERS.register(name, encoder)
    compiled.ENCODERS.pop(name, None)  # it may replace a built-in one


def register_decoder(name: str, decoder: type[Decoder]) -> None:
    """Make `decoder=name` available. Register it again before loading a model that uses it."""
    check_stack("decoder", decoder)
    DECODERS.register(name, decoder)
    compiled.DECODERS.pop(name, None)


def register_architecture(name: str, settings: Mapping[str, Any]) -> None:
    """Make `arch=name` stand for these settings, which include `encoder.name` and `decoder.name`."""
    ARCHITECTURES.register(name, parse_preset(settings))
