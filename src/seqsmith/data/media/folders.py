"""Finding files below a folder, and in a tar file."""

import mmap
import os
import posixpath
import re
import stat
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from xopen import xopen

from seqsmith.core.errors import InputError
from seqsmith.data.io import FilePath, unreadable
from seqsmith.data.limits import check_expansion

_TAR_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2|txz)$", re.IGNORECASE)
_CHUNK_BYTES = 2**20


def is_folder(place: FilePath) -> bool:
    """False for a file. Anything else is refused, pipes too: a picture or video is read more than once."""
    try:
        mode = Path(place).stat().st_mode
    except (OSError, ValueError) as error:
        if isinstance(error, PermissionError):
            raise unreadable(error, place) from None
        remedy = "Only local files are read" if "://" in str(place) else "Check the path"
        raise InputError(f"no such file or folder. {remedy}.", place) from None
    if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
        raise InputError("this is a pipe or a device. Save its content as a file.", place)
    return stat.S_ISDIR(mode)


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


class TarMember(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]  # gives fewer than `size` bytes if the tar file has been cut since


def is_tar(path: Path) -> bool:
    return _TAR_NAME.search(path.name) is not None


def list_members(path: Path) -> list[TarMember]:
    """The files in a tar file, and its links to them."""
    try:
        with (
            path.open("rb") as named,
            # Without its name, xopen goes by the content: some `.tar.gz` downloads arrive unpacked.
            open(named.fileno(), "rb", closefd=False) as file,
            xopen(file, "rb", threads=0) as stream,
        ):
            if stream is file:
                return _index(file, path, partial(_read_range, path))
            # A compressed stream cannot be read out of order, so it is unpacked into a temporary file.
            with tempfile.TemporaryFile() as plain:
                _copy(stream, plain, path)
                view = mmap.mmap(plain.fileno(), 0, access=mmap.ACCESS_READ) if plain.tell() else b""
                plain.seek(0)
                return _index(plain, path, lambda start, size: view[start : start + size])
    except OSError as error:
        raise unreadable(error, path) from None


def _copy(stream: Any, plain: IO[bytes], path: Path) -> None:
    packed = path.stat().st_size
    try:
        for chunk in _chunks(stream, path):
            check_expansion(packed, plain.tell() + len(chunk), str(path), "make it a plain tar file first")
            plain.write(chunk)
        plain.flush()
    except OSError as error:
        cause = f"cannot be decompressed in {tempfile.gettempdir()}: {error.strerror}."
        raise InputError(f"{cause} Set TMPDIR to another folder, or give a plain tar file.", path) from None


def _chunks(stream: Any, path: Path) -> Iterator[bytes]:
    try:
        while chunk := stream.read1(_CHUNK_BYTES):
            yield chunk
    except EOFError:
        raise InputError("the tar file is cut off. Copy it again.", path) from None
    except Exception:  # each decompressor has errors of its own
        raise InputError("the compressed file is damaged. Copy it again.", path) from None


def _index(file: IO[bytes], path: Path, read_range: Callable[[int, int], bytes]) -> list[TarMember]:
    members: dict[str, TarMember] = {}  # as in tar itself, a later member replaces one of its name
    links: dict[str, str] = {}
    end = 0
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for entry in archive:
                name = posixpath.normpath(entry.name)
                end = archive.offset  # undocumented: where the next header starts
                if entry.isfile():
                    members[name] = TarMember(
                        name, entry.size, partial(read_range, entry.offset_data, entry.size)
                    )
                elif entry.islnk() or entry.issym():
                    folder = posixpath.dirname(name) if entry.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(folder, entry.linkname))
    except tarfile.TarError:
        if not end:
            raise InputError(
                "this is not a tar file, or its start is damaged. Copy it again.", path
            ) from None
    if read_range(end, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise InputError(
            f"the tar file is cut off or damaged after {len(members):,} files. Copy it again.", path
        )
    linked = [members[target]._replace(name=name) for name, target in links.items() if target in members]
    return [*members.values(), *linked]


def _read_range(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)
