"""Caps on the memory and CPU time of a block of code, far above what it should need."""

import signal
from contextlib import contextmanager, suppress
from pathlib import Path

MIB = 2**20


class OutOfTime(BaseException):
    """No `except Exception` in the code under test can swallow it."""


def _stop(*_):
    raise OutOfTime


@contextmanager
def cpu_seconds(seconds):
    """Counted in CPU time, so a busy machine does not matter. Without such a timer, there is no cap."""
    if not hasattr(signal, "SIGPROF"):
        yield
        return
    before = signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


@contextmanager
def more_memory(size):
    """On Linux, allocations fail once the process has grown by this many bytes."""
    pages = None
    with suppress(OSError):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
    if pages is None:
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    wanted = pages * resource.getpagesize() + size
    resource.setrlimit(resource.RLIMIT_AS, (min(wanted, before[0]) if before[0] > 0 else wanted, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@contextmanager
def capped(seconds=10, memory=1024 * MIB):
    with cpu_seconds(seconds), more_memory(memory):
        yield
