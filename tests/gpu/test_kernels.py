"""The kernels for NVIDIA GPUs, beside plain PyTorch in float64 on the CPU."""

import pytest
import torch

from seqsmith.blocks.recurrence import CELLS, scan


@pytest.mark.filterwarnings("error")  # cuDNN warns of weights that it has to copy
@pytest.mark.parametrize("kind", ["rnn", "lstm", "gru"])
def test_a_layer_in_cudnn(kind):
    cell, results = CELLS[kind](12, 20), []
    inputs, state = torch.randn(14, 12), torch.randn(cell.parts, 5, 20)
    for place in (torch.float64, "cuda"):
        own = inputs.to(place).requires_grad_()
        outputs, final = scan(cell.to(own), own, [5, 5, 3, 1], tuple(state.to(own)))
        loss = outputs.square().sum() + final[-1].sum()
        results.append([outputs, *final, *torch.autograd.grad(loss, [own, *cell.parameters()])])
    assert "Cudnn" in outputs.grad_fn.name()
    for wanted, found in zip(*results, strict=True):
        assert (found.cpu() - wanted).norm() <= 0.01 * wanted.norm()
