"""How a network that runs without PyTorch shares its work among the cores."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from seqsmith.core.compiling import map_in_threads, usable_cores
from seqsmith.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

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
