"""Expands the names of architectures and stacks into settings, and builds the stacks from those."""

from collections.abc import Mapping
from typing import Any, Literal

from seqsmith.architectures.base import Decoder, Encoder
from seqsmith.architectures.registry import ARCHITECTURES, DECODERS, ENCODERS, FAMILIES
from seqsmith.blocks.stack import MemoryShape, StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree, merge, suggest

Side = Literal["encoder", "decoder"]
SIDES: tuple[Side, Side] = ("encoder", "decoder")

_STACKS: dict[Side, Registry[type[Encoder]] | Registry[type[Decoder]]] = {
    "encoder": ENCODERS,
    "decoder": DECODERS,
}


def check_stack(side: Side, stack: object) -> None:
    """Raise `InputError` unless a part from outside the package is an encoder or decoder class."""
    article, base = ("an", Encoder) if side == "encoder" else ("a", Decoder)
    if not (isinstance(stack, type) and issubclass(stack, base)):
        raise InputError(f"{article} {side} must be a subclass of seqsmith.{side}s.{base.__name__}.")


def parse_preset(settings: Mapping[str, Any]) -> SettingsTree:
    """Return an architecture's settings, whose keys may be dotted, as a tree that names both stacks."""
    preset = merge(settings) if isinstance(settings, Mapping) else {}
    if not all(isinstance(preset.get(side), dict) and "name" in preset[side] for side in SIDES):
        raise InputError("an architecture must set encoder.name and decoder.name.")
    return preset


def _shared_with_stacks(preset: SettingsTree) -> SettingsTree:
    return {key: value for key, value in preset.get("model", {}).items() if key in ("width", "dropout")}


def stack_preset(side: Side, name: str) -> SettingsTree:
    """Return the settings that a name stands for: a registered stack, or that half of an architecture."""
    stacks, architectures = _STACKS[side].names(), ARCHITECTURES.names()
    if name in stacks:
        return {"name": name}
    if name in architectures:
        preset = parse_preset(ARCHITECTURES[name])
        return _shared_with_stacks(preset) | preset[side]
    choices = list(dict.fromkeys(architectures + stacks))
    raise InputError(f"unknown {side} '{name}'. {suggest(str(name), choices)}")


def expand_names(request: SettingsTree, arch: str) -> SettingsTree:
    """Return the request merged over the presets that it names. `arch` is the default architecture."""
    preset = parse_preset(ARCHITECTURES[request.get("arch", arch)])
    for side in SIDES:
        name = request.get(side, {}).get("name", preset[side]["name"])
        if name != preset[side]["name"]:
            preset[side] = stack_preset(side, name)
    return merge({"arch": arch}, preset, request, {side: {"name": preset[side]["name"]} for side in SIDES})


def expand_one_side(request: SettingsTree, arch: str, side: Side) -> SettingsTree:
    """As `expand_names`, for a model that takes only one half of an architecture."""
    stack = expand_names(request, arch)[side]
    preset = parse_preset(ARCHITECTURES[request.get("arch", arch)])
    return merge({"arch": arch, "model": _shared_with_stacks(preset)}, request, {side: stack})


def needs_source(name: object) -> bool:
    """Return whether the named architecture is defined by how it reads a source, so is no language model."""
    return any(name in family.needs_source for family in FAMILIES)


def stack_settings_class(side: Side, name: str) -> type[StackSettings]:
    """Return the class of a registered stack's settings, which also holds its sizing hints."""
    stack = _STACKS[side][name]
    check_stack(side, stack)  # one from an entry point has not been checked yet
    return stack.Settings


def fitting_heads(width: int, head_width: int) -> int:
    """Return the most heads of at least `head_width` whose own width is even, as rotary positions need."""
    return next((count for count in range(width // head_width, 0, -1) if width % (2 * count) == 0), 1)


def applicable(side: Side, name: str, suggestions: SettingsTree) -> SettingsTree:
    """Return those of the suggested settings that this stack has."""
    fields = stack_settings_class(side, name).model_fields
    return {key: value for key, value in suggestions.items() if key in fields}


def parse_stack(side: Side, tree: SettingsTree) -> StackSettings:
    """Return the validated settings of the stack that `tree` names."""
    values = {key: value for key, value in tree.items() if key != "name"}
    return stack_settings_class(side, tree["name"]).parse(values, side)


def complete_stack(side: Side, tree: SettingsTree) -> SettingsTree:
    """Return the tree with every default written out, so that new defaults leave stored models alone."""
    return {"name": tree["name"], **parse_stack(side, tree).model_dump(mode="json", exclude_none=True)}


def build_encoder(tree: SettingsTree) -> Encoder:
    return ENCODERS[tree["name"]](parse_stack("encoder", tree))


def build_decoder(tree: SettingsTree, memory: MemoryShape) -> Decoder:
    return DECODERS[tree["name"]](parse_stack("decoder", tree), memory)


def build_stacks(encoder: SettingsTree, decoder: SettingsTree) -> tuple[Encoder, Decoder]:
    """Return an encoder, and a decoder that reads its memory."""
    built = build_encoder(encoder)
    return built, build_decoder(decoder, built.memory_shape)
