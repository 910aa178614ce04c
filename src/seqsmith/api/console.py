"""Notices and live progress, in a terminal or a notebook."""

import html
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TextIO

from seqsmith.core.notices import clock, logger
from seqsmith.training.launch import process_rank
from seqsmith.training.progress import Progress

_PLAIN_PROGRESS_SECONDS = 15
Show = Callable[[str, float | None], None]  # takes what is being done, and the share that is done


def say(text: str) -> None:
    """The work goes on when nobody reads its messages any longer, as after `| head`."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Discard all that is written to a broken stream from now on, or Python's last flush would fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def showing_notices() -> Iterator[None]:
    handler, level = _Notices(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _is_silenced() -> bool:
    return logger.level > logging.INFO or sys.stderr is None or bool(process_rank())


@contextmanager
def telling() -> Iterator[None]:
    """In Python, say what the command would, unless the program has set up logging itself."""
    with nullcontext() if logger.hasHandlers() or _is_silenced() else showing_notices():
        yield


def describe(progress: Progress) -> str:
    return (
        f"{clock(progress.seconds)}  step {progress.step}  epoch {progress.epoch:.1f}  "
        f"loss {progress.loss:.3f}  {progress.tokens_per_second:,.0f} {progress.unit}/s"
    )


def _plain_progress() -> Show:
    shown_at = time.monotonic()

    def show(text: str, fraction: float | None) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _PLAIN_PROGRESS_SECONDS:
            shown_at = time.monotonic()
            say(text + ("" if fraction is None else f"  {fraction:.0%}"))

    return show


def _progress_bar(scope: ExitStack) -> Show:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(None),
        rich.TaskProgressColumn(),
    )
    bar = rich.Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    )
    scope.enter_context(bar)
    line = bar.add_task("Preparing", total=None)

    def show(text: str, fraction: float | None) -> None:
        total = None if fraction is None else 1
        bar.update(line, description=text, total=total, completed=fraction, refresh=True)

    return show


def _notebook_bar(scope: ExitStack) -> Show:
    """One output that is updated, and emptied at the end. It needs no widgets."""
    display = sys.modules["IPython"].display.display
    output = display({"text/plain": ""}, raw=True, display_id=True)
    scope.callback(output.update, {"text/plain": ""}, raw=True)

    def show(text: str, fraction: float | None) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        bar = f"<progress{value}></progress> <code>{html.escape(text)}</code>"
        output.update({"text/html": bar, "text/plain": text}, raw=True)

    return show


def _is_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def showing_progress() -> Iterator[Show]:
    """Yields a callback that shows progress: a bar on a terminal, else an occasional line."""
    with ExitStack() as scope:
        yield _progress_bar(scope) if sys.stderr.isatty() and not process_rank() else _plain_progress()


@contextmanager
def showing_work() -> Iterator[Show]:
    """Yields a callback that shows a bar from its first call on, in a terminal or a notebook only."""
    with ExitStack() as scope:
        bars: list[Show] = []

        def show(text: str, fraction: float | None) -> None:
            if not bars and not _is_silenced() and (_is_notebook() or sys.stderr.isatty()):
                bars.append((_notebook_bar if _is_notebook() else _progress_bar)(scope))
            for bar in bars:
                bar(text, fraction)

        yield show


@contextmanager
def watching(on_progress: Callable[[Progress], None] | None) -> Iterator[Callable[[Progress], None]]:
    """Tell of training in Python. Yields `on_progress`, or else a callback that shows a bar."""
    with telling(), showing_work() as show:
        yield on_progress or (lambda progress: show(describe(progress), progress.fraction))
