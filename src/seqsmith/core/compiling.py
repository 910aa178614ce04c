"""Compiling inner loops with Numba, and running them on several threads without PyTorch."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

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
