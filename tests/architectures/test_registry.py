"""The registered names, and the hints that stacks give about themselves."""

import pytest

import seqsmith
from seqsmith.architectures.assembly import needs_source, stack_preset, stack_settings_class
from seqsmith.architectures.registry import ARCHITECTURES, DECODERS
from seqsmith.blocks import StackSettings


def test_an_unknown_name_lists_the_default_first_and_the_papers_last():
    with pytest.raises(seqsmith.InputError) as refusal:
        stack_preset("decoder", "?")
    assert str(refusal.value).endswith(
        "Choose from: transformer, lstm, gru, rnn, sutskever, bahdanau, cnn, convs2s, tcn, bytenet, "
        "feedforward, convcap, transformer-paper, transformer-big-paper, sutskever-paper, bahdanau-paper, "
        "convs2s-paper, tcn-paper, bytenet-paper, recurrent."
    )


def test_layers_are_suggested_by_cost():
    names = ("recurrent", "transformer", "tcn", "convs2s", "bytenet")
    assert [stack_settings_class("decoder", name).layers_for(3) for name in names] == [1, 3, 4, 5, 6]
    assert stack_settings_class("encoder", "recurrent").layers_for(1) == 1
    assert StackSettings.layers_for(3) == 3


def test_which_decoders_carry_state_can_caption_or_need_a_source():
    assert [name for name in DECODERS.names() if DECODERS[name].carries_state] == ["recurrent"]
    decoders = {name: stack_preset("decoder", name) for name in ARCHITECTURES.names()}
    cannot_caption = {
        name
        for name, tree in decoders.items()
        if not stack_settings_class("decoder", tree["name"]).can_caption(tree)
    }
    assert cannot_caption == {"sutskever", "sutskever-paper", "bytenet", "bytenet-paper"}
    with_source = set(filter(needs_source, decoders))
    assert with_source == {"sutskever", "sutskever-paper", "bahdanau", "bahdanau-paper", "cnn"}
