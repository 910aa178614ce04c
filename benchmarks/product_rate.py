"""How near a training step of the default model comes to this machine's rate of matrix products."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from running import THREADS, multi30k, parse_arguments

from seqsmith.core.allocator import keep_freed_memory
from seqsmith.tasks import TASKS
from seqsmith.tasks.predictor import Predictor
from seqsmith.training.objective import Objective
from seqsmith.training.optimizer import Optimizer

BUDGETS = {"2m": 120, "10m": 600}
TARGET, STEPS, SIDE = 70, 20, 1024
_FIRST_FACTOR = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::addmm_": 1, "aten::baddbmm": 1}


def rate(work: Callable[[], object]) -> float:
    """GFLOP/s in PyTorch's matrix products, at best of three. Attention's own kernels count as overhead."""
    work()
    with torch.profiler.profile(record_shapes=True) as profile:
        work()
    factors = [
        one.input_shapes[_FIRST_FACTOR[one.name] :] for one in profile.events() if one.name in _FIRST_FACTOR
    ]
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return sum(2 * math.prod(left) * right[-1] for left, right, *_ in factors) / min(seconds) / 1e9


def training_rate(model: Predictor, objective: Objective) -> float:
    optimizer = Optimizer(model.network, model.settings.training)
    batches = objective.batches(np.random.default_rng(0))[:STEPS]

    def steps() -> None:
        for batch in batches:
            loss, count = objective.loss(batch)
            loss.backward()
            optimizer.step(1e-3, count)

    return rate(steps)


if __name__ == "__main__":
    folder, names = parse_arguments(__doc__, BUDGETS)
    torch.set_num_threads(THREADS)
    keep_freed_memory()
    square = torch.randn(SIDE, SIDE)
    for name in names:
        request = {"training": {"time": BUDGETS[name]}}
        method = TASKS["seq2seq"].method(request)
        train, valid = method.split(multi30k(folder, "train"), multi30k(folder, "val"), request)
        model = method.create(request, train, torch.device("cpu"), None)
        ours = training_rate(model, method.objective(model, train, valid))
        best = rate(lambda: [square @ square for _ in range(STEPS)])
        share = f"{100 * ours / best:.0f}% (target {TARGET}%)"
        print(f"{name}, width {model.settings.model.width}: {ours:.0f} of {best:.0f} GFLOP/s, {share}")
