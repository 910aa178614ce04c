"""Training speed on Multi30k by the number of threads, and where a step's time goes.

For example: python benchmarks/cores.py narrow medium --threads 1 2 4 8 --workers processes none --busy 1
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from objectives import prepared
from running import multi30k, parse_with

from seqsmith.data.io import read_lines
from seqsmith.training.distributed import ProcessGroup
from seqsmith.training.objective import Objective
from seqsmith.training.settings import TrainingSettings
from seqsmith.training.trainer import choose_step
from seqsmith.training.workers import Processes, shared

# The architecture, width and tokens in a batch: about what budgets from seconds to half an hour buy.
MODELS = {
    "narrow": ("transformer", 64, 800),
    "small": ("transformer", 64, 1500),
    "medium": ("transformer", 128, 2500),
    "wide": ("transformer", 256, 5000),
    "lstm": ("lstm", 128, 2500),
    "convs2s": ("convs2s", 128, 2500),
}
_PAIRS, _ESTIMATED_STEPS = 6000, 3
_JOBS = {"_compute_part": "parts", "_add_up": "sum", "_update_share": "update"}


def build(folder: Path, name: str) -> tuple[Objective, TrainingSettings]:
    arch, width, tokens = MODELS[name]
    train, valid = (
        list(zip(*map(read_lines, multi30k(folder, part)), strict=True)) for part in ("train", "val")
    )
    settings = {"model.width": width, "model.dropout": 0.1, "training.batch_tokens": tokens}
    settings |= {"source.vocabulary": 4000, "target.vocabulary": 4000}
    settings |= {f"text.{handling}": False for handling in ("split", "protect", "recase")}  # to start sooner
    return prepared("seq2seq", train[:_PAIRS], valid[:100], arch=arch, steps=2000, settings=settings)


@contextmanager
def busy_programs(count: int, cores: int) -> Iterator[None]:
    """If there are any, they and this program keep to that many cores."""
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usable)[: cores if count else None])
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)
        for program in programs:
            program.kill()
            program.wait()


def measure(objective: Objective, settings: TrainingSettings, seconds: float) -> tuple[float, str]:
    """Tokens a second, and the milliseconds of each job of a step."""
    step, spent = choose_step(objective, settings, ProcessGroup()), Counter[str]()
    batches = objective.batches(np.random.default_rng(0))
    objective.network.train()
    with step.running():
        if workers := getattr(step, "_workers", None):
            run = workers.run

            def timed(job: Any, pieces: int) -> None:
                began = time.perf_counter()
                run(job, pieces)
                spent[_JOBS[job.__name__]] += time.perf_counter() - began

            workers.run = timed
        steps, tokens, began = -2, 0, time.perf_counter()  # two steps warm up
        while steps < 2 or time.perf_counter() - began < seconds:
            if not steps:
                spent.clear()
                tokens, began = 0, time.perf_counter()
            loss, count = step.compute([batches[steps % len(batches)]], steps + 2)
            step.update(steps + 3, 1e-4, loss, count)
            steps, tokens = steps + 1, tokens + count
        elapsed = time.perf_counter() - began
    spent["serial" if spent else "step"] = elapsed - spent.total()
    shown = in_milliseconds(spent, steps)
    if division := getattr(step, "_division", None):
        shown += (
            f"; {division.parts} parts on {division.workers} {'processes' if division.forks else 'threads'}"
        )
    return tokens / elapsed, shown


def side_by_side(objective: Objective, settings: TrainingSettings, seconds: float, count: int) -> float:
    """The summed speed of trainings that never meet, each on one thread: the most that the cores can give."""
    context, speeds = multiprocessing.get_context("fork"), shared(count).numpy()

    def run(index: int) -> None:
        speeds[index] = measure(objective, settings, seconds)[0]

    processes = [context.Process(target=run, args=(index,)) for index in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return float(speeds.sum())


def meeting_seconds() -> float:
    """The usual time to wake another process and to hear back from it."""
    reading, writing = os.pipe()

    def job(piece: int) -> None:
        os.write(writing, b".") if piece else os.read(reading, 1)

    with closing(Processes(2, [job])) as workers:
        return statistics.median(timeit.repeat(lambda: workers.run(job, 2), number=1, repeat=200))


def estimate(objective: Objective, settings: TrainingSettings) -> tuple[float, str]:
    """The speed on cores that this machine may lack, from each piece's CPU time on one.

    It leaves out that busy cores run at a lower clock, and share their caches and memory.
    """
    step: Any = choose_step(objective, settings, ProcessGroup())
    batches, spent = objective.batches(np.random.default_rng(0))[:_ESTIMATED_STEPS], Counter[str]()
    with step.running():
        meeting = meeting_seconds()

        def in_turn(job: Any, pieces: int) -> None:
            ends = np.zeros(step._division.workers)
            for piece in range(pieces):
                started = time.thread_time()
                job(piece)
                taken = time.thread_time() - started
                ends[ends.argmin()] += taken
                spent["serial"] -= taken
            spent.update({_JOBS[job.__name__]: ends.max(), "meetings": meeting})

        if hasattr(step, "_workers"):
            step._workers.run = in_turn
        for _ in range(2):  # the first warms up
            spent.clear()
            tokens, began = 0, time.thread_time()
            for number, batch in enumerate(batches, 1):
                loss, count = step.compute([batch], number)
                step.update(number, 1e-4, loss, count)
                tokens += count
            spent["serial"] += time.thread_time() - began
    return tokens / spent.total(), in_milliseconds(spent, len(batches))


def in_milliseconds(spent: Counter[str], steps: int) -> str:
    return "ms: " + ", ".join(f"{name} {1000 * value / steps:.1f}" for name, value in spent.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--workers", nargs="+", default=["processes"], help="as SEQSMITH_WORKERS, apart or estimate"
    )
    parser.add_argument("--busy", type=int, default=0, help="also let this many programs take half the cores")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each measurement")
    arguments = parse_with(parser, MODELS)
    for name in arguments.names:
        objective, settings = build(arguments.data, name)
        cases = [(1, "estimate" if "estimate" in arguments.workers else "none", 0)] + [
            (threads, kind, busy)
            for busy in sorted({0, arguments.busy})
            for kind in arguments.workers
            for threads in arguments.threads
            if threads > 1 and (not busy or threads == 2 * busy)
        ]
        alone = 0.0
        for threads, kind, busy in cases:
            torch.set_num_threads(threads)
            os.environ["SEQSMITH_WORKERS"] = {"apart": "none", "estimate": "processes"}.get(kind, kind)
            with busy_programs(busy, threads):
                if kind == "apart":
                    speed, shown = (
                        side_by_side(objective, settings, arguments.seconds, threads),
                        "no meetings",
                    )
                elif kind == "estimate":
                    speed, shown = estimate(objective, settings)
                else:
                    speed, shown = measure(objective, settings, arguments.seconds)
            alone = alone or speed
            case = f"{name}, {threads} threads, {kind}" + f", {busy} busy" * bool(busy)
            print(f"{case}: {speed:,.0f} tokens/s, {speed / alone:.2f} times ({shown})", flush=True)
