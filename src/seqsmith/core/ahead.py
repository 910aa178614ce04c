"""Working out a result in another process, while this one imports PyTorch."""

import logging
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_pipe: Any = None  # to or from the other process


@contextmanager
def working_ahead(work: Callable[..., object], *arguments: Any) -> Iterator[None]:
    """Run `work` silently in another process. What it passes through `taken_over` is ready inside the block.

    Outside Linux, that process imports the main module, so only the command line may use this.
    """
    global _pipe
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(receiving, sending, work, arguments))  # type: ignore[attr-defined]
    with warnings.catch_warnings(), suppress(OSError), sending:
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside NumPy's idle threads
        process.start()
    _pipe = receiving
    try:
        yield
    finally:
        _pipe = None
        receiving.close()
        if process.pid:
            process.kill()
            process.join()


def taken_over(key: Callable[[], bytes], compute: Callable[[], bytes]) -> bytes:
    """The result of `compute`, from the other process if that had the same `key`, a digest of all inputs."""
    global _pipe
    pipe, _pipe = _pipe, None
    if pipe is not None and pipe.writable:
        pipe.send_bytes(key())
        pipe.send_bytes(result := compute())
        return result
    with suppress(EOFError, OSError):  # the other process had nothing to do, or failed
        if pipe is not None and pipe.recv_bytes() == key():
            return pipe.recv_bytes()
    return compute()


def _work(receiving: Any, sending: Any, work: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    global _pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    receiving.close()
    _pipe = sending
    logging.disable()
    warnings.simplefilter("ignore")
    with suppress(Exception):  # the main process meets the same error, and reports it
        work(*arguments)
