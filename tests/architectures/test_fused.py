"""Stacks that train in the compiled kernels give PyTorch's outputs and gradients."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from seqsmith.architectures.assembly import build_stacks
from seqsmith.architectures.transformer import TransformerLayer
from seqsmith.blocks.layers import FeedForward
from seqsmith.kernels import dispatch
from seqsmith.kernels.attention import recording_attention
from seqsmith.kernels.fused import tape
from seqsmith.kernels.packed import Layout

FEW = [3, 17, 1, 33, 16], [5, 2, 18, 1, 16]
MANY = [23] * 12 + [1], [21] * 12 + [7]  # more rows than a product takes at once
TRANSFORMER = {"name": "transformer", "width": 64, "heads": 2, "feed_forward": 48}
LSTM = {"name": "recurrent", "width": 32, "layers": 1}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The number of weights in each compiled call that has any."""
    monkeypatch.delenv("SEQSMITH_KERNELS", raising=False)
    apply, calls = tape._Fused.apply, []

    def counted(recorded, *rest):
        calls.extend(filter(None, [sum(isinstance(one.rows, int) for one in recorded.given)]))
        return apply(recorded, *rest)

    monkeypatch.setattr(tape._Fused, "apply", counted)
    return calls


class Pair(nn.Module):
    """Stacks with random biases and gains, and their inputs."""

    def __init__(self, both, encoder=None, decoder=None, lengths=FEW):
        super().__init__()
        torch.manual_seed(0)
        self.encoder, self.decoder = build_stacks(both | (encoder or {}), both | (decoder or {}))
        for weight in self.parameters():
            weight.data += 0.2 * torch.randn_like(weight) * (weight.ndim == 1)
        self.layouts = [Layout(side) for side in lengths]
        self.source = nn.Parameter(torch.randn(self.layouts[0].tokens, self.encoder.input_width))
        self.target = nn.Parameter(torch.randn(self.layouts[1].tokens, self.decoder.width))
        self.direction = torch.randn(self.target.shape)

    def forward(self):
        return self.decoder(self.target, self.layouts[1], self.encoder(self.source, self.layouts[0]))

    def results(self, seed=1):
        with dispatch.seeded(seed):
            outputs = self()
        names, weights = zip(*self.named_parameters(), strict=True)
        grads = torch.autograd.grad((outputs * self.direction).sum(), weights)
        return {"outputs": outputs, **dict(zip(names, grads, strict=True))}


def assert_close(ours, expected):
    torch.testing.assert_close(ours, expected, atol=2e-4, rtol=2e-4, check_dtype=False)


@pytest.mark.parametrize(
    ("both", "encoder", "decoder", "lengths", "calls"),
    [
        (TRANSFORMER, {}, {}, FEW, 2),
        (TRANSFORMER, {"layers": 1, "feed_forward": 272}, {"layers": 1}, MANY, 2),
        (TRANSFORMER, {}, {}, ([1], [1]), 2),
        (TRANSFORMER | {"norm": "post", "positions": "learned", "bias": False}, {"heads": 4}, {}, FEW, 2),
        (TRANSFORMER, {"width": 128, "layers": 1}, {"width": 96, "heads": 3}, FEW, 2),
        (TRANSFORMER, {"activation": "gelu"}, {"activation": "swiglu"}, FEW, 0),
        (TRANSFORMER, {"heads": 4}, {"feed_forward": 40}, FEW, 0),
        (TRANSFORMER | {"layers": 1}, {}, {}, ([385], [2]), 0),
        (LSTM, {}, {}, FEW, 3),
        (LSTM, {}, {}, ([1], [1]), 3),
        (LSTM, {"width": 20, "hidden": 16}, {"hidden": 128}, MANY, 3),
        (LSTM | {"layers": 2}, {"bidirectional": False, "reverse": True}, {"attention": "dot"}, FEW, 3),
        (LSTM | {"layers": 3, "skip": False}, {}, {"attention": "dot", "initial_state": "mean"}, FEW, 7),
        (LSTM | {"layers": 2}, {}, {"wiring": "luong"}, FEW, 6),
        (LSTM | {"cell": "gru", "layers": 2}, {}, {"hidden": 48}, FEW, 5),
        (LSTM | {"cell": "rnn", "layers": 2}, {}, {}, FEW, 5),
        (LSTM, {"cell": "gru-reset-first"}, {"cell": "gru", "attention": "none"}, FEW, 1),
        (LSTM, {"layer_norm": True}, {"attention": "additive"}, FEW, 0),
        (LSTM, {"hidden": 20}, {}, FEW, 0),
    ],
)
def test_outputs_and_gradients_are_pytorchs(both, encoder, decoder, lengths, calls, compiled):
    pair = Pair(both, encoder, decoder, lengths)
    ours = pair.results()
    assert len(compiled) == calls
    assert_close(ours, pair.double().results())
    assert len(compiled) == calls


