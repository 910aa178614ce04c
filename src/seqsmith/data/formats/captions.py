"""Caption files and tables to rows of a picture's name and its captions."""

import json
import re
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import check_depth
from seqsmith.core.notices import logger
from seqsmith.data.formats.json import JSON_SUFFIXES, unique_members
from seqsmith.data.io import DataFile, clean, error_at, first_lines, split_lines
from seqsmith.data.media.folders import has_suffix
from seqsmith.data.media.pictures import PICTURE_SUFFIXES
from seqsmith.data.options import ReadOptions
from seqsmith.data.table import Table, as_text, matching_columns, written_lists
from seqsmith.data.tables import is_workbook, table_from_file

_FLICKR_LINE = re.compile(r"\s*+([^\t]+?\.\w+)#\d+(?:\s+(.*))?", re.DOTALL)
_FLICKR_NUMBER = re.compile(r"(?<=\w)#\d+$")
# Headers without spaces, underscores and final numbers, best first.
_PICTURE_HEADERS = """filename imagename imagefile imagefilename imagepath imgpath filepath image img picture
    photo file path name imageid imgid id"""
_CAPTION_HEADERS = "caption captions sentence sentences comment description text raw alttext target"


@dataclass(frozen=True)
class CaptionRows:
    pictures: list[Any]  # names; in memory, also the pictures themselves
    captions: list[list[str]]
    lines: list[int]
    origin: str
    unit: str = "line"
    splits: list[str] = field(default_factory=list)  # of each row, if the file gives them


def parse_caption_file(file: DataFile, settings: ReadOptions) -> CaptionRows:
    if not is_workbook(file) and not (settings.delimiter or settings.source_column or settings.target_column):
        if rows := _from_json_document(file):
            return rows
        if file.suffix != ".csv" and _is_flickr_with_spaces(file):
            return _from_flickr(file, settings)
    is_header = partial(_is_header, settings=settings)
    table = table_from_file(file, is_header, header=settings.header, delimiter=settings.delimiter)
    rows = rows_of_table(table, settings, in_memory=False)
    if file.suffix in JSON_SUFFIXES or not (listed := _listed(rows.captions)):
        return rows
    logger.info("%s: each cell is read as a list of captions. In a JSON file it would stay text.", file.name)
    return replace(rows, captions=listed)


def _listed(captions: list[list[str]]) -> list[list[str]] | None:
    """Each row's captions, if the cells spell out lists of them."""
    lists = written_lists([cell.strip() for cells in captions for cell in cells])
    if not lists or not any(lists):
        return None
    remaining = iter(lists)
    return [[text for _ in cells for text in next(remaining)] for cells in captions]


def rows_of_table(table: Table, settings: ReadOptions, in_memory: bool) -> CaptionRows:
    if not table.rows:
        raise InputError("there are no captions in it.", table.origin)
    picture_column = _picture_column(table, settings)
    caption_columns = _caption_columns(table, settings, picture_column)
    if len(caption_columns) > 1:
        table = table.with_absent_as_empty()
    columns = [table.text_lists(column) for column in caption_columns]
    captions = [[text for cell in cells for text in cell] for cells in zip(*columns, strict=True)]
    if in_memory:
        pictures = [row[picture_column] for row in table.with_absent_as_empty().rows]
    else:
        pictures = [_FLICKR_NUMBER.sub("", name.strip()) for name in table.texts(picture_column)]
    split_columns = _columns_called(table.names or [], "split")[:1]
    splits = [as_text(row[column]) or "" for column in split_columns for row in table.rows]
    return CaptionRows(pictures, captions, table.lines, table.origin, table.unit, splits)


def _is_flickr_with_spaces(file: DataFile) -> bool:
    """Some copies of Flickr8k have a space in place of a few tabs. With all their tabs, they are tables."""
    sample = first_lines(file.text)
    fitting = sum(bool(_FLICKR_LINE.fullmatch(line)) and line[0] not in '"{[' for line in sample)
    return fitting > len(sample) / 2 and any(
        "\t" not in line and _FLICKR_LINE.fullmatch(line) for line in split_lines(file.text)
    )


def _from_flickr(file: DataFile, settings: ReadOptions) -> CaptionRows:
    rows = CaptionRows([], [], [], file.name)
    for number, line in enumerate(split_lines(file.normal_text), 1):
        if match := _FLICKR_LINE.fullmatch(line):
            rows.pictures.append(match[1])
            rows.captions.append([match[2] or ""])
            rows.lines.append(number)
        elif line.strip() and (rows.lines or not (settings.header or _is_header(line.split("\t"), settings))):
            cause = (
                f"{reprlib.repr(line)} is not like the other lines. Write name.jpg#0, a tab and a caption."
            )
            raise InputError(cause, file.name, number)
    return rows


