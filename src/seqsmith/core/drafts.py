"""Hidden drafts that become a file or a folder once complete, and locks that tell what is in use."""

import os
import re
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"  # the ending of a file or folder that is still being written
_DRAFT = re.compile(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL)}")
_RENAME_PAUSES = (0.05, 0.1, 0.25, 0.6, 1.0, 3.0)  # seconds
_IDLE_SECONDS = 24 * 3600  # where there are no locks, what was touched since counts as in use


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place and the permissions of `path` if the block ends well.

    A new file gets `mode`, less the umask. Failures are plain `OSError`s.
    """
    remove_unless_held(path.with_name(f".{path.name}{PARTIAL}"))
    with _draft(path.parent, 0o600 if path.exists() else mode, is_folder=False) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move_over(draft, path)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, removed at the end unless the block has renamed it."""
    with _draft(parent, 0o700, is_folder=True) as draft:
        yield draft


@contextmanager
def _draft(parent: Path, mode: int, is_folder: bool) -> Iterator[Path]:
    remove_abandoned(parent)
    while True:
        draft = parent / f".{uuid.uuid4().hex}{PARTIAL}"
        (draft.mkdir if is_folder else draft.touch)(mode, exist_ok=False)
        with held(draft) as exists:
            if exists:  # or another process took it for abandoned, just before it was locked
                try:
                    yield draft
                finally:
                    _remove(draft)
                return


def remove_abandoned(folder: Path) -> None:
    """Remove the drafts that killed runs left in a folder."""
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):  # noqa: PTH208 (only names are needed)
            remove_unless_held(folder / name)


def move_over(source: Path, target: Path) -> None:
    """Rename a file. If it replaces one, it takes that one's group and permissions."""
    keep_permissions(target, source)
    rename(source, target)


def keep_permissions(old: Path, new: Path) -> None:
    """Give `new` the group and the permissions of `old`, if that exists."""
    with suppress(OSError):
        before = old.stat()
        new.chmod(stat.S_IMODE(before.st_mode))
        if sys.platform != "win32":
            os.chown(new, -1, before.st_gid)


def rename(source: Path, target: Path) -> None:
    """Windows refuses while either is open, as it briefly is for a reader or a virus scanner."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def held(path: Path) -> Iterator[bool]:
    """Keep `remove_unless_held` off a file or a folder, in every process. Yields whether it exists."""
    with ExitStack() as scope:
        with suppress(OSError):
            _lock(path, scope, exclusive=False)
        yield os.path.lexists(path)


def remove_unless_held(path: Path) -> bool:
    """Remove a file or a folder that no live process holds. Returns whether it is gone."""
    with ExitStack() as scope:
        try:
            _lock(path, scope, exclusive=True)
        except BlockingIOError:
            return False
        except OSError:
            with suppress(OSError):
                if time.time() - path.lstat().st_mtime < _IDLE_SECONDS:
                    return False
        _remove(path)
    return not os.path.lexists(path)


def _lock(path: Path, scope: ExitStack, exclusive: bool) -> None:
    """The system releases the lock however the process ends. Only a shared lock is waited for."""
    if sys.platform == "win32":
        raise OSError("Windows has no shared locks")
    import fcntl

    while True:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        scope.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # or it was replaced meanwhile
            return


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
