"""Folders in the user's cache that hold what was made from a corpus, each named by a hash of its inputs."""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
from numpy.typing import DTypeLike, NDArray

from seqsmith import __version__
from seqsmith.core.errors import SeqsmithError
from seqsmith.core.notices import held_notices, logger, release

_VERSION = 3  # raised whenever the same inputs would give other files
_RECORD = "entry.json"
_UNUSED_SECONDS = 30 * 86400  # after which an entry is removed


def folder_named_by(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def cache_root() -> Path:
    return folder_named_by("SEQSMITH_CACHE") or platformdirs.user_cache_path("seqsmith", appauthor=False)


def corpus_cache() -> Path:
    return cache_root() / "corpora"


def entry_path(kind: str, *inputs: Any) -> Path:
    digest = hashlib.sha256(json.dumps([__version__, _VERSION, *inputs]).encode()).hexdigest()
    return corpus_cache() / f"{kind}-{digest[:32]}"


def file_digest(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def mapped(path: Path, dtype: DTypeLike) -> NDArray:
    return np.memmap(path, dtype, "r") if path.stat().st_size else np.zeros(0, dtype)


@contextmanager
def writing_to_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SeqsmithError(
            f"{corpus_cache()}: cannot store the corpus: {error.strerror}. "
            "Make room, or set SEQSMITH_CACHE to another folder."
        ) from None


def built_once(path: Path, build: Callable[[Path], None]) -> Path:
    """The entry at `path`, which `build` fills if need be. The notices that it gave are given every time.

    An entry appears whole or not at all, and of several processes one builds it while the others wait.
    """
    with writing_to_cache():
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_name(f".{path.name}.lock")):
            if (notices := _notices_if_whole(path)) is None:
                notices = _build(path, build)
            mark_used(path)
    release(notices)
    return path


def mark_used(path: Path) -> None:
    """Keep this entry, and remove those that have long been unused."""
    os.utime(path)
    for other in path.parent.iterdir():
        with suppress(OSError):
            if other.is_dir() and time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other)


def _notices_if_whole(path: Path) -> list[tuple[int, str]] | None:
    with suppress(OSError, ValueError, KeyError):
        record = json.loads((path / _RECORD).read_bytes())
        if all((path / name).stat().st_size == size for name, size in record["sizes"].items()):
            return record["notices"]
    return None


def _build(path: Path, build: Callable[[Path], None]) -> list[tuple[int, str]]:
    for remains in (path, *path.parent.glob(f".{path.name}.*.partial")):
        shutil.rmtree(remains, ignore_errors=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    partial.mkdir()
    logger.info("Storing the corpus's %s in %s.", path.name.partition("-")[0], path.parent)
    try:
        with held_notices() as notices:
            build(partial)
        for written in partial.iterdir():
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        sizes = {written.name: written.stat().st_size for written in partial.iterdir()}
        (partial / _RECORD).write_text(json.dumps({"sizes": sizes, "notices": notices}))
        partial.rename(path)
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        release(notices)  # they may explain the error
        raise
    return notices
