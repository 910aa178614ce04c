"""Pictures with their captions, from a caption file and the places of its pictures, or from memory."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.captions import CaptionRows, parse_caption_file, rows_of_table
from seqsmith.data.io import DataFile, as_paths
from seqsmith.data.media.folders import has_suffix
from seqsmith.data.media.names import match_names, pictures_beside
from seqsmith.data.media.pictures import PICTURE_SUFFIXES, Picture, as_picture, find_pictures, is_tar
from seqsmith.data.options import ReadOptions
from seqsmith.data.table import table_from_memory

_DETECT = ReadOptions()


@dataclass(frozen=True)
class Captioned:
    """Each picture once, in the order of the captions, with at least one caption."""

    pictures: list[Picture]
    captions: list[list[str]]
    lines: list[int]  # where each picture's first caption is
    origin: str
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.pictures)

    def select(self, indices: Iterable[int]) -> Self:
        """The examples at these positions, in this order."""
        chosen = list(indices)
        return replace(
            self,
            pictures=[self.pictures[index] for index in chosen],
            captions=[self.captions[index] for index in chosen],
            lines=[self.lines[index] for index in chosen],
        )

    def digest(self) -> str:
        """A hash of the pictures' content, their captions and their order, wherever they are kept."""
        digest = hashlib.sha256()
        for picture, captions in zip(self.pictures, self.captions, strict=True):
            try:
                content = hashlib.sha256(picture.read()).hexdigest()
            except InputError:  # reported when its features are computed
                content = None
            digest.update(json.dumps([content, captions]).encode())
        return digest.hexdigest()


def read_captioned(data: Any, settings: ReadOptions = _DETECT) -> Captioned:
    """The captions whose pictures are found. `Captioned` passes as it is."""
    if isinstance(data, Captioned):
        return data
    paths = as_paths(data)
    if paths is None:
        return _from_memory(data, settings)
    caption_file, places = Path(paths[0]), paths[1:]
    if caption_file.is_dir() or is_tar(caption_file) or has_suffix(caption_file.name, PICTURE_SUFFIXES):
        raise InputError("this is not a caption file. Give the caption file first, then pictures.", paths[0])
    rows = parse_caption_file(DataFile(paths[0], settings.encoding), settings)
    names = dict.fromkeys(rows.pictures)
    pictures = find_pictures(places)
    found = (
        match_names(names, pictures, rows.origin) if places else pictures_beside(names, caption_file.parent)
    )
    if not found:
        seen = f"in {', '.join(places)}, which holds '{pictures[0].name}'" if places else "beside it"
        cause = f"none of its pictures, such as '{rows.pictures[0]}', is {seen}."
        raise InputError(f"{cause} Name the pictures' folders or tar files after it.", rows.origin)
    captioned = _grouped(rows, [found.get(name) for name in rows.pictures])
    used = set(found.values())
    if unused := [picture for picture in pictures if picture not in used]:
        logger.info(
            "Pictures that no caption names are left out: %d, such as %s.", len(unused), unused[0].place
        )
    return captioned


def _from_memory(data: Any, settings: ReadOptions) -> Captioned:
    rows = rows_of_table(table_from_memory(data), settings, in_memory=True)
    pictures: list[Picture | None] = []
    seen: dict[int, Picture] = {}  # one object in several rows is one picture
    for value, line in zip(rows.pictures, rows.lines, strict=True):
        if isinstance(value, str | os.PathLike):
            pictures.append(next(iter(pictures_beside([os.fspath(value)], Path()).values()), None))
            continue
        if id(value) not in seen:
            seen[id(value)] = as_picture(value, f"{rows.origin}, {rows.unit} {line}")
        pictures.append(seen[id(value)])
    if not any(pictures):
        cause = f"none of its pictures, such as '{rows.pictures[0]}', exists. Check the paths."
        raise InputError(cause, rows.origin)
    return _grouped(rows, pictures)


def _grouped(rows: CaptionRows, pictures: list[Picture | None]) -> Captioned:
    captions: dict[Picture, list[str]] = {}
    lines: dict[Picture, int] = {}
    missing: dict[str, int] = {}
    empty = []
    for picture, name, texts, line in zip(pictures, rows.pictures, rows.captions, rows.lines, strict=True):
        if picture is None:
            missing.setdefault(str(name), line)
        elif filled := [text.strip() for text in texts if text.strip()]:
            captions.setdefault(picture, []).extend(filled)
            lines.setdefault(picture, line)
        else:
            empty.append(line)
    if not captions:
        raise InputError("the captions of all pictures that were found are empty. Fill them in.", rows.origin)
    if missing:
        name, line = next(iter(missing.items()))
        counts = f"{len(missing):,} of the {len(missing) + len(captions):,} pictures"
        example = f"'{name}', {rows.unit} {line}"
        logger.warning("%s: left out %s, which were not found (first %s).", rows.origin, counts, example)
    if empty:
        logger.warning("%s: left out empty captions (%s).", rows.origin, name_lines(empty, rows.unit))
    splits = {split for picture, split in zip(pictures, rows.splits, strict=False) if picture and split}
    if len(splits) > 1:
        cause = f"the splits {', '.join(sorted(splits))} are read as one"
        logger.warning("%s: %s. Give each its own caption file or folder of pictures.", rows.origin, cause)
    return Captioned(list(captions), list(captions.values()), list(lines.values()), rows.origin, rows.unit)
