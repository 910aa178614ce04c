"""Updates, schedules and averaging."""

import copy

import pytest
import torch
from torch import nn

from seqsmith.core.errors import InputError
from seqsmith.training.optimizer import Optimizer, WeightAverage, orthogonalize, rate_factor
from seqsmith.training.settings import TrainingSettings


@pytest.mark.parametrize("shape", [(32, 32), (32, 96), (96, 32), (32, 40)])
@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_orthogonalizing_keeps_singular_vectors_and_evens_the_values(shape, scale):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(2, *shape), full_matrices=False)
    result = left.mT @ orthogonalize(left * (scale * torch.logspace(0, -1.7, 32)) @ right) @ right.mT
    values = result.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.7
    assert values.max() < 1.3
    torch.testing.assert_close(result, torch.diag_embed(values), atol=2e-3, rtol=0)


def test_orthogonalizing_zeros_gives_zeros():
    assert orthogonalize(torch.zeros(1, 3, 8)).eq(0).all()


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(5, 8), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))


def loss_of(network):
    return network(torch.arange(5)).sin().sum()


def test_adamw_with_clipping_equals_pytorch():
    ours, theirs = small_network(), small_network()
    optimizer = Optimizer(
        ours, TrainingSettings(optimizer="adamw", clip=0.5, weight_decay=0.2, embedding_rate=1)
    )
    groups = [
        {"params": [weight for weight in theirs.parameters() if weight.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.2), (1, 0.0))
    ]
    reference = torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.98), eps=1e-9)
    for _ in range(5):
        loss_of(ours).backward()
        reference.zero_grad()
        (loss_of(theirs) / 5).backward()
        norm = nn.utils.clip_grad_norm_(theirs.parameters(), 0.5).item()
        assert optimizer.step(0.01, count=5) == pytest.approx(norm, 1e-4)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_muon_follows_pytorchs_direction_and_size():
    torch.manual_seed(0)
    ours = nn.Linear(64, 16, bias=False)
    theirs, start = copy.deepcopy(ours), ours.weight.detach().clone()
    optimizer = Optimizer(ours, TrainingSettings(clip=0, weight_decay=0.1, momentum=0.9))
    reference = torch.optim.Muon(theirs.parameters(), 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw")
    for grad in torch.randn(4, 16, 64):
        ours.weight.grad, theirs.weight.grad = grad.clone(), grad.clone()
        optimizer.step(0.01, count=1)
        reference.step()
    moved, expected = ((layer.weight.detach() - start).flatten() for layer in (ours, theirs))
    assert torch.cosine_similarity(moved, expected, 0) > 0.97
    assert moved.norm() / expected.norm() == pytest.approx(1, abs=0.25)


def test_a_non_finite_gradient_changes_nothing():
    network = small_network()
    optimizer = Optimizer(network, TrainingSettings())
    (loss_of(network) * torch.inf).backward()
    optimizer.step(0.01, count=1)
    torch.testing.assert_close(network.state_dict(), small_network().state_dict(), atol=0, rtol=0)
    assert not any(tensor.any() for tensor in optimizer.state.values())
    assert all(weight.grad is None for weight in network.parameters())


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("linear", [0.5, 1, 1, 0.25, 0]),
        ("cosine", [0.5, 1, 1, 0.14645, 0]),
        ("inverse-sqrt", [0.5, 1, 0.5, 0.33333, 0.31623]),
        ("constant", [0.5, 1, 1, 1, 1]),
    ],
)
def test_schedules_fit_the_budget(schedule, factors):
    settings = TrainingSettings(schedule=schedule, warmup=0.1, decay=0.4)
    measured = [rate_factor(settings, 7, progress) for progress in (0.05, 0.1, 0.4, 0.9, 1.0)]
    assert measured == pytest.approx(factors, abs=1e-4)


def test_the_average_trails_by_its_share_and_leaves_the_weights_alone():
    network = nn.Linear(1, 1, bias=False)
    average = WeightAverage(network, 0.1)
    for step in range(1, 1001):
        network.weight.data.fill_(step)
        average.update(step)
    with average.applied():
        assert network.weight.item() == pytest.approx(1000 / 1.1, abs=1)
    assert network.weight.item() == 1000


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10m", 600), ("1h30m", 5400), ("90", 90), (2.5, 2.5), ("1.5 hours", 5400), ("2min", 120)],
)
def test_durations(text, seconds):
    assert TrainingSettings.parse({"time": text}).time == seconds


@pytest.mark.parametrize("text", ["soon", "10x", "", "0s", "-5", "5ms", float("inf")])
def test_bad_durations(text):
    with pytest.raises(InputError, match="setting 'time'"):
        TrainingSettings.parse({"time": text})
