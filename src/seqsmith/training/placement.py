"""Which cores worker processes run on, when there is a worker for each and other programs want some too."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

_HELD_UP = 0.25  # of its recent time at work, for which a worker had no core
_MEMORY_SECONDS = 0.2


class Placement:
    """With no idle core, Linux wakes a process on its waker's, and a busy program keeps a whole one.

    So each worker starts on a core of its own, and when it is done gives that to one that is held up.
    `held_up`, in shared memory, has each worker's thread id while it is held up in a piece, or else 0.
    """

    def __init__(self, held_up: NDArray[np.int64]) -> None:
        self.worker, self._held_up = 0, held_up
        self._cores = sorted(os.sched_getaffinity(0))
        self._is_needed = len(held_up) == len(self._cores)  # or else Linux finds the idle cores
        self._waited = 0.0  # the recent share of the time

    @contextmanager
    def working(self) -> Iterator[None]:
        if self._is_needed:
            self._move_here(0)
        began, computed = time.perf_counter(), time.thread_time()
        self._held_up[self.worker] = threading.get_native_id() if self._waited > _HELD_UP else 0
        yield
        self._held_up[self.worker] = 0
        elapsed, computed = time.perf_counter() - began, time.thread_time() - computed
        self._waited += (elapsed - computed - self._waited * elapsed) / (elapsed + _MEMORY_SECONDS)

    @contextmanager
    def sleeping(self) -> Iterator[None]:
        if not self._is_needed:
            yield
            return
        other = self._held_up.argmax()
        if thread := int(self._held_up[other]):
            self._held_up[other] = 0
            self._move_here(thread)
        try:
            _run_on(0, [self._cores[self.worker]])
            yield
        finally:
            _run_on(0, self._cores)

    def _move_here(self, thread: int) -> None:
        """Move a thread, or with 0 the calling one, to this worker's core. It is free to leave again."""
        _run_on(thread, [self._cores[self.worker]])
        _run_on(thread, self._cores)


def _run_on(thread: int, cores: list[int]) -> None:
    with suppress(OSError):  # a container's cores can be taken away
        os.sched_setaffinity(thread, cores)