def test_a_transformer_drops_what_its_layers_would_drop_one_by_one(compiled, monkeypatch):
    pair = Pair(TRANSFORMER | {"dropout": 0.3})
    ours, evaluated = pair.results(), pair.eval().results()
    monkeypatch.setattr(dispatch, "_WIDEST_FUSED", 0)
    assert_close(evaluated, pair.results())
    assert_close(ours, pair.train().results())
    assert len(compiled) == 4


def test_with_dropout_an_lstms_gradient_is_the_slope_of_its_outputs():
    """Its masks are drawn for all steps at once, so PyTorch's differ."""
    pair = Pair(LSTM | {"layers": 2, "dropout": 0.3}, {}, {"weight_dropout": 0.2})
    grads = pair.results()
    assert (grads["outputs"] == 0).float().mean().item() == pytest.approx(0.3, abs=0.04)
    assert len((grads["outputs"] == 0).unique(dim=0)) == len(grads["outputs"])
    for name in ("source", "target", "decoder.cells.1.recurrent.weight", "decoder.readout.weight"):
        weight, step, ends = pair.get_parameter(name), 0.01 * grads[name] / grads[name].norm(), []
        for factor in (1, -2):
            weight.data += factor * step
            with dispatch.seeded(1):
                ends.append((pair() * pair.direction).sum().item())
        weight.data += step
        assert (ends[0] - ends[1]) / 0.02 == pytest.approx(grads[name].norm().item(), rel=0.01)


@pytest.mark.parametrize("settings", [TRANSFORMER, LSTM])
def test_threads_get_the_results_of_their_own_seeds(settings):
    pair = Pair(settings | {"dropout": 0.2})
    alone = [pair.results(seed) for seed in range(4)]
    with ThreadPoolExecutor(4, initializer=torch.set_num_threads, initargs=[1]) as pool:
        torch.testing.assert_close(list(pool.map(pair.results, range(4))), alone, atol=0, rtol=0)
    assert not torch.equal(alone[0]["outputs"], alone[1]["outputs"])


@pytest.mark.parametrize("settings", [TRANSFORMER, LSTM])
def test_a_pass_can_be_reversed_twice_from_copies_of_what_it_saved(settings):
    pair = Pair(settings)
    expected = pair.results()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
        loss = (pair() * pair.direction).sum()
    Pair(settings, lengths=MANY).results()  # overwrites the memory that the pass had
    for _ in range(2):
        (grad,) = torch.autograd.grad(loss, pair.source, retain_graph=True)
        assert_close(grad, expected["source"])


class Doubled(FeedForward):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


def _tie(layer: TransformerLayer) -> None:
    layer.self_attention.output.weight = layer.self_attention.query.weight


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "feed_forward", Doubled(64, 48)),
        lambda layer: (
            setattr(layer.feed_forward, "expand", nn.Identity())
            or setattr(layer.feed_forward, "contract", nn.Identity())
        ),
        lambda layer: setattr(layer.self_residual, "norm", nn.LayerNorm(64, bias=False)),
        lambda layer: layer.feed_forward.register_forward_hook(lambda module, inputs, output: -output),
        lambda layer: nn.utils.parametrizations.weight_norm(layer.self_attention.query),
        _tie,
    ],
)
def test_a_users_change_to_a_layer_counts(change, compiled):
    pair = Pair(TRANSFORMER)
    pair.results()
    change(pair.encoder.layers[1])
    assert_close(pair.results(), pair.double().results())
    assert len(compiled) == 3


@pytest.mark.parametrize(("settings", "records"), [(TRANSFORMER, 6), (LSTM, 1)])
def test_attention_can_be_recorded_in_training(settings, records):
    with recording_attention() as recorded:
        Pair(settings, lengths=([4], [3]))()
    assert len(recorded) == records
