"""Convolutional blocks equal PyTorch's, and each family has the properties that define it."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import seqsmith
from seqsmith.architectures.assembly import build_stacks, stack_preset
from seqsmith.blocks import Convolution, ConvolutionStack, History, Layout, Memory, TemporalBlock
from seqsmith.blocks.layers import BatchNorm, Projection
from seqsmith.blocks.stack import map_tree

LENGTHS = [3, 7, 1, 5]
LAYOUT = Layout(LENGTHS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def stacks(name, encoder=(), decoder=(), **both):
    sides = (
        stack_preset(side, name) | {"width": 16} | both | dict(own)
        for side, own in (("encoder", encoder), ("decoder", decoder))
    )
    return build_stacks(*sides)


def with_torch(convolution, sequence, before, after):
    """One `[length, inputs]` sequence through `conv1d`."""
    weight = convolution.projection.weight.unflatten(1, (-1, convolution.inputs)).mT
    padded = functional.pad(sequence.T, (before, after))
    return functional.conv1d(padded, weight, convolution.projection.bias, dilation=convolution.dilation).T


def span_seen(run, length, row):
    """From the first to the last input that the gradient of one output reaches."""
    inputs = torch.randn(length, 16, requires_grad=True)
    outputs = run(inputs, Layout([length]))
    (grad,) = torch.autograd.grad(outputs[row] @ torch.randn(outputs.shape[1]), inputs)
    reached = grad.any(1).nonzero()[:, 0]
    return int(reached[0]), int(reached[-1])


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 5), st.integers(1, 4), st.booleans()
)
def test_a_convolution_and_its_gradients_equal_conv1d(lengths, width, dilation, causal):
    convolution = Convolution(3, 4, width, dilation, causal=causal)
    inputs, grad = torch.randn(sum(lengths), 3, requires_grad=True), torch.randn(sum(lengths), 4)
    before = dilation * (width - 1 if causal else (width - 1) // 2)
    after = dilation * (width - 1) - before
    expected = torch.cat([with_torch(convolution, one, before, after) for one in inputs.split(lengths)])
    actual, wrt = convolution(inputs, Layout(lengths)), [inputs, *convolution.parameters()]
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual, wrt, grad), torch.autograd.grad(expected, wrt, grad))


def test_a_block_runs_a_step_at_a_time():
    block, inputs = TemporalBlock(4, 6, dilation=2), torch.randn(9, 4)
    history = History.start(block, batch=1)
    steps = [block(token[None, None], history)[0, 0] for token in inputs]
    assert_close(torch.stack(steps), block(inputs, Layout([9])))
    with pytest.raises(ValueError, match="only causal"):
        History.start(TemporalBlock(4, 6, causal=False), batch=1)


def test_without_padding_a_stack_is_a_valid_convolution_and_keeps_one_token():
    stack = ConvolutionStack(4, 1, [3], padding="none", norm="none", residual=False, activation="tanh")
    inputs = torch.randn(LAYOUT.tokens, 4)
    outputs, layout = stack(inputs, LAYOUT)
    assert layout.lengths.tolist() == [1, 5, 1, 3]
    (convolution,) = (part for part in stack.modules() if isinstance(part, Convolution))
    expected = [
        with_torch(convolution, one, *[int(len(one) < 3)] * 2).tanh() for one in inputs.split(LENGTHS)
    ]
    assert_close(outputs, torch.cat(expected))


def test_a_gated_residual_layer():
    stack, inputs = ConvolutionStack(4, 1, activation="glu", norm="none"), torch.randn(6, 4)
    (convolution,) = (part for part in stack.modules() if isinstance(part, Convolution))
    values, gates = with_torch(convolution, inputs, 1, 1).chunk(2, 1)
    assert_close(stack(inputs, Layout([6]))[0], inputs + values * gates.sigmoid())


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"layers": 5}, (45, 55)),
        ({"layers": 5, "padding": "causal"}, (40, 50)),
        ({"layers": 5, "padding": "none"}, (50, 60)),
        ({"layers": 2, "kernel_widths": [3, 4, 5], "norm": "weight"}, (46, 54)),
        ({"layers": 3, "kernel_widths": [2], "dilations": [1, 4], "residual": False}, (50, 56)),
    ],
)
def test_a_stack_reports_the_field_that_gradients_show(options, seen):
    stack = ConvolutionStack(16, activation="glu", **options)
    assert span_seen(lambda inputs, layout: stack(inputs, layout)[0], 100, 50) == seen
    assert stack.receptive_field == seen[1] - seen[0] + 1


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


def test_weight_norm_equals_torch_and_keeps_the_initial_map():
    projection, inputs = Projection(5, 3, weight_norm=True), torch.randn(4, 5)
    assert_close(projection(inputs), inputs @ projection.weight.T)
    reference = nn.utils.parametrizations.weight_norm(nn.Linear(5, 3))
    stored = reference.parametrizations.weight
    stored.original0.data.normal_()
    projection.load_state_dict(
        {"gain": stored.original0[:, 0], "weight": stored.original1, "bias": reference.bias}
    )
    assert_close(projection(inputs), reference(inputs))
    with torch.no_grad():
        assert_close(projection(inputs), reference(inputs))


def test_batch_norm_equals_torch_and_survives_one_token_and_a_failed_step():
    norm, reference, inputs = BatchNorm(4), nn.BatchNorm1d(4), torch.randn(9, 4) * 3 + 1
    assert_close(norm(inputs), reference(inputs))
    assert norm(inputs[:1]).isfinite().all()
    norm(inputs * math.inf)
    assert_close(norm.eval()(inputs), reference.eval()(inputs))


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