def _from_json_document(file: DataFile) -> CaptionRows | None:
    """COCO's and Karpathy's layouts, and an object of names and captions. Other JSON is read as a table."""
    if not re.match(r"\s*\{", file.text):
        return None
    try:
        document = json.loads(file.text, object_pairs_hook=partial(unique_members, file.name), strict=False)
    except InputError:
        raise
    except (ValueError, RecursionError):
        return None  # JSON Lines, or an error that the reader of tables reports
    check_depth(document, "JSON", file.name)
    read_entry: Callable[[Any], tuple[Any, ...]]
    images, annotations = document.get("images"), document.get("annotations")
    has_images = isinstance(images, list) and bool(images) and isinstance(images[0], dict)
    if has_images and "sentences" in images[0]:
        entries, unit, read_entry = images, "image", _karpathy_entry
    elif has_images and isinstance(annotations, list):
        entries, unit, read_entry = (
            annotations,
            "annotation",
            partial(_coco_entry, _coco_names(images, file.name)),
        )
    elif document and all(has_suffix(key, PICTURE_SUFFIXES) for key in document):
        entries, unit, read_entry = list(document.items()), "item", lambda item: (*item, None)
    else:
        return None
    rows = []
    for number, entry in enumerate(entries, 1):
        try:
            rows.append(list(read_entry(entry)))
        except (KeyError, TypeError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else "it has the wrong form"
            cause = f"{problem} in {reprlib.repr(entry)}. Check that this is a file of captions."
            raise error_at(cause, file.name, unit, number) from None
        except ValueError as error:
            raise error_at(str(error), file.name, unit, number) from None
    table = Table(file.name, ["image", "caption", "split"], rows, list(range(1, len(rows) + 1)), unit)
    return rows_of_table(table, ReadOptions(), in_memory=False)


def _coco_names(images: list[Any], origin: str) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for number, image in enumerate(images, 1):
        if not isinstance(image, dict) or not {"id", "file_name"} <= image.keys():
            raise error_at("it needs an 'id' and a 'file_name'. Add them.", origin, "image", number)
        if (first := names.setdefault(str(image["id"]), image["file_name"])) != image["file_name"]:
            cause = f"its id {image['id']} is also that of '{first}'. Give each picture its own."
            raise error_at(cause, origin, "image", number)
    return names


def _coco_entry(names: dict[str, Any], annotation: Any) -> tuple[Any, ...]:
    if (image := str(annotation["image_id"])) not in names:
        raise ValueError(f"its image_id {image} is not among the 'images'. Add it there.")
    return names[image], annotation["caption"], None


def _karpathy_entry(image: Any) -> tuple[Any, ...]:
    return image["filename"], [sentence["raw"] for sentence in image["sentences"]], image.get("split")


def _columns_called(names: Sequence[str], headers: str) -> list[int]:
    """The columns that bear the first of the headers that any bears: `caption_1` and `Caption 2` alike."""
    stems = [re.sub(r"[\s_-]|(?<!\d)\d+$", "", clean(name).casefold().rpartition(".")[2]) for name in names]
    best = next((header for header in headers.split() if header in stems), None)
    return [column for column, stem in enumerate(stems) if stem == best]


def _is_header(cells: Sequence[str], settings: ReadOptions) -> bool:
    chosen = (settings.source_column, settings.target_column)
    if any(choice and not choice.isdecimal() and matching_columns(cells, choice) for choice in chosen):
        return True
    named = _columns_called(cells, f"{_PICTURE_HEADERS} {_CAPTION_HEADERS}")
    return bool(named) and not any(map(_is_picture_name, cells))


def _is_picture_name(cell: Any) -> bool:
    return isinstance(cell, str) and has_suffix(_FLICKR_NUMBER.sub("", cell.strip()), PICTURE_SUFFIXES)


def _picture_column(table: Table, settings: ReadOptions) -> int:
    if settings.source_column:
        return table.find_column(settings.source_column, "--source-column")
    sample = table.rows[:200]
    counts = [sum(_is_picture_name(row[column]) for row in sample) for column in range(table.width)]
    by_content = [column for column, count in enumerate(counts) if count > len(sample) / 2]
    by_header = _columns_called(table.names or [], _PICTURE_HEADERS)
    for columns in (by_content, by_header, [0] if table.width == 2 and not table.names else []):
        if len(columns) == 1:
            return columns[0]
    raise _undecided(table, "names the pictures", "--source-column")


def _caption_columns(table: Table, settings: ReadOptions, picture_column: int) -> list[int]:
    if settings.target_column:
        return [table.find_column(settings.target_column, "--target-column")]
    others = [at for at in range(table.width) if at != picture_column and not table.is_empty(at)]
    if not others and table.width > 1:
        raise InputError("all its captions are empty. Fill them in.", table.origin)
    if named := [at for at in _columns_called(table.names or [], _CAPTION_HEADERS) if at in others]:
        return named
    worded = [at for at in others if not all(str(row[at]).strip().isdecimal() for row in table.rows[:200])]
    if len(worded) == 1:
        return worded
    raise _undecided(table, "holds the captions", "--target-column")


def _undecided(table: Table, role: str, flag: str) -> InputError:
    if table.width < 2:
        cause = (
            "each line needs a picture's name and a caption. Give the caption file first, or its --delimiter."
        )
        return InputError(cause, table.origin)
    cause = f"cannot tell which column {role}. Found {table.describe_columns()}. Choose with {flag}."
    return InputError(cause, table.origin)
