"""What only the commands say on standard error."""

import os
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from seqsmith.api.console import describe
from seqsmith.api.console import say as say
from seqsmith.api.console import showing_notices as showing_notices
from seqsmith.api.console import showing_progress as showing_progress
from seqsmith.api.console import silence as silence
from seqsmith.training.launch import process_rank
from seqsmith.training.progress import Progress


def quoted(path: str | Path) -> str:
    """As one word of a command that the user can paste."""
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))


def say_ready(model: Path) -> None:
    say(f"The model is ready. Use it with: seqsmith predict {quoted(model)} INPUT")


@contextmanager
def watching_training() -> Iterator[Callable[[Progress], None]]:
    """Yields a callback that shows the progress of training."""
    try:
        with showing_progress() as show:
            yield lambda progress: show(describe(progress), progress.fraction)
    except KeyboardInterrupt as interrupt:
        if not process_rank():
            say("Stopped. Run the same command again to resume.")
        raise typer.Exit(128 + getattr(interrupt, "signal_number", 2)) from None
