"""Everything that goes to standard error: notices, warnings and live progress."""

import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from seqsmith.core.notices import clock, logger
from seqsmith.training.launch import process_rank

if TYPE_CHECKING:
    from seqsmith import Progress

_PLAIN_PROGRESS_SECONDS = 15
_Show = Callable[[str, float | None], None]  # takes what is being done, and the share that is done


def say(text: str) -> None:
    """The work goes on when nobody reads its messages any longer, as after `| head`."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Discard all that is written to a broken stream from now on, or Python's last flush would fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def quoted(path: str | Path) -> str:
    """As one word of a command that the user can paste."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))


def say_ready(model: Path) -> None:
    say(f"The model is ready. Use it with: seqsmith predict {quoted(model)} INPUT")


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


def _describe(progress: "Progress") -> str:
    return (
        f"{clock(progress.seconds)}  step {progress.step}  epoch {progress.epoch:.1f}  "
        f"loss {progress.loss:.3f}  {progress.tokens_per_second:,.0f} {progress.unit}/s"
    )


def _plain_progress() -> _Show:
    shown_at = time.monotonic()

    def show(text: str, fraction: float | None) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= _PLAIN_PROGRESS_SECONDS:
            shown_at = time.monotonic()
            say(text + ("" if fraction is None else f"  {fraction:.0%}"))

    return show


def _progress_bar(scope: ExitStack) -> _Show:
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


@contextmanager
def showing_progress() -> Iterator[_Show]:
    """Yields a callback that shows progress: a bar on a terminal, else an occasional line."""
    with ExitStack() as scope:
        yield _progress_bar(scope) if sys.stderr.isatty() and not process_rank() else _plain_progress()


@contextmanager
def watching_training() -> Iterator[Callable[["Progress"], None]]:
    """Yields a callback that shows the progress of training."""
    try:
        with showing_progress() as show:
            yield lambda progress: show(_describe(progress), progress.fraction)
    except KeyboardInterrupt as interrupt:
        if not process_rank():
            say("Stopped. Run the same command again to resume.")
        raise typer.Exit(128 + getattr(interrupt, "signal_number", 2)) from None
