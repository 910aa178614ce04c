"""Pictures with their captions, from a caption file and the places of its pictures, or from memory.

The columns are "picture", each `Picture` once in the order of the file, and its one or more "captions".
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset, check_loss
from seqsmith.data.formats.captions import CAPTION_JSON, FLICKR, picture_name
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import DataFile, clean
from seqsmith.data.media.folders import has_suffix, is_tar
from seqsmith.data.media.names import in_other_splits, match_names, pictures_beside
from seqsmith.data.media.pictures import PICTURE_SUFFIXES, Picture, as_picture, find_pictures
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.reader import read_file
from seqsmith.data.schema import Column, Found, Schema
from seqsmith.data.subsets import TEST, choose_subset
from seqsmith.data.table import Table, as_text, table_from_memory, written_lists

# Headers without spaces, underscores and final numbers, the likeliest first.
_PICTURE_HEADERS = """filename imagename imagefile imagefilename imagepath imgpath filepath image img picture
    photo file path name imageid imgid id"""
_CAPTION_HEADERS = "caption captions sentence sentences comment description text raw alttext target"
_SAMPLE_ROWS = 200
_FOUND = "found"  # as a part: the captions whose pictures are there, however few


class CaptionRows(Schema):
    """The rows of a caption file. A "picture" is a name, or the content that a Parquet file holds."""

    columns = (
        Column("picture", "picture's name", "source_column"),
        Column("captions", "caption", "target_column"),
    )
    options = (*TABLE_OPTIONS, "part")
    formats = (CAPTION_JSON, FLICKR, JSON, DELIMITED)
    unit = "captions"
    text_roles = ("captions",)  # a path in memory names its file only as it is spelled
    one_column_remedy = "Give the caption file first, or its --delimiter."

    def from_memory(self, data: Any, options: ReadOptions) -> Dataset:
        return self.from_table(table_from_memory(data), options, in_memory=True).with_info(in_memory=True)

    def from_table(self, table: Table, options: ReadOptions, in_memory: bool = False) -> Dataset:
        if not table.rows:
            return super().from_table(table, options)
        found = self.find_columns(table, options)
        (column,) = found["picture"]
        pictures = [row[column] for row in table.with_absent_as_empty().rows]
        if not in_memory and not any(isinstance(cell, bytes) for cell in pictures):
            pictures = [picture_name(clean(name)) for name in table.texts(column)]
        splits = _columns_called(table.names or [], "split")
        extra = {"split": [as_text(row[splits[0]]) or "" for row in table.rows]} if splits else {}
        columns = {"picture": pictures, "captions": _captions(table, found["captions"])}
        return Dataset(columns, table.lines, table.origin, table.unit, extra=extra)

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        named = _columns_called(cells, f"{_PICTURE_HEADERS} {_CAPTION_HEADERS}")
        return bool(named) and not any(map(_is_picture_name, cells))

    def starts_with_header(self, table: Table) -> bool:
        named = [any(map(_is_picture_name, row)) for row in table.rows[:_SAMPLE_ROWS]]
        return len(named) > 1 and not named[0] and all(named[1:])

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        pictures = chosen["picture"] or _picture_column(table)
        return {"picture": pictures, "captions": chosen["captions"] or _caption_columns(table, pictures)}


class Captions(CaptionRows):
    """The captions whose pictures are found. Paths after the caption file are the places of the pictures.

    If those pictures are of several splits, it reads `part`, or the one whose name starts as `usual`.
    """

    def __init__(self, usual: tuple[str, ...]) -> None:
        self._usual = usual

    def paths(self, data: Any, options: ReadOptions) -> list[str] | None:
        paths = super().paths(data, options)
        if paths is not None:
            first = Path(paths[0])
            if first.is_dir() or is_tar(first) or has_suffix(first.name, PICTURE_SUFFIXES):
                cause = "this is not a caption file. Give the caption file first, then pictures."
                raise InputError(cause, paths[0])
        return paths

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset:
        return read_file(DataFile(paths[0], options.encoding), self, options).with_info(places=paths[1:])

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        places = data.info.get("places", [])
        names = dict.fromkeys(os.fspath(one) for one in data["picture"] if isinstance(one, str | os.PathLike))
        available = find_pictures(places)
        if places:
            found = match_names(names, available, data.origin)
        else:
            found = pictures_beside(names, Path(data.origin).parent)
        pictures = _pictures_of_rows(data, found)
        if not any(pictures):
            seen = f"in {', '.join(places)}, which holds '{available[0].name}'" if places else "beside it"
            fault = f"is {seen}. Name the pictures' folders or tar files after it."
            fault = "exists. Check the paths." if data.info.get("in_memory") else fault
            raise InputError(f"none of its pictures, such as '{data['picture'][0]}', {fault}", data.origin)
        used = set(found.values())
        if unused := [picture for picture in available if picture not in used]:
            logger.info(
                "Pictures that no caption names are left out: %d, such as %s.", len(unused), unused[0].place
            )
        # Karpathy's "restval" is the part of COCO's validation data that is trained on.
        splits = [{"restval": "train"}.get(one, one) for one in data.extra.get("split", [""] * len(data))]
        present = dict.fromkeys(split for split, picture in zip(splits, pictures, strict=True) if picture)
        only_found = options.part == _FOUND and _FOUND not in splits
        part = choose_subset(present, None if only_found else options.part, self._usual, data.origin)
        if not only_found:
            read_splits = present if part is None else [part]
            _check_missing(data, pictures, [row for row, split in enumerate(splits) if split in read_splits])
        rows = [row for row, split in enumerate(splits) if part in (None, split)]
        return _grouped(data.select(rows), [pictures[row] for row in rows])


CAPTIONS = Captions(TEST)


def _check_missing(data: Dataset, pictures: list[Picture | None], rows: list[int]) -> None:
    """Stop if too many pictures of these rows are missing, unless they lie in another split's folder."""
    found, places = len({pictures[row] for row in rows} - {None}), data.info.get("places", [])
    missing = list(dict.fromkeys(os.fspath(data["picture"][row]) for row in rows if pictures[row] is None))
    if len(missing) > found / 10:  # fewer cannot stop it, so they need no search
        elsewhere = in_other_splits(missing, places)
        missing = [name for name in missing if name not in elsewhere]
    if missing:
        cause = f"a picture such as '{missing[0]}' is not found"
        remedy = f"Add them, or give --part {_FOUND} to read only the pictures that are there."
        check_loss(len(missing), found + len(missing), cause, remedy, data.origin)


