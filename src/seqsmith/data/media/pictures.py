"""Pictures in files, folders, tar files and memory. None is read until it is asked for."""

import os
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqsmith.core.errors import InputError
from seqsmith.data.io import FilePath, unreadable
from seqsmith.data.media.folders import (
    TarMember,
    files_below,
    has_suffix,
    is_folder,
    is_hidden,
    is_tar,
    list_members,
)
from seqsmith.data.media.pixels import Pixels, decode_picture, encode_image, image_from_array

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
        """The content of the picture's file."""
        try:
            return self.source()
        except OSError as error:
            raise unreadable(error, self.place) from None

    def pixels(self, size: int) -> Pixels:
        """Decoded, upright and in RGB: `[size, size, 3]`."""
        return decode_picture(self.read(), self.place, size)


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


def _from_member(member: TarMember, archive: Path) -> Picture:
    place = f"{archive}/{member.name}"
    return Picture(member.name, place, partial(_read_member, member, place))


def _read_file(path: Path) -> bytes:
    _refuse_huge(path.stat().st_size, str(path))
    return path.read_bytes()


def _read_member(member: TarMember, place: str) -> bytes:
    _refuse_huge(member.size, place)
    content = member.read()
    if len(content) < member.size:
        raise InputError("the tar file is cut off inside this picture. Copy it again.", place)
    return content


def _refuse_huge(size: int, place: str) -> None:
    if size > _MOST_BYTES:
        raise InputError(f"at {size / 2**30:.1f} GiB this is too large for a picture. Shrink it.", place)
