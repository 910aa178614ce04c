"""The output layer's log-probabilities."""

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
