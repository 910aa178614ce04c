"""Finding files below a folder."""

import os
from collections.abc import Collection
from pathlib import Path

from seqsmith.data.io import unreadable


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Sorted, without hidden files and folders. Links are followed, but never in a circle."""
    found: list[Path] = []
    visited: set[Path] = set()
    for parent, folders, names in os.walk(folder, onerror=_unreadable, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        found += [Path(parent, name) for name in names if has_suffix(name, suffixes) and not is_hidden(name)]
    return sorted(found)


def has_suffix(name: str, suffixes: Collection[str]) -> bool:
    return name[name.rfind(".") :].lower() in suffixes


def is_hidden(name: str) -> bool:
    """Also true of what macOS adds to archives and foreign disks, such as `._dog.jpg`."""
    return (name.startswith(".") and name not in (".", "..")) or name == "__MACOSX"


def _unreadable(error: OSError) -> None:
    raise unreadable(error, error.filename)
