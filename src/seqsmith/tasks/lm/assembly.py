"""From settings that name an architecture to a decoder that reads no source."""

from seqsmith.architectures.assembly import complete_stack, expand_one_side, parse_stack, stack_settings_class
from seqsmith.architectures.registry import DECODERS
from seqsmith.blocks.stack import MemoryShape
from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.decoders import Decoder
from seqsmith.tasks.lm.settings import SequenceSettings
from seqsmith.training.fine_tuning import keep_structure

_STRUCTURE = {"arch", "mode", "text", "channels", "model", "decoder"}
_RETRAINABLE = ("dropout", "word_dropout", "weight_dropout", "locked_dropout")
_NEED_A_SOURCE = ("sutskever", "bahdanau", "cnn")


def expand(request: SettingsTree, initial: SequenceSettings | None) -> SettingsTree:
    """The request with all that its names, or the model to fine-tune, fix."""
    for name in (request.get("arch"), request.get("decoder", {}).get("name")):
        if str(name).removesuffix("-paper") in _NEED_A_SOURCE:
            raise InputError(
                f"{name} is defined by how it reads a source, and a language model has none. "
                "Choose lstm, gru, rnn, transformer, tcn, convs2s, bytenet, feedforward or ngram."
            )
    expanded = expand_one_side(request, SequenceSettings().arch, "decoder")
    for key in _without_source(expanded["decoder"]).keys() & expanded["decoder"].keys():
        raise InputError(f"decoder.{key} concerns a source, and a language model has none. Leave it out.")
    if initial is None:
        return expanded
    structure = initial.model_dump(mode="json", include=_STRUCTURE, exclude_none=True)
    return keep_structure(structure, request, expanded, _RETRAINABLE, adjustable=("window",))


def _without_source(tree: SettingsTree) -> SettingsTree:
    return stack_settings_class("decoder", tree["name"]).without_source


def complete_decoder(tree: SettingsTree) -> SettingsTree:
    """With every default written out, and nothing that concerns a source."""
    fixed = _without_source(tree)
    complete = complete_stack("decoder", merge(tree, fixed))
    return {key: value for key, value in complete.items() if key not in fixed}


def build_decoder(tree: SettingsTree) -> Decoder:
    return DECODERS[tree["name"]](parse_stack("decoder", merge(tree, _without_source(tree))), MemoryShape(0))
