"""The encoders, decoders and architectures by name. A new family is one file and one line here."""

from seqsmith.architectures import bytenet, cnn, convcap, convs2s, feedforward, recurrent, tcn, transformer
from seqsmith.architectures.base import Decoder, Encoder
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree

FAMILIES = (
    recurrent.FAMILY,
    transformer.FAMILY,
    cnn.FAMILY,
    convs2s.FAMILY,
    tcn.FAMILY,
    bytenet.FAMILY,
    feedforward.FAMILY,
    convcap.FAMILY,
)

_DEFAULT_FIRST = (transformer.FAMILY, *FAMILIES)  # the order in which messages list architectures
PRESETS = {name: preset for family in _DEFAULT_FIRST for name, preset in family.presets.items()}
_PAPERS = {name: preset for family in _DEFAULT_FIRST for name, preset in family.papers.items()}

ENCODERS = Registry[type[Encoder]]("encoder", {one.name: one.encoder for one in FAMILIES if one.encoder})
DECODERS = Registry[type[Decoder]]("decoder", {one.name: one.decoder for one in FAMILIES if one.decoder})
ARCHITECTURES = Registry[SettingsTree]("architecture", PRESETS | _PAPERS)
