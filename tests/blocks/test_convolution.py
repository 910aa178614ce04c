"""Convolutional blocks equal PyTorch's, and run a step at a time."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stacks import (
    assert_close,
    seeded,  # noqa: F401
    span_seen,
    with_torch,
)
from torch import nn

from seqsmith.blocks import Convolution, ConvolutionStack, History, Layout, TemporalBlock
from seqsmith.blocks.layers import BatchNorm, Projection

LENGTHS = [3, 7, 1, 5]
LAYOUT = Layout(LENGTHS)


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
