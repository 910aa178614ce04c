"""Which picture a name in a caption file means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from seqsmith.core.errors import InputError
from seqsmith.data.folders import has_suffix
from seqsmith.data.pictures import PICTURE_SUFFIXES, Picture, as_picture

_Parts = tuple[str, ...]


def pictures_beside(names: Iterable[str], folder: Path) -> dict[str, Picture]:
    """The names that are paths of files, absolute or from `folder`."""
    found = {}
    for name in names:
        spellings = (name, name.replace("\\", "/"), unicodedata.normalize("NFD", name))
        if path := next(filter(_is_file, (folder / spelling for spelling in spellings)), None):
            found[name] = as_picture(path)
    return found


def match_names(names: Iterable[str], pictures: Sequence[Picture], origin: str) -> dict[str, Picture]:
    """The names that are the end of a picture's path. Letter case and the extension matter only in ties."""
    by_file_name: dict[str, list[Picture]] = defaultdict(list)
    for picture in pictures:
        file_name = _parts(picture.name)[-1]
        for key in {file_name, _stem(file_name)}:
            by_file_name[key].append(picture)
    parts_of = {name: parts for name in names if (parts := _parts(name))}
    candidates = {name: by_file_name.get(parts[-1], []) for name, parts in parts_of.items()}
    found = {}
    for name, parts in parts_of.items():
        if fitting := [one for one in candidates[name] if _lies_in(one, parts[:-1])]:
            found[name] = _only_one(name, fitting, origin)
    # Where the names' folders do exist, `train/1.jpg` must not come to mean `test/1.jpg`.
    if not any(len(parts_of[name]) > 1 for name in found):
        found |= _match_moved(
            {name: candidates[name] for name in parts_of if name not in found}, found, origin
        )
    return found


def _match_moved(
    candidates: dict[str, list[Picture]], found: dict[str, Picture], origin: str
) -> dict[str, Picture]:
    """Match names whose folders are gone, such as paths on another machine, by as much as is left of them."""
    claimed = {picture: name for name, picture in found.items()}
    moved = {}
    for name, pictures in candidates.items():
        if not pictures:
            continue
        shared = [_shared_end(_parts(name)[:-1], _parts(picture.name)[:-1]) for picture in pictures]
        closest = [picture for picture, count in zip(pictures, shared, strict=True) if count == max(shared)]
        moved[name] = picture = _only_one(name, closest, origin)
        if _parts(rival := claimed.setdefault(picture, name)) != _parts(name):
            cause = f"both '{rival}' and '{name}' could mean {picture.place}."
            raise InputError(f"{cause} Keep the pictures in the folders that the names give.", origin)
    return moved


def _only_one(name: str, pictures: list[Picture], origin: str) -> Picture:
    if len(pictures) > 1:
        spelled = _spelled_parts(name)
        pictures = [one for one in pictures if _spelled_parts(one.name)[-1] == spelled[-1]] or pictures
    for other in pictures[1:]:
        if other.read() != pictures[0].read():
            cause = f"'{name}' could be {pictures[0].place} or {other.place}, which differ."
            raise InputError(f"{cause} Give only one of them, or add its folder to the name.", origin)
    return pictures[0]


def _lies_in(picture: Picture, folders: _Parts) -> bool:
    return not folders or _parts(str(Path(picture.place).absolute()))[:-1][-len(folders) :] == folders


def _shared_end(first: _Parts, second: _Parts) -> int:
    differing = (
        at for at, pair in enumerate(zip(first[::-1], second[::-1], strict=False)) if len(set(pair)) > 1
    )
    return next(differing, min(len(first), len(second)))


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
