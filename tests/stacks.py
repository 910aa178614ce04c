"""Variants of every encoder and decoder, and helpers for the tests of blocks and stacks."""

import itertools

import pytest
import torch
from torch import nn

from seqsmith.architectures.assembly import parse_stack, stack_preset
from seqsmith.architectures.registry import DECODERS, ENCODERS, PRESETS
from seqsmith.blocks import Layout


def distinct_stacks(side, registry):
    by_settings = {}
    for name in [*PRESETS, *registry.names()]:
        preset = stack_preset(side, name)
        by_settings.setdefault(parse_stack(side, preset), name)
    return list(by_settings.values())


NAMED_ENCODERS = distinct_stacks("encoder", ENCODERS)
NAMED_DECODERS = distinct_stacks("decoder", DECODERS)
NAMED = (("encoder", NAMED_ENCODERS), ("decoder", NAMED_DECODERS))
ENCODER_CASES = {name: stack_preset("encoder", name) for name in NAMED_ENCODERS} | {
    "post-norm-learned": {"name": "transformer", "norm": "post", "positions": "learned", "heads": 1},
    "sinusoidal": {"name": "transformer", "positions": "sinusoidal", "activation": "swiglu", "heads": 2},
    "normed-lstm": {"name": "recurrent", "layer_norm": True, "hidden": 12, "layers": 3, "skip": False},
    "unpadded-cnn": {"name": "cnn", "kernel_widths": [1, 2, 3], "padding": "none", "activation": "gelu"},
    "widening-convs2s": {"name": "convs2s", "channels": [12, 20], "kernel_widths": [5, 1], "norm": "layer"},
    "narrow-tcn": {"name": "tcn", "hidden": 12, "causal": True, "norm": "layer"},
}
DECODER_CASES = {name: stack_preset("decoder", name) for name in NAMED_DECODERS} | {
    "post-norm-learned": {"name": "transformer", "norm": "post", "positions": "learned", "heads": 1},
    "sinusoidal": {"name": "transformer", "positions": "sinusoidal", "activation": "gelu", "heads": 2},
    "luong-dot": {"name": "recurrent", "wiring": "luong", "attention": "dot", "initial_state": "zero"},
    "luong-additive": {"name": "recurrent", "wiring": "luong", "attention": "additive", "cell": "rnn"},
    "normed-feeding": {"name": "recurrent", "wiring": "input-feeding", "layer_norm": True, "hidden": 12},
    "normed-bahdanau": stack_preset("decoder", "bahdanau") | {"layer_norm": True, "initial_state": "mean"},
    "widening-convs2s": {"name": "convs2s", "channels": [12, 20], "kernel_widths": [5, 1], "norm": "layer"},
    "column-tcn": {"name": "tcn", "hidden": 12, "reading": "columns", "norm": "none"},
    "attending-bytenet": {"name": "bytenet", "reading": "attention", "norm": "weight"},
}
LANGUAGE_CASES = {name: {"name": name} for name in DECODERS.names()} | {
    "gru": {"name": "recurrent", "cell": "gru", "hidden": 12, "weight_dropout": 0.3},
    "elman": {"name": "recurrent", "cell": "rnn", "locked_dropout": True, "skip": False},
    "learned-positions": {"name": "transformer", "positions": "learned"},
}


def round_robin(encoders, decoders, rounds):
    """Pairs in which every encoder and every decoder takes part at least `rounds` times."""
    encoders, decoders = list(encoders), list(decoders)
    turns = itertools.product(range(max(len(encoders), len(decoders))), range(rounds))
    return [(encoders[at % len(encoders)], decoders[(at + 4 * turn) % len(decoders)]) for at, turn in turns]


@pytest.fixture(autouse=True)
def seeded():
    """Seeds PyTorch for every test of a module that imports it."""
    torch.manual_seed(0)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def randomised(module):
    for weight in module.parameters():
        nn.init.normal_(weight, std=0.3)
    return module


def attention_weights(ours):
    return {
        "in_proj_weight": torch.cat([ours.query.weight, ours.key_value.weight]),
        "in_proj_bias": torch.cat([ours.query.bias, ours.key_value.bias]),
        **{f"out_proj.{name}": weight for name, weight in ours.output.state_dict().items()},
    }


def span_seen(run, length, row):
    """From the first to the last input that the gradient of one output reaches."""
    inputs = torch.randn(length, 16, requires_grad=True)
    outputs = run(inputs, Layout([length]))
    (grad,) = torch.autograd.grad(outputs[row] @ torch.randn(outputs.shape[1]), inputs)
    reached = grad.any(1).nonzero()[:, 0]
    return int(reached[0]), int(reached[-1])


def with_torch(convolution, sequence, before, after):
    """One `[length, inputs]` sequence through `conv1d`."""
    weight = convolution.projection.weight.unflatten(1, (-1, convolution.inputs)).mT
    padded = nn.functional.pad(sequence.T, (before, after))
    return nn.functional.conv1d(padded, weight, convolution.projection.bias, dilation=convolution.dilation).T


@torch.no_grad()
def disturbed(network):
    """Biases, gains and statistics start at values that would hide a missing term."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.add_(
                torch.randn_like(tensor).abs() * 0.2 if "var" in name else torch.randn_like(tensor) * 0.2
            )
    return network.eval()
