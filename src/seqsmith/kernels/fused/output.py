"""The output layer, its cross-entropy and both gradients, a few rows at a time."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.cpu.arguments import FLOAT_BYTES, padded
from seqsmith.kernels.fused.program import (
    NOTHING,
    TOKENS,
    Numbers,
    Program,
    Section,
    Step,
    Value,
    Word,
    as_word,
    launch,
)

_ROWS_AT_ONCE = 192  # one block of a product
_TOLD = (TOKENS, "targets", "offsets", "hidden", "weight", "losses", "hidden gradient", "weight gradient")


def _checked(targets: Tensor, rows: int, classes: int) -> np.ndarray:
    wanted = np.ascontiguousarray(targets.numpy(), np.int64)
    if wanted.shape != (rows,) or wanted.min() < 0 or wanted.max() >= classes:
        raise IndexError("each row needs one target, within the number of classes")
    return wanted


def softmax_errors_(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """Return the summed loss of contiguous `[rows, classes >= LANES]` logits, which become its gradient."""
    rows, classes = logits.shape
    wanted, losses = _checked(targets, rows, classes), logits.new_empty(rows)
    matrix = (logits.data_ptr(), FLOAT_BYTES * classes, classes)
    launch("rows.softmax_errors", rows, *matrix, wanted.ctypes.data, as_word(smoothing), losses.data_ptr())
    return losses.sum()


@functools.lru_cache(64)
def _program(classes: int, width: int, smoothing: float) -> tuple[Program, Numbers, np.ndarray]:
    program = Program("output", numbers := Numbers())
    hidden, hidden_grad = (Value(name, TOKENS, width, width) for name in ("hidden", "hidden gradient"))
    weight, weight_grad = (Value(name, classes, width, width) for name in ("weight", "weight gradient"))
    turned, logits = program.new(width, padded(classes)), program.new(_ROWS_AT_ONCE, padded(classes))
    program.call("products.transpose", classes, turned, weight)
    program.call("rows.add", classes, weight_grad, NOTHING, NOTHING, 0, 0.0)
    program.section, rows = Section.LOOP, hidden.count
    program.call(
        "products.multiply", rows, logits, hidden, turned, ("offsets", 0, logits.width), width, False
    )
    targets, losses = Word("targets", 0, Step.START, 8), Word("losses", 0, Step.START, FLOAT_BYTES)
    program.call("rows.softmax_errors", rows, logits.part(0, classes), targets, smoothing, losses)
    program.call("products.multiply", rows, hidden_grad, logits, weight, NOTHING, classes, False)
    program.call("products.multiply", classes, weight_grad, logits, hidden, weight_grad, rows, True)
    program.finish(kept=set())
    return program, numbers, numbers.places(_TOLD)


def loss_and_gradients(
    hidden: Tensor, weight: Tensor, targets: Tensor, smoothing: float, offsets: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `projected_cross_entropy` and its gradients, for at least LANES classes."""
    (rows, width), classes = hidden.shape, len(weight)
    if weight.shape != (classes, width):
        raise ValueError("the output layer is not as wide as its inputs")
    wanted, hidden, weight = _checked(targets, rows, classes), hidden.contiguous(), weight.contiguous()
    if offsets is not None:
        offsets = functional.pad(offsets.expand(classes), (0, padded(classes) - classes)).contiguous()
    losses, hidden_grad, weight_grad = (
        hidden.new_empty(rows),
        torch.empty_like(hidden),
        torch.empty_like(weight),
    )
    tensors = (offsets, hidden, weight, losses, hidden_grad, weight_grad)
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
    program, named, places = _program(classes, width, float(smoothing))
    numbers = named.filled(places, [rows, wanted.ctypes.data, *addresses])
    _arena = program.find_room(numbers)
    program.run(numbers, [min(_ROWS_AT_ONCE, rows - start) for start in range(0, rows, _ROWS_AT_ONCE)])
    return losses.sum(), hidden_grad, weight_grad
