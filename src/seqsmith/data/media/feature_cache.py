"""Features on disk, so that no picture, video or text goes through the same backbone twice."""

import os
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import filelock
import numpy as np
from numpy.typing import NDArray

from seqsmith.core.drafts import replacing
from seqsmith.core.notices import logger
from seqsmith.storage.cache import (
    FEATURES,
    PRIVATE_FILE,
    Entry,
    cache_root,
    list_cache,
    make_private_folder,
    open_entry,
)

Features = NDArray[np.float16]

_VERSION = 2  # raised whenever the same file would be decoded to other pixels
_KEY_BYTES = 32
_LOCK_SECONDS = 60
_MOST_BYTES_IN_MEMORY = 2**28


class RowCache:
    """Rows of one shape under SHA-256 keys, in two files that only grow.

    A row is on disk before its key is, so a reader needs no lock, and a killed writer leaves only a tail
    that the next one overwrites.
    """

    def __init__(
        self, backbone_digest: str, shape: tuple[int, int], writable: bool = True, name: str = "pictures"
    ) -> None:
        self._folder, self._shape = _folder_of(backbone_digest), shape
        self._keys_file, self._rows_file = self._folder / f"{name}.keys", self._folder / f"{name}.float16"
        self._row_bytes = 2 * shape[0] * shape[1]
        self._count, self._writable = 0, writable
        self.positions: dict[bytes, int] = {}  # of each key's first row
        self.counts: Counter[bytes] = Counter()  # of its rows, which are added together
        self._entry = Entry(self._folder)
        self.refresh()

    def refresh(self) -> None:
        """Learn of the rows that other runs have added."""
        try:
            count = min(self._keys_file.stat().st_size // _KEY_BYTES, self._stored_rows())
            if count < self._count:  # the cache has been emptied
                self.positions, self.counts, self._count = {}, Counter(), 0
            with self._keys_file.open("rb") as keys:
                keys.seek(self._count * _KEY_BYTES)
                for position in range(self._count, count):
                    self.positions.setdefault(key := keys.read(_KEY_BYTES), position)
                    self.counts[key] += 1
            self._count = count
        except OSError:
            self.positions, self.counts, self._count = {}, Counter(), 0

    def add(self, keys: Sequence[bytes], rows: Features) -> bool:
        """Whether the rows could be stored."""
        if not self._writable:
            return False
        try:
            self._entry = open_entry(self._folder)
            with filelock.FileLock(
                self._keys_file.with_suffix(".lock"), timeout=_LOCK_SECONDS, mode=PRIVATE_FILE
            ):
                self.refresh()
                new = [index for index, key in enumerate(keys) if key not in self.positions]
                _replace_tail(self._keys_file, self._count * _KEY_BYTES, b"")  # keys whose rows were lost
                _replace_tail(self._rows_file, self._count * self._row_bytes, rows[new].tobytes())
                _replace_tail(self._keys_file, self._count * _KEY_BYTES, b"".join(keys[at] for at in new))
                self.refresh()
        except OSError as error:
            self._writable = False
            _warn_uncached(self._folder.parent, error.strerror or "it is locked")
        return self._writable

    def rows(self) -> Features:
        """All rows, mapped read-only."""
        if not self._count:
            return np.zeros((0, *self._shape), np.float16)
        return np.asarray(np.memmap(self._rows_file, np.float16, "r", shape=(self._count, *self._shape)))

    def _stored_rows(self) -> int:
        return self._rows_file.stat().st_size // self._row_bytes


class RunCache:
    """A run of rows under each key. What the cache cannot take is kept for as long as this object lives."""

    def __init__(self, backbone_digest: str, shape: tuple[int, int]) -> None:
        self._cache = RowCache(backbone_digest, shape, name="runs")
        self._rows = self._cache.rows()
        self._uncached: dict[bytes, Features] = {}

    def has(self, key: bytes, length: int) -> bool:
        return key in self._uncached or self._cache.counts[key] == length

    def add_runs(self, keys: Sequence[bytes], lengths: Sequence[int], rows: Features) -> None:
        self._cache.add([key for key, length in zip(keys, lengths, strict=True) for _ in range(length)], rows)
        self._rows = self._cache.rows()
        if not all(map(self.has, keys, lengths)):  # also if a killed writer left a part of a run
            kept = scratch_features((len(rows), *rows.shape[1:]), is_one_of_many=True)
            kept[:] = rows
            self._uncached.update(zip(keys, np.split(kept, np.cumsum(lengths)[:-1]), strict=True))

    def runs(self, keys: Sequence[bytes], lengths: Sequence[int]) -> Features:
        """The rows of these keys, one run after the other."""
        starts = self._cache.positions
        return np.concatenate(
            [
                self._uncached[key]
                if key in self._uncached
                else self._rows[starts[key] : starts[key] + length]
                for key, length in zip(keys, lengths, strict=True)
            ]
        )


class VideoCache:
    """One video's features and duration, in a file that appears whole or not at all."""

    def __init__(self, backbone_digest: str, video_digest: str, seconds_apart: float) -> None:
        self._entry = Entry(_folder_of(backbone_digest))
        self._path = self._entry / "videos" / f"{video_digest}-{float(seconds_apart)}.npz"

    def load(self) -> tuple[Features, float] | None:
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                return stored["features"], float(stored["duration"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def store(self, features: Features, duration: float) -> None:
        try:
            self._entry = open_entry(self._entry.path)
            make_private_folder(self._path.parent)
            with replacing(self._path, PRIVATE_FILE) as file:
                np.savez(file, features=features, duration=duration)
        except OSError as error:
            _warn_uncached(self._entry.path.parent, error.strerror)


def scratch_features(shape: tuple[int, ...], is_one_of_many: bool = False) -> Features:
    """Zeros. Many are kept in a temporary file with no name, if a disk has room for it."""
    size = 2 * shape[0] * shape[1] * shape[2]
    for folder in (cache_root(), None) if is_one_of_many or size > _MOST_BYTES_IN_MEMORY else ():
        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            if shutil.disk_usage(folder or tempfile.gettempdir()).free > size:
                if hasattr(os, "posix_fallocate"):  # a full disk under a mapped file kills the process
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.asarray(np.memmap(file, np.float16, "r+" if file.seek(0, 2) else "w+", shape=shape))
    return np.zeros(shape, np.float16)


def describe_cache() -> str:
    size = sum(item.bytes for item in list_cache() if item.kind == FEATURES)
    place = cache_root() / FEATURES
    return f"Cache:    {size / 1e6:,.0f} MB of features in {place}, which `seqsmith cache` lists and clears"


def _folder_of(backbone_digest: str) -> Path:
    return cache_root() / FEATURES / f"{_VERSION}-{backbone_digest[:32]}"


def _replace_tail(path: Path, start: int, content: bytes) -> None:
    path.touch(PRIVATE_FILE)
    with path.open("ab") as file:
        if file.tell() > start:
            file.truncate(start)
        if content:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


@cache  # once, not for each video
def _warn_uncached(folder: Path, cause: str | None) -> None:
    logger.warning("%s: features are not cached: %s. SEQSMITH_CACHE chooses another folder.", folder, cause)
