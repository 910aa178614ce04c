"""Pictures in files, folders, tar files and memory. None is read until it is asked for."""

import lzma
import mmap
import os
import posixpath
import re
import reprlib
import stat
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.io import FilePath, unreadable
from seqsmith.data.limits import check_expansion
from seqsmith.data.media.folders import files_below, has_suffix, is_hidden
from seqsmith.data.media.pixels import decode_picture, encode_image, image_from_array
from seqsmith.data.text import decompressor

_TAR_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2|txz)$", re.IGNORECASE)
_CHUNK_BYTES = 2**20


class Member(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]  # gives fewer than `size` bytes where the tar file is cut off


def is_tar(path: Path) -> bool:
    return _TAR_NAME.search(path.name) is not None


def list_members(path: Path) -> list[Member]:
    """The files in a tar file, and its links to them. Of one that is cut off, those before the cut."""
    try:
        with path.open("rb") as file:
            opener = decompressor(file.read(16))
            if opener is None:
                file.seek(0)
                return _index(file, path, partial(_read_range, path))
        # A compressed stream cannot be read out of order, so it becomes one plain tar file with no name.
        with opener(path) as stream, tempfile.TemporaryFile() as plain:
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
        return  # the index reports the cut
    except (OSError, zlib.error, lzma.LZMAError):
        raise InputError("the compressed file is damaged. Copy it again.", path) from None


def _index(file: IO[bytes], path: Path, read_range: Callable[[int, int], bytes]) -> list[Member]:
    members: dict[str, Member] = {}  # as in tar itself, a later member replaces one of its name
    links: dict[str, str] = {}
    end = 0
    try:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for entry in archive:
                name = posixpath.normpath(entry.name)
                end = archive.offset  # undocumented: where the next header starts
                if entry.isfile():
                    members[name] = Member(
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
        logger.warning("%s is cut off or damaged after %d files; any others are lost.", path, len(members))
    linked = [members[target]._replace(name=name) for name, target in links.items() if target in members]
    return [*members.values(), *linked]


def _read_range(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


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


__all__ = ["PICTURE_SUFFIXES", "Picture", "as_picture", "decode_picture", "find_pictures"]

# HEIC is listed though it cannot be decoded, so that a phone's photographs are reported and not passed over.
_SUFFIXES = "jpg jpeg jpe jfif png webp gif bmp tif tiff ppm pgm pbm pnm avif jp2 heic heif"
PICTURE_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
_MOST_BYTES = 2**30


@dataclass(frozen=True)
class Picture:
    name: str  # its path within the folder or tar file that was given, with `/`
    place: str  # what messages call it: `photos/dog.jpg`, or `photos.tar/dog.jpg`
    source: Callable[[], bytes] = field(repr=False, compare=False)
    in_memory: bool = False

    def read(self) -> bytes:
        """The encoded picture, for `decode_picture`."""
        try:
            return self.source()
        except OSError as error:
            raise unreadable(error, self.place) from None


def find_pictures(paths: FilePath | Iterable[FilePath]) -> list[Picture]:
    """The pictures in files, folders and tar files, in the order given. A folder's are sorted by path."""
    pictures = []
    for place in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(place)
        if is_folder(place):
            files = files_below(path, PICTURE_SUFFIXES)
            found = [_from_file(file, file.relative_to(path).as_posix()) for file in files]
        elif is_tar(path):
            found = [_from_member(member, path) for member in list_members(path) if _is_picture(member.name)]
        elif path.suffix.lower() == ".zip":
            raise InputError("zip files are not read. Unpack it, and give the folder.", path)
        else:
            found = [_from_file(path, path.name)]
        if not found:
            cause = "there are no pictures in it. Give picture files, folders of them, or tar files by name."
            raise InputError(cause, path)
        pictures += found
    return pictures


def as_picture(value: Any, place: str = "the picture") -> Picture:
    """A `Picture` of a file's path, encoded bytes, a PIL image or an array. `place` names one in memory."""
    if isinstance(value, Picture):
        return value
    if isinstance(value, str | os.PathLike):
        return _from_file(Path(value), Path(value).name)
    if isinstance(value, bytes | bytearray | memoryview):
        return Picture(place, place, partial(bytes, value), in_memory=True)
    if hasattr(value, "__array__"):
        value = image_from_array(np.asarray(value), place)
    if not hasattr(value, "getexif"):
        cause = f"{reprlib.repr(value)} is not a picture. Give a path, bytes, a PIL image or an array."
        raise InputError(cause, place)
    return Picture(place, place, partial(encode_image, value, place), in_memory=True)


def _is_picture(name: str) -> bool:
    return has_suffix(name, PICTURE_SUFFIXES) and not any(map(is_hidden, name.split("/")))


def _from_file(path: Path, name: str) -> Picture:
    return Picture(name, str(path), partial(_read_file, path))


def _from_member(member: Member, archive: Path) -> Picture:
    place = f"{archive}/{member.name}"
    return Picture(member.name, place, partial(_read_member, member, place))


def _read_file(path: Path) -> bytes:
    _refuse_huge(path.stat().st_size, str(path))
    return path.read_bytes()


def _read_member(member: Member, place: str) -> bytes:
    _refuse_huge(member.size, place)
    content = member.read()
    if len(content) < member.size:
        raise InputError("the tar file is cut off inside this picture. Copy it again.", place)
    return content


def _refuse_huge(size: int, place: str) -> None:
    if size > _MOST_BYTES:
        raise InputError(f"at {size / 2**30:.1f} GiB this is too large for a picture. Shrink it.", place)
