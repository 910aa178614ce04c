"""Which picture a name in a caption file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.data.media.folders import has_suffix, is_tar
from seqsmith.data.media.pictures import PICTURE_SUFFIXES, Picture, as_picture, find_pictures

_Parts = tuple[str, ...]

_SPLIT_NAME = re.compile(r"(?<![a-z])(train|val|dev|test)", re.IGNORECASE)


def pictures_beside(names: Iterable[str], folder: Path) -> dict[str, Picture]:
    """The names that are paths of files, absolute or from `folder`."""
    found = {}
    for name in names:
        spellings = (name, name.replace("\\", "/"), unicodedata.normalize("NFD", name))
        if path := next(filter(_is_file, (folder / spelling for spelling in spellings)), None):
            found[name] = as_picture(path)
    return found


def in_other_splits(names: Sequence[str], places: Iterable[str]) -> set[str]:
    """The names that mean a picture in a folder or tar file beside the places, such as `val` beside `train`.

    Only those named after a split are searched, which spares the rest of the disk, and copies of the places.
    """
    paths = {Path(os.path.abspath(place)) for place in places}  # noqa: PTH100, since links stay unresolved
    given = {path if path.is_dir() or is_tar(path) else path.parent for path in paths}
    found: set[str] = set()
    for folder in {path.parent for path in given}:
        for other in sorted(set(folder.glob("*")) - given):
            if _SPLIT_NAME.search(other.name) and (is_tar(other) or other.is_dir()):
                with suppress(InputError):
                    found.update(match_names(names, find_pictures(other), ""))
    return found


def match_names(names: Iterable[str], pictures: Sequence[Picture], origin: str) -> dict[str, Picture]:
    """The names that are the end of a picture's path. Letter case and the extension matter only in ties."""
    parts_of = {name: parts for name in names if (parts := _parts(name))}
    longest = max(map(len, parts_of.values()), default=1)
    here = Path.cwd() if longest > 1 else Path()
    by_path = _by_ending(pictures, lambda one: str(here / one.place), longest)
    found = {
        name: _only_one(name, by_path[parts], origin) for name, parts in parts_of.items() if parts in by_path
    }
    # Where the names' folders do exist, `train/1.jpg` must not come to mean `test/1.jpg`.
    if longest == 1 or any(len(parts_of[name]) > 1 for name in found):
        return found
    # They are gone, as with paths on another machine, so a name is matched by as much as is left of it.
    by_name = _by_ending(pictures, lambda one: one.name, longest)
    claimed, deepest = {picture: name for name, picture in found.items()}, max(map(len, by_name), default=0)
    for name, parts in parts_of.items():
        endings = (parts[-count:] for count in range(deepest, 0, -1))
        if name not in found and (closest := next(filter(None, map(by_name.get, endings)), None)):
            found[name] = picture = _only_one(name, closest, origin)
            if parts_of[rival := claimed.setdefault(picture, name)] != parts:
                cause = f"both '{rival}' and '{name}' could mean {picture.place}."
                raise InputError(f"{cause} Keep the pictures in the folders that the names give.", origin)
    return found


def _by_ending(
    pictures: Sequence[Picture], path_of: Callable[[Picture], str], longest: int
) -> dict[_Parts, list[Picture]]:
    """Each picture under the last 1 to `longest` parts of its path, with and without the extension."""
    index: dict[_Parts, list[Picture]] = defaultdict(list)
    for picture in pictures:
        *folders, file_name = _parts(path_of(picture))[-longest:]
        for last in {file_name, _stem(file_name)}:
            for start in range(len(folders) + 1):
                index[*folders[start:], last].append(picture)
    return index


def _only_one(name: str, pictures: list[Picture], origin: str) -> Picture:
    if len(pictures) > 1:
        spelled = _spelled_parts(name)
        pictures = [one for one in pictures if _spelled_parts(one.name)[-1] == spelled[-1]] or pictures
    for other in pictures[1:]:
        if other.read() != pictures[0].read():
            cause = f"'{name}' could be {pictures[0].place} or {other.place}, which differ."
            raise InputError(f"{cause} Give only one of them, or add its folder to the name.", origin)
    return pictures[0]


def _spelled_parts(path: str) -> _Parts:
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", path))
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _parts(path: str) -> _Parts:
    return _spelled_parts(path.casefold())


def _stem(file_name: str) -> str:
    return file_name.rpartition(".")[0] if has_suffix(file_name, PICTURE_SUFFIXES) else file_name


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # too long to be a path
        return False
