"""Preparing the training data on a second core, while the first imports PyTorch."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from seqsmith.api.request import gather_settings
from seqsmith.core.ahead import working_ahead
from seqsmith.core.threads import choose_threads
from seqsmith.data.large import are_large
from seqsmith.tasks import TASKS
from seqsmith.training.launch import process_count

Files = Sequence[Path]


def head_start(
    task: str,
    train: Files,
    valid: Files | None,
    config: Path | None,
    given: Mapping[str, Any],
    threads: int | None,
) -> AbstractContextManager[None]:
    """A block in which to call `train` with the same arguments. Its result is the same, only sooner."""
    files = [*train, *(valid or ()), *([config] if config else ())]
    is_worthwhile = "torch" not in sys.modules and choose_threads(threads) > 1 and process_count() == 1
    if is_worthwhile and all(map(_can_be_read_twice, files)):
        return working_ahead(_prepare, task, train, valid, config, given)
    return nullcontext()


def _can_be_read_twice(path: Path) -> bool:
    return os.path.isfile(path) and not str(path).startswith(("/dev/", "/proc/"))  # noqa: PTH113


def _prepare(
    task: str, train: Files, valid: Files | None, config: Path | None, given: Mapping[str, Any]
) -> None:
    if not are_large(train):  # those go through the cache, which one process builds
        TASKS[task].prepare_ahead(train, valid, gather_settings(config, given))
