"""Hand-written kernels and gradients equal plain PyTorch."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from seqsmith.kernels.attention import packed_attention, step_attention
from seqsmith.kernels.cross_entropy import (
    chosen_and_mean_log_probs,
    projected_cross_entropy,
    projected_log_softmax,
)
from seqsmith.kernels.elementwise import dropout, lstm_step, rotate
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.stepwise import StepwiseLinear, StepwiseProduct


@pytest.fixture(scope="module", params=["compiled", "torch"], autouse=True)
def kernels(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQSMITH_KERNELS", request.param)
        yield request.param


def leaves(*shapes, scale=1.0):
    generator = torch.Generator().manual_seed(0)
    return [(scale * torch.randn(shape, generator=generator)).requires_grad_() for shape in shapes]


def assert_same_with_gradients(ours, plain, inputs, tolerance=1e-4):
    torch.testing.assert_close(ours, plain.float(), atol=tolerance, rtol=tolerance)
    direction = torch.randn(ours.shape, generator=torch.Generator().manual_seed(1))
    grads = [torch.autograd.grad((result * direction).sum(), inputs) for result in (ours, plain)]
    torch.testing.assert_close(*grads, atol=tolerance, rtol=tolerance)


@given(
    lengths=st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=5),
    heads=st.integers(1, 3),
    width=st.sampled_from([8, 16, 48]),
    causal=st.booleans(),
    scale=st.sampled_from([1.0, 3.0]),
)
def test_packed_attention(lengths, heads, width, causal, scale):
    query_lengths, key_lengths = map(list, zip(*lengths, strict=True))
    query_layout = Layout(query_lengths)
    key_layout = query_layout if causal else Layout(key_lengths)
    queries, both = leaves(
        (query_layout.tokens, heads, width), (key_layout.tokens, 2, heads, width), scale=scale
    )
    plain = []
    for query, pair in zip(
        queries.split(query_lengths), both.split(key_layout.lengths.tolist()), strict=True
    ):
        scores = torch.einsum("qhw,khw->hqk", query.double(), pair[:, 0].double()) / width**0.5
        if causal:
            scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
        plain.append(torch.einsum("hqk,khw->qhw", scores.softmax(-1), pair[:, 1].double()))
    ours = packed_attention(queries, both, query_layout, key_layout, causal)
    assert_same_with_gradients(ours, torch.cat(plain), [queries, both], 2e-4)


def test_the_compiled_attention_runs_exactly_when_asked(kernels):
    queries, both = leaves((3, 1, 16), (3, 2, 1, 16))
    layout = Layout([3])
    name = packed_attention(queries, both, layout, layout).grad_fn.next_functions[0][0].name()
    assert ("Fused" in name) == (kernels == "compiled")


def test_attention_refuses_tensors_that_do_not_fit_their_layouts():
    queries, both = leaves((3, 1, 16), (3, 2, 1, 16))
    with pytest.raises(ValueError, match="layouts"):
        packed_attention(queries, both, Layout([3]), Layout([30]))


@given(
    rows=st.sampled_from([1, 7, 600]),
    classes=st.sampled_from([2, 15, 16, 17, 32, 45, 4099]),
    smoothing=st.sampled_from([0.0, 0.1]),
    scale=st.sampled_from([0.5, 3.0]),
    width=st.sampled_from([8, 16]),
    has_offsets=st.booleans(),
)
def test_projected_cross_entropy(rows, classes, smoothing, scale, width, has_offsets):
    hidden, weight, offsets = leaves((rows, width), (classes, width), (classes,), scale=scale)
    offsets = offsets.detach() if has_offsets else None
    targets = torch.randint(classes, (rows,), generator=torch.Generator().manual_seed(2))
    logits = hidden.double() @ weight.double().T + (offsets if has_offsets else 0)
    plain = functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    assert_same_with_gradients(
        projected_cross_entropy(hidden, weight, targets, smoothing, offsets), plain, [hidden, weight], 3e-4
    )


@pytest.mark.parametrize("target", [-1, 40])
def test_a_target_outside_the_classes_is_refused(target):
    with pytest.raises((IndexError, RuntimeError)):
        projected_cross_entropy(*leaves((1, 16), (40, 16)), torch.tensor([target]))


@pytest.mark.parametrize("width", [8, 16])
def test_a_non_finite_logit_gives_a_non_finite_loss(width):
    hidden, weight = leaves((4, width), (40, width))
    weight.data[20, 0] = torch.nan
    assert not projected_cross_entropy(hidden, weight, torch.zeros(4, dtype=torch.long)).isfinite()


@pytest.mark.parametrize("shape", [(3,), (5, 7), (300, 129)])
@pytest.mark.parametrize("with_residual", [False, True])
def test_dropout_is_a_scaled_mask(shape, with_residual):
    values, residual = leaves(shape, shape)
    torch.manual_seed(5)
    mask = dropout(torch.ones(shape), 0.25)
    assert set(mask.flatten().tolist()) <= {0.0, torch.tensor(4 / 3).item()}
    torch.manual_seed(5)
    if with_residual:
        assert_same_with_gradients(
            dropout(values, 0.25, residual), values * mask + residual, [values, residual]
        )
    else:
        assert_same_with_gradients(dropout(values, 0.25), values * mask, [values])


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_dropout_masks_have_the_rate_and_are_independent(rate):
    torch.manual_seed(0)
    one, other = ((dropout(torch.ones(2000, 128), rate) == 0).double() for _ in range(2))
    assert one.mean().item() == pytest.approx(rate, abs=0.003)
    assert (one.mean(0) - rate).abs().max() < 0.05
    for neighbour in (other, one.roll(1, 0), one.roll(1, 1)):
        assert torch.corrcoef(torch.stack([one.flatten(), neighbour.flatten()]))[0, 1].abs() < 0.01


@pytest.mark.parametrize("addend_shape", [(4,), (8, 4)])
def test_stepwise_linear(addend_shape):
    sizes = [3, 3, 2]
    weight, addend, start = inputs = leaves((4, 4), addend_shape, (3, 4))

    def loop(linear):
        states = [start]
        for size in sizes:
            states.append(linear(states[-1][:size]).tanh())
        return torch.cat(states)

    addends = iter(addend.expand(8, 4).split(sizes))
    plain = loop(lambda state: next(addends) + state @ weight.T)
    assert_same_with_gradients(loop(StepwiseLinear(weight, addend, sizes)), plain, inputs)


@pytest.mark.parametrize("width", [6, 32, 64])
@pytest.mark.parametrize("count", [2, 4])
def test_rotation_is_multiplication_by_a_complex_unit(width, count):
    (heads,) = leaves((5, 4, width))
    angles = torch.randn(5, width // 2)
    turned = torch.complex(*heads[:, :count].chunk(2, -1)) * torch.exp(1j * angles)[:, None]
    plain = torch.cat([torch.cat([turned.real, turned.imag], -1), heads[:, count:]], 1)
    assert_same_with_gradients(
        rotate(heads, torch.stack([angles.cos(), angles.sin()], 1), count), plain, [heads]
    )


@pytest.mark.parametrize(("length", "width"), [(1, 16), (16, 8), (37, 48)])
@pytest.mark.parametrize("padded", [False, True])
@torch.no_grad()
def test_step_attention(length, width, padded):
    queries, both = leaves((50, 3, 2, width), (50, length, 2, 2, width))
    bias = torch.zeros(50, length).masked_fill(
        padded & (torch.arange(length) > torch.arange(50)[:, None]), -torch.inf
    )
    scores = torch.einsum("bqhw,bkhw->bqhk", queries, both[:, :, 0]) / width**0.5 + bias[:, None, None]
    plain = torch.einsum("bqhk,bkhw->bqhw", scores.softmax(-1), both[:, :, 1])
    torch.testing.assert_close(step_attention(queries, both, bias if padded else None), plain)


@pytest.mark.parametrize("classes", [3, 16, 17, 32, 1001])
@torch.no_grad()
def test_projected_log_softmax(classes):
    hidden, weight, offsets = leaves((50, 3, 8), (classes, 8), (classes,), scale=3.0)
    plain = torch.log_softmax(hidden @ weight.T + offsets, -1)
    torch.testing.assert_close(projected_log_softmax(hidden, weight, offsets), plain, atol=1e-4, rtol=1e-5)


def test_stepwise_product():
    sizes = [3, 3, 1]
    matrices, start = inputs = leaves((3, 4, 5), (3, 4))

    def loop(product):
        states = [start]
        for size in sizes:
            states.append(product(states[-1][:size])[:, 1:].tanh())
        return torch.cat(states)

    plain = loop(lambda rows: torch.einsum("bi,bio->bo", rows, matrices[: len(rows)]))
    assert_same_with_gradients(loop(StepwiseProduct(matrices, sizes)), plain, inputs)


@pytest.mark.parametrize("width", [5, 16, 48])
@pytest.mark.parametrize("scale", [1.0, 100.0])
def test_lstm_step(width, scale):
    gates, old = inputs = leaves((7, 4 * width), (7, width), scale=scale)
    write, forget, candidate, read = gates.double().chunk(4, 1)
    cell = forget.sigmoid() * old + write.sigmoid() * candidate.tanh()
    plain = torch.cat([read.sigmoid() * cell.tanh(), cell])
    assert_same_with_gradients(torch.cat(lstm_step(gates, old)), plain, inputs)


def test_chosen_and_mean_log_probs_equal_plain_torch():
    hidden, weight = torch.randn(7, 5, requires_grad=True), torch.randn(9, 5, requires_grad=True)
    offsets, chosen, grad = torch.randn(9), torch.randint(9, (7,)), torch.randn(2, 7)
    log_probs = (hidden @ weight.T + offsets).log_softmax(1)
    expected = torch.stack([log_probs[range(7), chosen], log_probs.mean(1)])
    actual = chosen_and_mean_log_probs(hidden, weight, offsets, chosen)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, [hidden, weight], grad) for one in (actual, expected))
    )
