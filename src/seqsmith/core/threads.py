"""Compiling inner loops with Numba, and sharing work among threads without PyTorch."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from seqsmith.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThisThread(threading.local):
    is_abandoned: Callable[[], bool] | None = None
    is_worker = False


_this_thread = _ThisThread()
_forked = threading.Event()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and keep the result on disk if there is a folder to write to.

    The compiled function releases Python's lock, so threads can run it side by side.
    """
    import numba  # slow to import, and the other functions here do without it

    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work` on each item, with the results in order. An interrupt drops the items that have not begun."""
    work = stoppable(work)
    if threads == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Abandoned(BaseException):
    """Nobody waits for the result any longer. Like an interrupt, it passes the handlers of errors."""


@contextmanager
def stopping_when(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """Inside the block, this thread's `stoppable` work raises `Abandoned` once the condition holds."""
    _this_thread.is_abandoned = is_abandoned
    try:
        yield
    finally:
        del _this_thread.is_abandoned


def stoppable(work: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """`work`, which first checks the condition of `stopping_when`, on whichever thread it runs."""
    if (is_abandoned := _this_thread.is_abandoned) is None:
        return work

    def checked(item: Item) -> Result:
        if is_abandoned():
            raise Abandoned
        return work(item)

    return checked


@functools.cache
def guard_forks() -> None:
    """Keep the processes that are forked from now on to one thread. Call it before a thread pool starts.

    A child inherits OpenMP's pool without its threads, and would wait for them for ever.
    """

    def in_child() -> None:
        _forked.set()
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def is_forked() -> bool:
    """Whether this process was forked from one whose thread pools may have started."""
    return _forked.is_set()


def choose_threads(threads: int | None) -> int:
    """As PyTorch does: those asked for, or else `OMP_NUM_THREADS`, or else one for each core."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1 (given {threads})")
    if is_forked():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return threads or (limit.isdecimal() and int(limit)) or usable_cores()


def threads_in_use() -> int:
    """PyTorch's number of threads, which callers set; or the usual number if it has not been imported."""
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else choose_threads(None)


def is_worker() -> bool:
    """Whether the other cores have batches of their own."""
    return _this_thread.is_worker


class Runner:
    """The base of the networks that are no PyTorch modules."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        guard_forks()

    def map_over_cores(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`work` on each item. Each core takes its own, which beats sharing small operations."""
        if len(items) < 2 or self.threads < 2:
            return map_in_threads(work, items, 1)

        def as_worker(item: Item) -> Result:
            _this_thread.is_worker = True
            return work(item)

        return map_in_threads(as_worker, items, self.threads)
