"""The output projection and its loss in one pass, so that the full logits never exist."""

from typing import Any

import torch
from torch import Tensor

# Logits held at once: few enough to stay in a CPU's cache, enough to fill a GPU.
_CHUNK_ELEMENTS = {"cpu": 2**20}
_ACCELERATOR_CHUNK_ELEMENTS = 2**27
_FEWEST_CHUNK_ROWS = 256


class _ProjectedCrossEntropy(torch.autograd.Function):
    """Forms the gradients while each chunk of logits is at hand; the backward pass only scales them."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        classes = len(weight)
        elements = _CHUNK_ELEMENTS.get(hidden.device.type, _ACCELERATOR_CHUNK_ELEMENTS)
        chunks = max(1, len(hidden) // max(_FEWEST_CHUNK_ROWS, elements // classes))
        exact = weight.dtype  # under autocast, only the products have less precision
        loss = weight.new_zeros(())
        hidden_grads, weight_grad = [], torch.zeros_like(weight)
        for rows, wanted in zip(hidden.chunk(chunks), targets[:, None].chunk(chunks), strict=True):
            log_probs = torch.log_softmax(rows @ weight.T, -1, dtype=exact)
            loss -= (1 - smoothing) * log_probs.gather(1, wanted).sum()
            if smoothing:
                loss -= smoothing / classes * log_probs.sum()
            errors = log_probs.exp_().scatter_add_(1, wanted, log_probs.new_full(wanted.shape, smoothing - 1))
            hidden_grads.append(errors @ weight)
            weight_grad += errors.T @ rows
        hidden_grad = torch.cat(hidden_grads).to(hidden.dtype)
        # Smoothing subtracts one constant from every error, which needs no pass over the logits.
        hidden_grad -= smoothing * weight.mean(0)
        weight_grad -= smoothing / classes * hidden.sum(0)
        ctx.save_for_backward(hidden_grad, weight_grad)
        return loss

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        hidden_grad, weight_grad = ctx.saved_tensors
        return hidden_grad * grad, weight_grad * grad, None, None


def projected_cross_entropy(
    hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float = 0.0
) -> Tensor:
    """The summed cross-entropy of `hidden @ weight.T` (`[tokens, classes]`) against `targets`."""
    return _ProjectedCrossEntropy.apply(hidden, weight, targets, smoothing)
