"""From settings that name an encoder and a decoder to the modules themselves."""

from typing import Literal

from seqsmith.architectures.presets import ARCHITECTURES
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.errors import InputError
from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree, merge, suggest
from seqsmith.decoders import DECODERS, Decoder
from seqsmith.encoders import ENCODERS, Encoder

Side = Literal["encoder", "decoder"]
SIDES: tuple[Side, Side] = ("encoder", "decoder")

_STACKS: dict[Side, Registry[type[Encoder]] | Registry[type[Decoder]]] = {
    "encoder": ENCODERS,
    "decoder": DECODERS,
}


def _for_stacks(model: SettingsTree) -> SettingsTree:
    return {key: value for key, value in model.items() if key in ("width", "dropout")}


def stack_preset(side: Side, name: str) -> SettingsTree:
    """The settings that a name stands for: a registered stack, or that half of an architecture."""
    stacks, architectures = _STACKS[side].names(), ARCHITECTURES.names()
    if name in stacks:
        return {"name": name}
    if name in architectures:
        preset = ARCHITECTURES[name]
        return _for_stacks(preset.get("model", {})) | preset[side]
    raise InputError(
        f"unknown {side} '{name}'. {suggest(str(name), list(dict.fromkeys(architectures + stacks)))}"
    )


def expand_names(request: SettingsTree, arch: str) -> SettingsTree:
    """The request over the settings that its names stand for. `arch` holds unless it names another."""
    preset = dict(ARCHITECTURES[request.get("arch", arch)])
    for side in SIDES:
        name = request.get(side, {}).get("name", preset[side]["name"])
        if name != preset[side]["name"]:
            preset[side] = stack_preset(side, name)
    return merge({"arch": arch}, preset, request, {side: {"name": preset[side]["name"]} for side in SIDES})


def expand_one_side(request: SettingsTree, arch: str, side: Side) -> SettingsTree:
    """As `expand_names`, for a model that takes only one half of an architecture."""
    stack = expand_names(request, arch)[side]
    preset = ARCHITECTURES[request.get("arch", arch)].get("model", {})
    return merge({"arch": arch, "model": _for_stacks(preset)}, request, {side: stack})


def stack_settings_class(side: Side, name: str) -> type[StackSettings]:
    return _STACKS[side][name].Settings


def fitting_heads(width: int, head_width: int) -> int:
    """The most heads of at least `head_width` whose own width is even, as rotary positions need."""
    return next((count for count in range(width // head_width, 0, -1) if width % (2 * count) == 0), 1)


def applicable(side: Side, name: str, suggestions: SettingsTree) -> SettingsTree:
    """Those of the suggested settings that this stack has."""
    fields = stack_settings_class(side, name).model_fields
    return {key: value for key, value in suggestions.items() if key in fields}


def parse_stack(side: Side, tree: SettingsTree) -> StackSettings:
    values = {key: value for key, value in tree.items() if key != "name"}
    return stack_settings_class(side, tree["name"]).parse(values, side)


def complete_stack(side: Side, tree: SettingsTree) -> SettingsTree:
    """The tree with every default written out, so that a changed default leaves stored models alone."""
    return {"name": tree["name"], **parse_stack(side, tree).model_dump(mode="json", exclude_none=True)}


def build_stacks(encoder: SettingsTree, decoder: SettingsTree) -> tuple[Encoder, Decoder]:
    built = ENCODERS[encoder["name"]](parse_stack("encoder", encoder))
    return built, DECODERS[decoder["name"]](parse_stack("decoder", decoder), built.memory_shape)
