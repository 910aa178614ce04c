"""Stacks of one's own that break their contract are refused before training."""

import pytest
import stacks
import torch
import toy
from torch import nn

import seqsmith
from seqsmith.architectures.assembly import parse_stack
from seqsmith.architectures.checking import check_own_stacks
from seqsmith.architectures.registry import DECODERS, ENCODERS
from seqsmith.blocks import Memory, MemoryShape, StackSettings
from seqsmith.decoders import Decoder
from seqsmith.encoders import Encoder


class Mixing(Encoder):
    """Its convolution runs over the whole packed batch, behind a gate that starts at zero."""

    def __init__(self, settings):
        super().__init__(settings)
        self.convolution = nn.Conv1d(settings.width, settings.width, 3, padding=1)
        self.gate = nn.Parameter(torch.zeros(settings.width))

    def forward(self, inputs, layout):
        return Memory(inputs + self.gate * self.convolution(inputs.T).T, layout)


class Summing(Decoder):
    def __init__(self, fault):
        super().__init__(StackSettings(width=8), MemoryShape(0))
        self.fault, self.scale = fault, nn.Parameter(torch.ones(8))

    def forward(self, inputs, layout, memory):
        if self.fault == "mixes":
            return inputs.cumsum(0)
        padded = layout.pad(inputs)
        return layout.unpad(
            padded.flip(1).cumsum(1).flip(1) if self.fault == "looks ahead" else padded.cumsum(1)
        )

    def prepare(self, memory):
        return None, torch.zeros(memory.layout.batch, 1, 8)

    def step(self, inputs, position, context, state):
        return inputs + state, inputs if self.fault == "step by step" else inputs + state


@pytest.mark.parametrize(
    ("task", "data"), [("seq2seq", toy.VALID), ("classify", [("a b", "x"), ("b", "y")] * 2)]
)
def test_training_refuses_an_encoder_that_mixes_sequences(own_registries, task, data, tmp_path):
    seqsmith.register_encoder("mixing", Mixing)
    with pytest.raises(seqsmith.InputError, match="the encoder Mixing mixes the sequences of a batch"):
        seqsmith.train(task, data, data, out=tmp_path / "model", encoder="mixing", steps=1)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("fault", ["mixes", "looks ahead", "step by step"])
def test_a_decoders_fault_is_named(fault):
    check_own_stacks(Summing(None))
    with pytest.raises(seqsmith.InputError, match=f"the decoder Summing .*{fault}"):
        check_own_stacks(Summing(fault))


@pytest.mark.parametrize("names", stacks.round_robin(stacks.ENCODER_CASES, stacks.DECODER_CASES, 1), ids=str)
def test_sound_stacks_pass_and_nothing_changes(names, monkeypatch):
    def own(side, registry, tree, *rest):
        settings = parse_stack(side, tree | {"width": 16, "dropout": 0.3})
        return type("Own", (registry[tree["name"]],), {"__module__": "mine"})(settings, *rest)

    monkeypatch.setenv("SEQSMITH_KERNELS", "torch")
    encoder = own("encoder", ENCODERS, stacks.ENCODER_CASES[names[0]])
    decoder = own("decoder", DECODERS, stacks.DECODER_CASES[names[1]], encoder.memory_shape)
    network = nn.ModuleList([encoder, decoder])
    random, weights = torch.get_rng_state(), {key: one.clone() for key, one in network.state_dict().items()}
    check_own_stacks(network)
    assert torch.equal(torch.get_rng_state(), random) and all(one.training for one in network.modules())
    assert all(torch.equal(one, weights[key]) for key, one in network.state_dict().items())
