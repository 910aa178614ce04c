"""Choosing a device, and what runs on a GPU as far as a CPU can show it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqsmith import InputError
from seqsmith.blocks import recurrence
from seqsmith.generation import SearchSettings
from seqsmith.generation.sampling import draw_symbols, sample
from seqsmith.generation.steppers import Average, Fused
from seqsmith.kernels.device import choose_device, mixed_precision


def install_card(monkeypatch, capability, built=("sm_75", "sm_80", "sm_90a", "compute_120")):
    facts = {"is_available": True, "device_count": 1, "get_device_name": "Card", "is_bf16_supported": False}
    for name, value in (facts | {"get_device_capability": capability, "get_arch_list": built}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value, **__: value)


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_supported_card_is_the_default(monkeypatch, capability):
    install_card(monkeypatch, capability)
    assert choose_device().type == "cuda"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0), (10, 0)])
def test_a_card_that_pytorch_has_no_code_for_is_passed_over(monkeypatch, caplog, capability):
    install_card(monkeypatch, capability)
    assert choose_device().type == "cpu" and "has no code for the Card" in caplog.text
    with pytest.raises(InputError, match="has no code for the Card"):
        choose_device("cuda")


def test_an_amd_card_is_trusted(monkeypatch):
    install_card(monkeypatch, (9, 4), ["gfx90a", "gfx942"])
    assert choose_device().type == "cuda"


def test_a_mac_uses_its_gpu_only_when_asked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device().type, choose_device("mps").type) == ("cpu", "mps")


def test_attention_keeps_away_from_cudnn_while_training(monkeypatch):
    install_card(monkeypatch, (9, 0))
    with mixed_precision(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("kind", recurrence.CELLS)
def test_pytorchs_recurrent_operators_get_the_weights_in_their_order(monkeypatch, kind):
    cell, sizes = recurrence.CELLS[kind](4, 6), [3, 3, 1]
    torch.nn.init.normal_(cell.recurrent.bias)
    loop = cell, torch.randn(7, 4), sizes, tuple(torch.randn(cell.parts, 3, 6))
    wanted = recurrence.scan(*loop)
    monkeypatch.setattr(recurrence, "suits_cudnn", lambda *_: True)
    torch.testing.assert_close(recurrence.scan(*loop), wanted)
    assert (cell.cudnn_weights() is None) == (kind == "gru-reset-first")


@given(st.integers(0, 99), st.sampled_from([None, 1, 4]), st.sampled_from([None, 0.3, 0.9]))
def test_a_device_draws_the_symbols_that_the_host_draws(seed, top_k, top_p):
    random = np.random.default_rng(seed)
    scores = np.log(random.dirichlet(np.ones(12), 9)).astype(np.float32)
    scores[:, :2] = -np.inf
    rest = random.random(9), SearchSettings(temperature=0.7, top_k=top_k, top_p=top_p)
    assert draw_symbols(torch.from_numpy(scores), *rest).tolist() == draw_symbols(scores, *rest).tolist()


class Table:
    """A stepper whose scores depend on the last token."""

    def __init__(self, seed, on_device):
        table = np.log(np.random.default_rng(seed).dirichlet(np.ones(30), 30)).astype(np.float32)
        self.table = torch.from_numpy(table) if on_device else table

    def step(self, tokens, position):
        return self.table[tokens]

    def select(self, sequences, beams):
        pass


@pytest.mark.parametrize("others_on_device", [True, False])
def test_sampling_from_a_fused_ensemble_leaves_the_scores_on_the_device(monkeypatch, others_on_device):
    def drawn(first, others):
        stepper = Fused(Average([Table(0, others), Table(1, first)], [0.3, 0.7]), Table(2, others), 30, 0.5)
        streams = [np.random.default_rng(seed) for seed in range(3)]
        found = sample(stepper, np.array([4, 9, 6]), streams, SearchSettings(top_p=0.9), count=2)
        return [[one.tokens for one in own] for own in found]

    copied = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: copied.append(tensor.numel()) or tensor)
    assert drawn(True, others_on_device) == drawn(False, False)
    assert 0 < max(copied) <= 6
