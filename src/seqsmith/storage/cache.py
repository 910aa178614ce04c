"""The user's cache: private, bounded in size, and never emptied under a live run.

An entry is a folder in one of the cache's areas. `SEQSMITH_CACHE` may name a folder that holds other things
too, so only what is recognised as an entry is ever changed.
"""

import gc
import math
import os
import re
import stat
import time
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from seqsmith.core.drafts import held, remove_abandoned, remove_unless_held
from seqsmith.core.errors import InputError

CORPORA, FEATURES, DOWNLOADS = _AREAS = ("corpora", "features", "data")
PRIVATE_FILE, _PRIVATE_FOLDER = 0o600, 0o700

_USUAL_GIGABYTES = 20
_UNUSED_SECONDS = 30 * 86400  # after which an entry is removed
_TIDY_SECONDS = 60  # between two looks over the whole cache, unless it has grown
_HASHED = re.compile(r"\.?(?P<kind>\w+)-[0-9a-f]{32}(\.[0-9a-f]{32}\.partial)?")
_tidied_at: dict[Path, float] = {}


class CacheItem(NamedTuple):
    """An entry of the cache, as `seqsmith.list_cache` describes it."""

    kind: str  # lines, pairs, tokens, teacher, features or download
    path: Path
    bytes: int
    used: float  # when it was last used, as `time.time()` counts


class Entry(os.PathLike[str]):
    """The folder of an entry, which no process evicts or clears while this object lives."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, scope = path, path.name, ExitStack()
        scope.enter_context(held(path))
        weakref.finalize(self, scope.close)
        with suppress(OSError):
            os.utime(path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name


def folder_named_by(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def cache_root() -> Path:
    return folder_named_by("SEQSMITH_CACHE") or platformdirs.user_cache_path("seqsmith", appauthor=False)


def cache_limit() -> float:
    """In bytes."""
    given = os.environ.get("SEQSMITH_CACHE_GB") or _USUAL_GIGABYTES
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise InputError(f"SEQSMITH_CACHE_GB must be a number of gigabytes, such as 5 (given {given!r})")


def make_private_folder(path: Path) -> None:
    """Make a folder in the cache, and those above it that are missing. Failures are plain `OSError`s."""
    if cache_root() in path.parents:
        make_private_folder(path.parent)
    path.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)


def open_entry(path: Path) -> Entry:
    """An entry that is filled bit by bit. It is made if need be."""
    make_private_folder(path)
    if path.parent.name == DOWNLOADS:  # it has no hash in its name
        _mark_of(path).touch(PRIVATE_FILE)
    entry = Entry(path)
    tidy(evict=True)
    return entry


def tidy(evict: bool, has_grown: bool = False) -> None:
    """Make every entry private, and remove those that are long unused.

    With `evict`, the least recently used go too, until the rest fit the limit. Downloads stay: the catalogue
    bounds them, and users are given their paths.
    """
    root, limit = cache_root(), cache_limit() if evict else math.inf
    if not has_grown and time.monotonic() - _tidied_at.get(root, -math.inf) < _TIDY_SECONDS:
        return
    _tidied_at[root] = time.monotonic()
    items = list_cache()
    size = sum(item.bytes for item in items)
    for item in reversed(items):
        is_stale = time.time() - item.used > _UNUSED_SECONDS or item.path.name.startswith(".")
        if item.kind != "download" and (is_stale or size > limit) and _remove(item.path):
            size -= item.bytes


def list_cache() -> list[CacheItem]:
    """What the cache holds, the most recently used first. Whatever others could read is made private."""
    root, items = cache_root(), []
    for area in (root / name for name in _AREAS):
        remove_abandoned(area)
        with suppress(OSError):
            kinds = {path: _kind_of(path) for path in area.iterdir()}
            for path, kind in kinds.items():
                with suppress(OSError):  # another run may remove it meanwhile
                    if kind is not None:
                        items.append(CacheItem(kind, path, make_private(path), path.stat().st_mtime))
            if all(kind or path.name.startswith(".") for path, kind in kinds.items()):
                for path in (area, *area.glob(".*.lock")):
                    _shut_out_others(path)
    with suppress(OSError):
        if all(path.name in _AREAS for path in root.iterdir()):
            _shut_out_others(root)
    return sorted(items, key=lambda item: -item.used)


def clear_cache() -> list[CacheItem]:
    """Remove all that no live run uses, and return it."""
    gc.collect()  # what this process's finished runs held
    return [item for item in list_cache() if _remove(item.path)]


def make_private(folder: Path) -> int:
    """Keep other users out of a folder and all that is in it. Returns the size of its files."""
    return sum(map(_shut_out_others, (folder, *folder.rglob("*"))))


def _shut_out_others(path: Path) -> int:
    """Returns the size, if this is a file."""
    size = 0
    with suppress(OSError):
        found = path.lstat()
        size = found.st_size * stat.S_ISREG(found.st_mode)
        if found.st_mode & 0o077 and not stat.S_ISLNK(found.st_mode):
            path.chmod(found.st_mode & 0o700)
    return size


def lock_of(path: Path) -> Path:
    """The file that is locked while an entry is built."""
    return path.with_name(f".{path.name}.lock")


def _mark_of(download: Path) -> Path:
    return download.with_name(f".{download.name}.download")


def _kind_of(path: Path) -> str | None:
    """None if this is no entry."""
    if path.is_symlink() or not path.is_dir():
        return None
    if path.parent.name == DOWNLOADS:
        return "download" if _mark_of(path).exists() or not folder_named_by("SEQSMITH_CACHE") else None
    if hashed := _HASHED.fullmatch(path.name):
        return FEATURES if path.parent.name == FEATURES else hashed["kind"]
    return None


def _remove(path: Path) -> bool:
    if is_gone := remove_unless_held(path):
        for beside in (lock_of(path), _mark_of(path)):
            remove_unless_held(beside)
    return is_gone
