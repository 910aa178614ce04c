"""Trainings in real processes, forked from a warm one so that each starts at once."""

import gc
import itertools
import multiprocessing
import os
import resource
import signal
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import wait

import pytest
import torch

import seqsmith
from seqsmith.training import budget
from seqsmith.training import step as steps
from seqsmith.training.distributed_step import DistributedStep
from seqsmith.training.optimizer import Optimizer
from seqsmith.training.trainer import Trainer

_FORKS = multiprocessing.get_context("forkserver")
_TASKS = ("seq2seq", "lm", "tagging", "classify", "qa", "captioning", "captioning.dense")
_FORKS.set_forkserver_preload(
    ["pytest", "torch._dynamo", "seqsmith.api.training", "seqsmith.tasks.seq2seq.auto.method"]
    + [f"seqsmith.tasks.{task}.{module}" for task in _TASKS for module in ("task", "neural")]
)


@dataclass
class Outcome:
    error: str | None = None  # its type and message
    seconds: float = 0.0
    gradients: list = field(default_factory=list)  # of each step, divided by its count
    rates: list = field(default_factory=list)
    last_state: dict = field(default_factory=dict)  # the network's, before the leader hands out the best
    weights: dict = field(default_factory=dict)  # of the model that `train` returned


def _arrays(network):
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def observed(options, patch):
    """`train`, which here also takes `fault`, `kill_after`, `largest_file`, `clock_rate` and `same_noise`."""
    options, outcome, batches = {"device": "cpu", **options}, Outcome(), itertools.count(1)
    (fault, at), same_noise = options.pop("fault", (None, 0)), options.pop("same_noise", False)
    precision, step, advance = steps.mixed_precision, Optimizer.step, Trainer._advance

    def before_each_batch(*arguments):
        if same_noise:
            torch.manual_seed(0)
        if next(batches) == at and fault == "error":
            raise ValueError("a bug")
        if isinstance(fault, signal.Signals) and len(outcome.rates) + 1 == at:
            os.kill(os.getpid(), fault)
        return precision(*arguments)

    def recording_step(optimizer, rate, count, *rest):
        grads = [torch.zeros_like(w) if w.grad is None else w.grad for w in optimizer._weights.values()]
        outcome.gradients.append(torch.cat([grad.flatten() for grad in grads]).cpu().numpy() / count)
        outcome.rates.append(rate)
        return step(optimizer, rate, count, *rest)

    def recording_advance(trainer, *arguments):
        outcome.last_state = _arrays(trainer._network)
        advance(trainer, *arguments)

    patch.setattr(steps, "mixed_precision", before_each_batch)
    patch.setattr(Optimizer, "step", recording_step)
    patch.setattr(Trainer, "_advance", recording_advance)
    if fault == "nan":
        plain_loss = steps.Step._loss

        def spoiled(*arguments):
            loss, count = plain_loss(*arguments)
            return loss + (torch.nan if len(outcome.rates) + 1 in at else 0), count

        patch.setattr(steps.Step, "_loss", spoiled)
    if fault in ("memory", "late error"):  # in the middle of a backward pass, once
        plain_backward = DistributedStep._backward

        def fail(grad):
            raise torch.OutOfMemoryError if fault == "memory" else ValueError("a bug")

        def failing(own, loss, last):
            with own._weights[0].register_hook(fail if next(passes) == at else torch.clone):
                plain_backward(own, loss, last)

        passes = itertools.count(1)
        patch.setattr(DistributedStep, "_backward", failing)
    if rate := options.pop("clock_rate", None):
        patch.setattr(budget.Budget, "elapsed", lambda budget: rate * len(outcome.rates))
    if (delay := options.pop("kill_after", None)) is not None:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
    if size := options.pop("largest_file", None):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    began = time.monotonic()
    try:
        outcome.weights = _arrays(seqsmith.train(**options).network)
    except (Exception, KeyboardInterrupt) as error:
        outcome.error = f"{type(error).__name__}: {error}"
    outcome.seconds = time.monotonic() - began
    return outcome


def _work(environment, jobs, pipe):
    gc.freeze()  # a collection would visit, and so copy, all that was imported
    os.environ.update(environment, SEQSMITH_KERNELS="torch")  # loading the compiled ones takes longer
    torch.set_num_threads(1)
    outcomes = []
    for options in jobs:
        with pytest.MonkeyPatch.context() as patch:
            outcomes.append(observed(options, patch))
    pipe.send(outcomes)
    os._exit(0)


def side_by_side(*jobs, environments=None):
    """A process for each list of trainings. The result is their outcomes, or None for a killed process."""
    pipes, processes, outcomes = [], [], {}
    for own, environment in zip(jobs, environments or [{}] * len(jobs), strict=True):
        receiving, sending = _FORKS.Pipe(duplex=False)
        processes.append(_FORKS.Process(target=_work, args=({**os.environ, **environment}, own, sending)))
        processes[-1].start()
        sending.close()
        pipes.append(receiving)
    try:
        while waiting := [pipe for pipe in pipes if pipe not in outcomes]:
            ready = wait(waiting, timeout=240)
            assert ready, "a process hangs"
            for pipe in ready:
                try:
                    outcomes[pipe] = pipe.recv()
                except EOFError:
                    outcomes[pipe] = None
    finally:
        for process in processes:
            process.kill()
            process.join()
    return [outcomes[pipe] for pipe in pipes]


def alone(options):
    (outcomes,) = side_by_side([options])
    return outcomes and outcomes[0]


class Launcher:
    """Does what torchrun does, and like it keeps one store through restarts."""

    def __init__(self):
        self._store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

    def run(self, *jobs):
        shared = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(self._store.port),
            "WORLD_SIZE": str(len(jobs)),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "GLOO_SOCKET_IFNAME": "lo" if os.uname().sysname == "Linux" else "lo0",
        }
        ranks = [shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) for rank in range(len(jobs))]
        return side_by_side(*jobs, environments=ranks)

    def train(self, options, *changes):
        """One training, with a rank for each of `changes`. Only rank 0 can see the folder `out`."""
        elsewhere = [{} if rank == 0 else {"out": os.devnull} for rank in range(len(changes))]
        jobs = [[options | away | change] for away, change in zip(elsewhere, changes, strict=True)]
        return [outcomes and outcomes[0] for outcomes in self.run(*jobs)]
