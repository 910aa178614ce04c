"""How near a training step of the default model comes to this machine's rate of matrix products."""

import math
import os
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import torch
from objectives import prepared
from running import THREADS, multi30k, parse_arguments

from seqsmith.core.allocator import keep_freed_memory
from seqsmith.kernels.device import using_threads
from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.objective import Objective
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.step import Step
from seqsmith.training.trainer import choose_step

WIDTHS = {"64": (120, 55), "128": (600, 70)}  # the seconds that the rest is sized for, and the target share
STEPS, ROUNDS, SIDE = 6, 5, 1024
_FIRST_FACTOR = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::addmm_": 1, "aten::baddbmm": 1}


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rates(objective: Objective, settings: TrainingSettings) -> tuple[float, float]:
    """GFLOP/s of training steps and of a large product, each at its best of some rounds taken in turn.

    The work is what plain PyTorch does in matrix products. Attention and all else count as overhead.
    """
    batches, square = objective.batches(np.random.default_rng(0))[:STEPS], torch.randn(SIDE, SIDE)

    def train(step: Step) -> None:
        for number, batch in enumerate(batches, 1):
            step.update(number, 1e-3, *step.compute([batch], number))

    plainly = mock.patch.dict(os.environ, SEQSMITH_KERNELS="torch")
    with plainly, using_threads(1), torch.profiler.profile(record_shapes=True) as profile:
        train(Step(objective, settings))
    products = [one for one in profile.events() if one.name in _FIRST_FACTOR]
    factors = [one.input_shapes[_FIRST_FACTOR[one.name] :] for one in products]
    work = sum(2 * math.prod(left) * right[-1] for left, right, *_ in factors)
    step, ours, best = choose_step(objective, settings, ProcessGroup()), math.inf, math.inf
    with step.running():
        for _ in range(ROUNDS):
            ours = min(ours, seconds(lambda: train(step)))
            with step.paused():
                best = min(best, seconds(lambda: [square @ square for _ in range(STEPS)]))
    return work / ours / 1e9, STEPS * 2 * SIDE**3 / best / 1e9


if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, WIDTHS)
    torch.set_num_threads(THREADS)
    keep_freed_memory()
    for name in names:
        budget, target = WIDTHS[name]
        files = multi30k(folder, "train"), multi30k(folder, "val")
        given = {"arch": "transformer", "time": budget, "settings": {"model.width": int(name)}}
        ours, best = rates(*prepared("seq2seq", *files, **given))
        print(
            f"width {name}: {ours:.0f} of {best:.0f} GFLOP/s, {ours / best:.0%} (target {target}%)",
            flush=True,
        )
