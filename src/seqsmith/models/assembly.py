"""From settings that name an encoder and a decoder to the modules themselves."""

from typing import Literal

from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree, suggest
from seqsmith.decoders import DECODERS, Decoder
from seqsmith.encoders import ENCODERS, Encoder
from seqsmith.models.presets import ARCHITECTURES

Side = Literal["encoder", "decoder"]
SIDES: tuple[Side, Side] = ("encoder", "decoder")

_STACKS: dict[Side, Registry[type[Encoder]] | Registry[type[Decoder]]] = {
    "encoder": ENCODERS,
    "decoder": DECODERS,
}


def stack_preset(side: Side, name: str) -> SettingsTree:
    """The settings that a name stands for: a registered stack, or that half of an architecture."""
    stacks, architectures = _STACKS[side].names(), ARCHITECTURES.names()
    if name in stacks:
        return {"name": name}
    if name in architectures:
        return dict(ARCHITECTURES[name][side])
    raise InputError(
        f"unknown {side} '{name}'. {suggest(str(name), list(dict.fromkeys(architectures + stacks)))}"
    )


def settings_class(side: Side, name: str) -> type[StackSettings]:
    return _STACKS[side][name].Settings


def parse_stack(side: Side, tree: SettingsTree) -> StackSettings:
    values = {key: value for key, value in tree.items() if key != "name"}
    return settings_class(side, tree["name"]).parse(values, side)


def complete_stack(side: Side, tree: SettingsTree) -> SettingsTree:
    """The tree with every default written out, so that later changes of default leave a stored model alone."""
    return {"name": tree["name"], **parse_stack(side, tree).model_dump(exclude_none=True)}


def build_stacks(encoder: SettingsTree, decoder: SettingsTree) -> tuple[Encoder, Decoder]:
    built = ENCODERS[encoder["name"]](parse_stack("encoder", encoder))
    return built, DECODERS[decoder["name"]](parse_stack("decoder", decoder), built.memory_shape)
