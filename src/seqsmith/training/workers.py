"""Workers that take numbered pieces of a job as they become free, and sleep while there are none."""

import ctypes
import gc
import mmap
import os
import select
import signal
import struct
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import Protocol

import torch
from torch import Tensor

from seqsmith.core.errors import TrainingError
from seqsmith.core.threads import guard_forks
from seqsmith.kernels.device import thread_pool
from seqsmith.training.placement import Placement

Job = Callable[[int], None]

_TICKET = struct.Struct("HH")  # a job and one of its pieces
_REPORT_BYTES = 256  # a pipe keeps writes of this size whole
_PR_SET_PDEATHSIG = 1  # from Linux's prctl.h
_PATIENCE_MILLISECONDS = 500  # between looks at whether the processes still live


class WorkerError(RuntimeError):
    """A piece of a job raised an error, whose text this has. The other pieces are done."""


class Workers(Protocol):
    def run(self, job: Job, pieces: int) -> None:
        """Call `job` with each number below `pieces`, and wait. Its results go to `shared` memory."""

    def close(self) -> None: ...


def shared(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Zeros that processes forked later can write to. Only the pages that are used take memory."""
    count = torch.Size(shape).numel()
    memory = mmap.mmap(-1, max(1, count) * dtype.itemsize)
    return torch.frombuffer(memory, dtype=dtype)[:count].view(shape)


def move_to_shared(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        tensor.data = shared(*tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())


def can_fork() -> bool:
    """macOS's libraries and the threads that autograd starts for an accelerator do not survive a fork."""
    return sys.platform == "linux" and not torch.accelerator.is_available()


def _attempt(job: Job, piece: int) -> str:
    """Do a piece, and return the text of its error, if any."""
    try:
        job(piece)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


def _raise_any(errors: Iterable[str]) -> None:
    if error := max(errors, default=""):
        raise WorkerError(error)


class Threads:
    """They take turns at Python's lock. Each shares its operators among `threads_each` threads."""

    def __init__(self, count: int, threads_each: int) -> None:
        self._pool = thread_pool(count, threads_each)

    def run(self, job: Job, pieces: int) -> None:
        done, _ = wait([self._pool.submit(_attempt, job, piece) for piece in range(pieces)])
        _raise_any(future.result() for future in done)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Processes:
    """This process and forks of it, which start at once, know all that it knows, and die with it.

    The queue is a pipe of tickets, so a worker that the system has set aside holds no lock.
    """

    def __init__(self, count: int, jobs: Sequence[Job]) -> None:
        self._jobs, self._children = list(jobs), list[int]()
        (self._tickets, self._issue), (self._reports, self._report) = os.pipe(), os.pipe()
        os.set_blocking(self._tickets, False)
        self._placement = Placement(shared(count, dtype=torch.int64).numpy())
        guard_forks()
        parent = os.getpid()
        with warnings.catch_warnings(), suppress(OSError):  # if the system allows fewer, those do the work
            warnings.simplefilter("ignore", DeprecationWarning)  # of other threads, whose locks no job takes
            for worker in range(1, count):
                if not (child := os.fork()):
                    try:
                        self._placement.worker = worker
                        self._serve(parent)
                    finally:
                        os._exit(1)
                self._children.append(child)

    def run(self, job: Job, pieces: int) -> None:
        number = self._jobs.index(job)
        os.write(self._issue, b"".join(_TICKET.pack(number, piece) for piece in range(1, pieces)))
        errors = [self._do(job, 0)]
        while (error := self._do_next()) is not None:
            errors.append(error)
        while len(errors) < pieces:
            if self._wait_for(self._reports):
                errors.append(os.read(self._reports, _REPORT_BYTES).rstrip().decode(errors="ignore"))
            else:
                self._require_children()
        _raise_any(errors)

    def close(self) -> None:
        for child in self._children:
            with suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        for child in self._children:
            with suppress(ChildProcessError):  # the calling program may collect its children itself
                os.waitpid(child, 0)
        for end in (self._tickets, self._issue, self._reports, self._report):
            os.close(end)

    def _wait_for(self, pipe: int) -> bool:
        """Sleep for a while or until the pipe has something."""
        waiting = select.poll()
        waiting.register(pipe, select.POLLIN)
        if waiting.poll(0):
            return True
        with self._placement.sleeping():
            return bool(waiting.poll(_PATIENCE_MILLISECONDS))

    def _do(self, job: Job, piece: int) -> str:
        with self._placement.working():
            return _attempt(job, piece)

    def _do_next(self) -> str | None:
        """Do a piece and return its error's text, or return None if all are taken."""
        try:
            number, piece = _TICKET.unpack(os.read(self._tickets, _TICKET.size))
        except BlockingIOError:
            return None
        return self._do(self._jobs[number], piece)

    def _serve(self, parent: int) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):  # the parent finishes the step and saves
            signal.signal(number, signal.SIG_IGN)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        gc.freeze()  # a collection would write to, and so copy, every page of the parent's objects
        while os.getppid() == parent:
            if (error := self._do_next()) is None:
                self._wait_for(self._tickets)
            else:
                os.write(self._report, error.encode(errors="replace")[:_REPORT_BYTES].ljust(_REPORT_BYTES))

    def _require_children(self) -> None:
        for child in self._children:
            with suppress(ChildProcessError):
                if not os.waitpid(child, os.WNOHANG)[0]:
                    continue
            self._children.remove(child)
            raise TrainingError(
                "one of training's processes was killed, perhaps for lack of memory. "
                "Run the same command again to resume from the last save, if need be with fewer --threads."
            )
