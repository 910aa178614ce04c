"""The convolutional families against their papers, and the sizes of all paper presets."""

import math

import pytest
import torch
from stacks import (
    assert_close,
    seeded,  # noqa: F401
    span_seen,
    with_torch,
)
from torch.nn import functional

import seqsmith
from seqsmith.architectures.assembly import build_stacks, stack_preset
from seqsmith.blocks import ConvolutionStack, Layout, Memory
from seqsmith.blocks.stack import map_tree

LENGTHS = [3, 7, 1, 5]
LAYOUT = Layout(LENGTHS)


def stacks(name, encoder=(), decoder=(), **both):
    sides = (
        stack_preset(side, name) | {"width": 16} | both | dict(own)
        for side, own in (("encoder", encoder), ("decoder", decoder))
    )
    return build_stacks(*sides)


@pytest.mark.parametrize(
    ("name", "layers", "field"),
    [
        ("convs2s", 5, 11),
        ("tcn", 4, 1 + 2 * 2 * (2**4 - 1)),
        ("bytenet", 6, 1 + 2 * (1 + 2 + 4 + 8 + 16 + 1)),
    ],
)
def test_each_family_sees_what_its_paper_says(name, layers, field):
    encoder, decoder = stacks(name, layers=layers)
    memory = encoder(torch.randn(3, 16), Layout([3]))
    assert encoder.receptive_field == decoder.receptive_field == field
    encoded = span_seen(lambda inputs, layout: encoder(inputs, layout).values, 160, 80)
    assert encoded == (80 - field // 2, 80 + field // 2)
    assert span_seen(lambda inputs, layout: decoder(inputs, layout, memory), 160, 80) == (81 - field, 80)


@pytest.mark.parametrize(
    "settings",
    [
        *({"arch": arch, "decoder.norm": "batch"} for arch in ("convs2s", "tcn", "bytenet")),
        {"arch": "tcn", "encoder.norm": "batch", "encoder.causal": True},
        {"arch": "cnn", "encoder.norm": "batch", "encoder.padding": "causal"},
    ],
)
def test_a_norm_that_leaks_the_future_is_refused_with_the_reason(settings):
    with pytest.raises(seqsmith.InputError, match=r"leaks the future.*later tokens"):
        seqsmith.train("seq2seq", "never-read.tsv", settings=settings)
    with pytest.raises(ValueError, match="leaks the future"):
        ConvolutionStack(4, 1, padding="causal", norm="batch")


def test_the_convs2s_decoder_follows_the_equations():
    _, decoder = stacks("convs2s", layers=2)
    inputs, outputs, embeddings = torch.randn(5, 16), torch.randn(7, 16), torch.randn(7, 16)
    half = math.sqrt(0.5)
    embedded = 0.1 * inputs + decoder.input.positions.table.weight[:5]
    hidden = decoder.input.projection(embedded)
    for layer, query, mix in zip(decoder.layers, decoder.queries, decoder.mixes, strict=True):
        update = functional.glu(with_torch(layer.convolution, hidden, 2, 0))
        weights = (((query(update) + embedded) * half) @ outputs.T).softmax(1)
        attended = weights @ ((outputs + embeddings) * half) * math.sqrt(7)
        hidden = ((update + mix(attended)) * half + hidden) * half
    actual = decoder(inputs, Layout([5]), Memory(outputs, Layout([7]), embeddings=embeddings))
    assert_close(actual, decoder.output(hidden))


def test_convs2s_scales_the_gradient_into_the_encoder():
    decoder = stacks("convs2s", layers=3)[1].double()
    inputs, outputs, direction = (torch.randn(5, 16, dtype=torch.float64) for _ in range(3))

    def total(values):
        return decoder(inputs, Layout([5]), Memory(values, Layout([5]))).sum()

    slope = (total(outputs + 1e-6 * direction) - total(outputs - 1e-6 * direction)) / 2e-6
    (grad,) = torch.autograd.grad(total(outputs.requires_grad_()), outputs)
    assert (grad * direction).sum().item() == pytest.approx(slope.item() / 6, rel=1e-5)


def test_convs2s_starts_with_the_papers_deviations():
    encoder, _ = stacks("convs2s", width=128, dropout=0.2, kernel_widths=[5])
    deviations = {
        encoder.layers[0].convolution.projection: math.sqrt(4 * 0.8 / (5 * 128)),
        encoder.input.projection: math.sqrt(0.8 / 128),
        encoder.output: math.sqrt(1 / 128),
        encoder.input.positions.table: 0.1,
    }
    for module, deviation in deviations.items():
        assert module.weight.std().item() == pytest.approx(deviation, rel=0.03)


def test_bytenet_unfolds_each_source_by_its_own_length():
    encoder, _ = stacks("bytenet")
    assert encoder(torch.randn(41, 16), Layout([10, 1, 30])).layout.lengths.tolist() == [12, 2, 36]
    encoder, _ = stacks("bytenet", {"unfold_ratio": 1.1, "unfold_extra": 3})
    assert encoder(torch.randn(60, 16), Layout([10, 50])).layout.lengths.tolist() == [14, 58]


def test_bytenet_reads_column_t_at_step_t_and_goes_on_past_the_last():
    _, decoder = stacks("bytenet", layers=1, kernel_width=1)
    columns = torch.randn(3, 16, requires_grad=True)
    outputs = decoder(torch.randn(5, 16), Layout([5]), Memory(columns, Layout([3])))
    grads = [torch.autograd.grad(output.sum(), columns, retain_graph=True)[0] for output in outputs]
    assert [grad.any(1).nonzero()[:, 0].tolist() for grad in grads] == [[0], [1], [2], [], []]


def test_the_unfolding_is_fitted_to_the_data_unless_given():
    pairs = [(letters, " ".join(letters * 3)) for letters in ("abc", "bca", "cab", "acb")]
    for given_ratio, expected in ((None, 2.5), (1.2, 1.2)):
        settings = {"encoder.unfold_ratio": given_ratio, "model.width": 8}
        model = seqsmith.train("seq2seq", pairs, pairs, arch="bytenet", steps=1, settings=settings)
        assert model.settings["encoder"]["unfold_ratio"] == expected


@pytest.mark.parametrize("name", ["convs2s", "tcn", "bytenet"])
@torch.no_grad()
def test_the_state_has_the_same_size_at_every_position(name):
    encoder, decoder = stacks(name)
    context, state = decoder.prepare(encoder(torch.randn(LAYOUT.tokens, 16), LAYOUT))
    shapes = map_tree(lambda leaf: leaf.numel(), state)
    for position in range(600):
        _, state = decoder.step(torch.randn(4, 1, 16), torch.tensor(position), context, state)
    assert map_tree(lambda leaf: leaf.numel(), state) == shapes
    assert max(leaf.untyped_storage().nbytes() for leaf in state.values()) <= 2 * 4 * max(shapes.values())


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("transformer-paper", 44.1),  # 65 with 37,000 shared embeddings, roughly
        ("transformer-big-paper", 176.4),  # 213
        ("sutskever-paper", 65.0),  # 64 recurrent, and the readout
        ("bahdanau-paper", 29.1),
        ("convs2s-paper", 92.4),
        ("tcn-paper", 23.4),
        ("bytenet-paper", 273.0),
    ],
)
def test_paper_presets_have_full_size(name, millions):
    with torch.device("meta"):
        built = build_stacks(stack_preset("encoder", name), stack_preset("decoder", name))
    count = sum(weight.numel() for stack in built for weight in stack.parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.01)
