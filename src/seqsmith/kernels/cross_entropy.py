"""The output layer's log-probabilities, and its loss in chunks, so that the full logits never exist."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.dispatch import (
    LANES,
    use_compiled,
    use_compiled_step,
    use_fused,
    worth_compiling_for_decoding,
)
from seqsmith.kernels.fused.output import loss_and_gradients, softmax_errors_

# Logits held at once: few enough to stay in a CPU's cache, enough to fill a GPU.
_CHUNK_ELEMENTS = {"cpu": 2**20}
_ACCELERATOR_CHUNK_ELEMENTS = 2**27
_FEWEST_ROWS_PER_CHANNEL = 4  # each chunk rereads the whole weight, so wide layers take more rows


def _loss_and_errors(logits: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """Return the summed loss and its gradient by the logits, which may overwrite them."""
    if logits.shape[1] >= LANES and use_compiled_step(logits):
        return softmax_errors_(logits, targets, smoothing), logits
    log_probs, wanted = torch.log_softmax(logits, -1), targets[:, None]
    spread = smoothing / logits.shape[1]
    loss = (smoothing - 1) * log_probs.gather(1, wanted).sum() - spread * log_probs.sum()
    errors = log_probs.exp_().sub_(spread)
    return loss, errors.scatter_add_(1, wanted, errors.new_full(wanted.shape, smoothing - 1))


class _ProjectedCrossEntropy(torch.autograd.Function):
    """Forms the gradients while each chunk of logits is at hand; the backward pass only scales them."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float, offsets: Tensor | None
    ) -> Tensor:
        tensors = (hidden, weight) if offsets is None else (hidden, weight, offsets)
        if use_fused(hidden.shape[1], *tensors) and len(weight) >= LANES and len(hidden):
            loss, *grads = loss_and_gradients(hidden, weight, targets, smoothing, offsets)
            ctx.save_for_backward(*grads)
            return loss
        elements = _CHUNK_ELEMENTS.get(hidden.device.type, _ACCELERATOR_CHUNK_ELEMENTS)
        chunks = max(
            1, len(hidden) // max(_FEWEST_ROWS_PER_CHANNEL * weight.shape[1], elements // len(weight))
        )
        inputs, matrix = hidden, weight
        if offsets is not None and hidden.is_cpu:  # as a bias, they would cost a pass over the logits
            inputs = functional.pad(hidden, (0, 1), value=1.0)
            matrix, offsets = torch.cat([weight, offsets[:, None]], 1), None
        losses, hidden_grads, weight_grad = [], [], None
        for rows, padded, wanted in zip(
            *(part.chunk(chunks) for part in (hidden, inputs, targets)), strict=True
        ):
            # Under autocast, only the products have less precision than the weight.
            loss, errors = _loss_and_errors(
                functional.linear(padded, matrix, offsets).to(weight.dtype), wanted, smoothing
            )
            losses.append(loss)
            hidden_grads.append(errors @ weight)
            if weight_grad is None:
                weight_grad = (errors.T @ rows).to(weight.dtype)
            elif torch.is_autocast_enabled(hidden.device.type):
                weight_grad += errors.T @ rows
            else:
                weight_grad.addmm_(errors.T, rows)
        ctx.save_for_backward(torch.cat(hidden_grads).to(hidden.dtype), weight_grad)
        return torch.stack(losses).sum()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        hidden_grad, weight_grad = ctx.saved_tensors
        return hidden_grad * grad, weight_grad * grad, None, None, None


def projected_cross_entropy(
    hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float = 0.0, offsets: Tensor | None = None
) -> Tensor:
    """Return the summed cross-entropy of `hidden @ weight.T + offsets`. The offsets get no gradient."""
    return _ProjectedCrossEntropy.apply(hidden, weight, targets, smoothing, offsets)


def projected_log_softmax(hidden: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
    """Return `log_softmax(hidden @ weight.T + offsets)`, in the weight's precision."""
    logits = functional.linear(hidden, weight)
    suits = use_compiled(logits, offsets) and offsets.shape == weight.shape[:1] and len(weight) >= LANES
    if suits and worth_compiling_for_decoding(logits.numel() // len(weight)):
        from seqsmith.kernels.cpu.decoding import log_softmax_

        return log_softmax_(logits.contiguous(), offsets.contiguous())
    return torch.log_softmax(logits + offsets, -1)


class _ChosenAndMean(torch.autograd.Function):
    """Each row's chosen and mean log-probability, with a third of autograd's memory for the gradient."""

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
    """Return `[2, rows]`: the `chosen` entry and the mean of each row's `projected_log_softmax`."""
    return _ChosenAndMean.apply(functional.linear(hidden, weight, offsets).to(weight.dtype), chosen)
