"""How near a training step of the default model comes to this machine's rate of matrix products."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from objectives import prepared
from running import THREADS, multi30k, parse_arguments

from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.step import Step
from seqsmith.training.trainer import choose_step

WIDTHS = {"64": ("2m", 55), "128": ("10m", 70)}  # the budget that decides all else, and the target
STEPS, SIDE = 10, 1024
_FIRST_FACTOR = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::addmm_": 1, "aten::baddbmm": 1}


def operations(work: Callable[[], object]) -> float:
    """Those of the matrix products when plain PyTorch does the work. Attention's count as overhead."""
    with patch.dict(os.environ, SEQSMITH_KERNELS="torch"), torch.profiler.profile(record_shapes=True) as run:
        work()
    factors = [
        one.input_shapes[_FIRST_FACTOR[one.name] :] for one in run.events() if one.name in _FIRST_FACTOR
    ]
    return sum(2 * math.prod(left) * right[-1] for left, right, *_ in factors)


def seconds(work: Callable[[], object]) -> float:
    """The best of four."""
    times = []
    for _ in range(4):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def train(step: Step, batches: list[np.ndarray]) -> None:
    for number, batch in enumerate(batches, 1):
        step.update(number, 1e-3, *step.compute([batch], number))


def compare(folder: Path, width: str) -> None:
    (budget, target), files = WIDTHS[width], [tuple(multi30k(folder, part)) for part in ("train", "val")]
    objective, settings = prepared(
        "seq2seq", *files, arch="transformer", time=budget, settings={"model.width": int(width)}
    )
    batches, square = list(objective.batches(np.random.default_rng(0))[:STEPS]), torch.randn(SIDE, SIDE)
    counted = operations(lambda: train(Step(objective, settings), batches))
    step = choose_step(objective, settings, ProcessGroup())
    with step.running():
        ours = counted / seconds(lambda: train(step, batches)) / 1e9
    best = 2 * SIDE**3 * STEPS / seconds(lambda: [square @ square for _ in range(STEPS)]) / 1e9
    share = f"{100 * ours / best:.0f}% (target {target}%)"
    print(f"width {width}, {settings.batch_tokens} tokens: {ours:.0f} of {best:.0f} GFLOP/s, {share}")


if __name__ == "__main__":
    data, names = parse_arguments(__doc__, WIDTHS)
    torch.set_num_threads(THREADS)
    for name in names:
        compare(data, name)