def _columns_called(names: Sequence[str], headers: str) -> list[int]:
    """The columns that bear the first of the headers that any bears: `caption_1` and `Caption 2` alike."""
    stems = [re.sub(r"[\s_-]|(?<!\d)\d+$", "", clean(name).casefold().rpartition(".")[2]) for name in names]
    best = next((header for header in headers.split() if header in stems), None)
    return [column for column, stem in enumerate(stems) if stem == best]


def _is_picture_name(cell: Any) -> bool:
    return isinstance(cell, str) and has_suffix(picture_name(cell), PICTURE_SUFFIXES)


def _picture_column(table: Table) -> list[int]:
    """The one column of file contents; else of file names; else with a usual header; else none."""
    sample = table.rows[:_SAMPLE_ROWS]
    by_content = (
        [at for at in range(table.width) if sum(fits(row[at]) for row in sample) > len(sample) / 2]
        for fits in (lambda cell: isinstance(cell, bytes), _is_picture_name)
    )
    by_header = _columns_called(table.names or [], _PICTURE_HEADERS)
    by_position = [0] if table.width == 2 and not table.names else []
    return next((columns for columns in (*by_content, by_header, by_position) if len(columns) == 1), [])


def _caption_columns(table: Table, pictures: list[int]) -> list[int]:
    """The columns with a usual header; else the one that does not hold numbers; else none."""
    taken = pictures + _columns_called(table.names or [], "split")
    others = [at for at in range(table.width) if at not in taken and not table.is_empty(at)]
    if not others and table.width > 1:
        raise InputError(
            "it has no column of captions, or all its captions are empty. Fill them in.", table.origin
        )
    if named := [at for at in _columns_called(table.names or [], _CAPTION_HEADERS) if at in others]:
        return named
    sample = table.rows[:_SAMPLE_ROWS]
    worded = [at for at in others if not all(str(row[at]).strip().isdecimal() for row in sample)]
    return worded if len(worded) == 1 else []


def _captions(table: Table, columns: list[int]) -> list[list[str]]:
    """Each row's captions. The cells of a grid may all spell out lists, as pandas writes them."""
    table = table.with_absent_as_empty() if len(columns) > 1 else table
    by_row = zip(*map(table.text_lists, columns), strict=True)
    captions = [[text for cell in cells for text in cell] for cells in by_row]
    lists = table.layout and written_lists([cell.strip() for cells in captions for cell in cells])
    if not lists or not any(lists):
        return captions
    message = "%s: each cell is read as a list of captions. In a JSON file it would stay text."
    logger.info(message, table.origin)
    remaining = iter(lists)
    return [[text for _ in cells for text in next(remaining)] for cells in captions]


def _pictures_of_rows(rows: Dataset, by_name: dict[str, Picture]) -> list[Picture | None]:
    """None where a name was not found. One object, or equal bytes, in several rows is one picture."""
    pictures, given = [], dict[int | bytes, Picture]()
    for value, line in zip(rows["picture"], rows.lines, strict=True):
        if isinstance(value, str | os.PathLike):
            pictures.append(by_name.get(os.fspath(value)))
            continue
        key = value if isinstance(value, bytes) and not rows.info.get("in_memory") else id(value)
        if key not in given:
            given[key] = as_picture(value, f"{rows.origin}, {rows.unit} {line}")
        pictures.append(given[key])
    return pictures


def _grouped(rows: Dataset, pictures: list[Picture | None]) -> Dataset:
    """A row for each picture, at the line of its first caption. What is left out is warned of."""
    captions: dict[Picture, list[str]] = {}
    lines: dict[Picture, int] = {}
    missing: dict[str, int] = {}
    empty = []
    for picture, name, texts, line in zip(
        pictures, rows["picture"], rows.original("captions"), rows.lines, strict=True
    ):
        if picture is None:
            missing.setdefault(str(name), line)
        elif filled := [text.strip() for text in texts if clean(text).strip()]:
            captions.setdefault(picture, []).extend(filled)
            lines.setdefault(picture, line)
        else:
            empty.append(line)
    if not captions:
        raise InputError("the captions of all pictures that were found are empty. Fill them in.", rows.origin)
    found = len(set(filter(None, pictures)))
    check_loss(found - len(captions), found, "a picture's captions are empty", "Fill them in.", rows.origin)
    if missing:
        name, line = next(iter(missing.items()))
        counts = f"{len(missing):,} of the {len(missing) + len(captions):,} pictures"
        example = f"'{name}', {rows.unit} {line}"
        logger.warning("%s: left out %s, which were not found (first %s).", rows.origin, counts, example)
    if empty:
        logger.warning("%s: left out empty captions (%s).", rows.origin, name_lines(empty, rows.unit))
    columns: dict[str, list[Any]] = {"picture": list(captions), "captions": list(captions.values())}
    return replace(rows, columns=columns, lines=list(lines.values()), extra={}, originals={}).normalised(
        ["captions"]
    )
