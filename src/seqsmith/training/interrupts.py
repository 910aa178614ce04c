"""Turning Ctrl-C and SIGTERM into a request that the trainer honours between steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interrupted(KeyboardInterrupt):
    """Training was asked to stop, and has saved its state."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yields the list of signals received so far. A second signal interrupts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, frame: FrameType | None) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
