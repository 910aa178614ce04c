"""Folders in the user's cache that hold what was made from a corpus, each named by a hash of its inputs."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import DTypeLike, NDArray

from seqsmith import __version__
from seqsmith.core.drafts import draft_folder
from seqsmith.core.errors import SeqsmithError
from seqsmith.core.notices import held_notices, logger, release
from seqsmith.storage import cache
from seqsmith.storage.cache import Entry

_VERSION = 3  # raised whenever the same inputs would give other files
_RECORD = "entry.json"


def corpus_cache() -> Path:
    return cache.cache_root() / cache.CORPORA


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


def built_once(path: Path, build: Callable[[Path], None]) -> Entry:
    """The entry at `path`, which `build` fills if need be. The notices that it gave are given every time.

    An entry appears whole or not at all, and of several processes one builds it while the others wait.
    """
    with writing_to_cache():
        cache.make_private_folder(path.parent)
        with filelock.FileLock(cache.lock_of(path), mode=cache.PRIVATE_FILE):
            entry, notices = Entry(path), _notices_if_whole(path)
            is_new = notices is None
            if notices is None:
                entry, notices = _build(path, build)
        cache.tidy(evict=is_new, has_grown=is_new)  # a resumed run has yet to ask for its other entries
    release(notices)
    return entry


def _notices_if_whole(path: Path) -> list[tuple[int, str]] | None:
    with suppress(OSError, ValueError, KeyError):
        record = json.loads((path / _RECORD).read_bytes())
        if all((path / name).stat().st_size == size for name, size in record["sizes"].items()):
            return record["notices"]
    return None


def _build(path: Path, build: Callable[[Path], None]) -> tuple[Entry, list[tuple[int, str]]]:
    shutil.rmtree(path, ignore_errors=True)
    logger.info("Storing the corpus's %s in %s.", path.name.partition("-")[0], path.parent)
    with draft_folder(path.parent) as draft:
        try:
            with held_notices() as notices:
                build(draft)
        except BaseException:
            release(notices)  # they may explain the error
            raise
        for written in draft.iterdir():
            with written.open("r+b") as file:
                os.fsync(file.fileno())
        sizes = {written.name: written.stat().st_size for written in draft.iterdir()}
        (draft / _RECORD).write_text(json.dumps({"sizes": sizes, "notices": notices}))
        cache.make_private(draft)
        return Entry(draft.rename(path)), notices
