"""The output layer's log-probabilities."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.core.kernels.dispatch import LANES, use_compiled, worth_compiling_for_decoding


def projected_log_softmax(hidden: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
    """`log_softmax(hidden @ weight.T + offsets)`, in the weight's precision."""
    logits = functional.linear(hidden, weight)
    suits = use_compiled(logits, offsets) and offsets.shape == weight.shape[:1] and len(weight) >= LANES
    if suits and worth_compiling_for_decoding(logits.numel() // len(weight)):
        from seqsmith.core.kernels.cpu.decoding import log_softmax_

        return log_softmax_(logits.contiguous(), offsets.contiguous())
    return torch.log_softmax(logits + offsets, -1)


class _ChosenAndMean(torch.autograd.Function):
    """Its backward pass makes one tensor of the logits' size, where autograd would make three."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, chosen: Tensor) -> Tensor:
        log_probs = torch.log_softmax(logits, 1)
        ctx.save_for_backward(log_probs, chosen)
        return torch.stack([log_probs.gather(1, chosen[:, None])[:, 0], log_probs.mean(1)])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (log_probs, chosen), (of_chosen, of_mean) = ctx.saved_tensors, grad[:, :, None]
        grads = log_probs.exp().mul_(-of_chosen - of_mean).add_(of_mean / log_probs.shape[1])
        return grads.scatter_add_(1, chosen[:, None], of_chosen), None


def chosen_and_mean_log_probs(hidden: Tensor, weight: Tensor, offsets: Tensor, chosen: Tensor) -> Tensor:
    """`[2, rows]`: of each row's `projected_log_softmax`, the `chosen` entry and the mean."""
    return _ChosenAndMean.apply(functional.linear(hidden, weight, offsets).to(weight.dtype), chosen)
