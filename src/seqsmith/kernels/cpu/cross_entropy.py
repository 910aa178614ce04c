"""Cross-entropy and its gradient from a row of logits, while that row is in the nearest cache."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from seqsmith.kernels.cpu.lanes import (
    FLOAT_BYTES,
    called,
    exp,
    fill,
    first,
    larger,
    largest,
    load,
    read,
    store,
    total,
    write,
)
from seqsmith.kernels.dispatch import LANES, parallel


@called
def _row(logits: int, classes: int, target: int, smoothing: float) -> float:
    """The row's last LANES are read once more as `tail`, in which the first `overlap` are repeats."""
    whole = (classes - 1) // LANES * LANES
    tail, overlap = load(logits, classes - LANES), whole + LANES - classes
    top, sums = tail, first(overlap, fill(0.0), tail)
    for at in range(0, whole, LANES):
        top, sums = larger(top, load(logits, at)), sums + load(logits, at)
    top = largest(top)
    expected = (1 - smoothing) * read(logits, target) + smoothing * total(sums) / classes
    tail = exp(tail - top)
    sums = first(overlap, fill(0.0), tail)
    for at in range(0, whole, LANES):
        powers = exp(load(logits, at) - top)
        store(logits, at, powers)
        sums = sums + powers
    inverse, smoothed = fill(1 / total(sums)), fill(-smoothing / classes)
    for at in range(0, whole, LANES):
        store(logits, at, load(logits, at) * inverse + smoothed)
    store(logits, classes - LANES, tail * inverse + smoothed)
    write(logits, target, read(logits, target) - (1 - smoothing))
    return total(top) / LANES + np.log(total(sums)) - expected


@parallel
def _rows(count: int, logits: int, classes: int, targets: Any, smoothing: float, losses: int) -> None:
    for worker in prange(count):
        share = np.int64(worker)
        for row in range(len(targets) * share // count, len(targets) * (share + 1) // count):
            write(losses, row, _row(logits + FLOAT_BYTES * row * classes, classes, targets[row], smoothing))


def softmax_errors_(logits: Tensor, targets: Tensor, smoothing: float) -> Tensor:
    """The summed loss of contiguous `[rows, classes >= LANES]` logits, which become its gradient."""
    wanted = targets.contiguous().numpy()
    if len(wanted) != len(logits) or wanted.min() < 0 or wanted.max() >= logits.shape[1]:
        raise IndexError("each row needs one target, within the number of classes")
    losses = torch.empty(len(logits), dtype=logits.dtype)
    _rows(logits.data_ptr(), logits.shape[1], wanted, float(smoothing), losses.data_ptr())
    return losses.sum()
