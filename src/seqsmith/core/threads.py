"""Compiling inner loops with Numba, and sharing work among threads without PyTorch."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from seqsmith.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def compiled(function: Callable[..., Any], parallel: bool = False) -> Callable[..., Any]:
    """Compile on first call, and keep the result on disk if there is a folder to write to.

    The compiled function releases Python's lock, so threads can run it side by side.
    """
    import numba  # slow to import, and the other functions here do without it

    options: dict[str, Any] = {"parallel": parallel, "nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work` on each item, with the results in order. An interrupt drops the items that have not begun."""
    if threads == 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


_this_thread = threading.local()


def choose_threads(threads: int | None) -> int:
    """As PyTorch does: those asked for, or else `OMP_NUM_THREADS`, or else one for each core."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1 (given {threads})")
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return threads or (limit.isdecimal() and int(limit)) or usable_cores()


def is_worker() -> bool:
    """Whether the other cores have batches of their own."""
    return getattr(_this_thread, "is_worker", False)


class Runner:
    """The base of the networks that are no PyTorch modules."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def map_over_cores(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`work` on each item. Each core takes its own, which beats sharing small operations."""
        if min(self.threads, len(items)) < 2:
            return [work(item) for item in items]

        def as_worker(item: Item) -> Result:
            _this_thread.is_worker = True
            return work(item)

        return map_in_threads(as_worker, items, self.threads)
