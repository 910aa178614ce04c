"""Caption files that are not tables: Flickr's lines, and the JSON of COCO, of Karpathy and by name.

Each gives rows of a "picture", which is a name, and its "captions".
"""

import json
import re
import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import check_depth
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.delimited import DELIMITED
from seqsmith.data.formats.json import JSON, unique_members
from seqsmith.data.io import DataFile, error_at, first_lines, split_lines
from seqsmith.data.media.folders import has_suffix
from seqsmith.data.media.pictures import PICTURE_SUFFIXES
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Rows, Schema
from seqsmith.data.table import Table, as_text

_FLICKR_LINE = re.compile(r"\s*+([^\t]+?\.\w+)#\d+(?:\s+(.*))?", re.DOTALL)
_FLICKR_NUMBER = re.compile(r"(?<=\w)#\d+$")


def picture_name(cell: str) -> str:
    """The name in a cell, without the caption's number that Flickr appends, as in `dog.jpg#0`."""
    return _FLICKR_NUMBER.sub("", cell.strip())


def _asks_for_a_table(options: ReadOptions) -> bool:
    return bool(options.delimiter or options.source_column or options.target_column)


def _is_flickr_with_spaces(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Some copies of Flickr8k have a space in place of a few tabs. With all their tabs, they are tables."""
    if file.suffix == ".csv" or _asks_for_a_table(options):
        return False
    sample = first_lines(file.text)
    fitting = sum(bool(_FLICKR_LINE.fullmatch(line)) and line[0] not in '"{[' for line in sample)
    return fitting > len(sample) / 2 and any(
        "\t" not in line and _FLICKR_LINE.fullmatch(line) for line in split_lines(file.text)
    )


def _read_flickr(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    rows = []
    for number, line in enumerate(split_lines(file.normal_text), 1):
        if match := _FLICKR_LINE.fullmatch(line):
            rows.append((number, match[1], [match[2] or ""]))
        elif line.strip() and (rows or not (options.header or schema.is_header(line.split("\t"), options))):
            remedy = "Write name.jpg#0, a tab and a caption."
            raise InputError(f"{reprlib.repr(line)} is not like the other lines. {remedy}", file.name, number)
    return Dataset.from_rows(("picture", "captions"), rows, file.name)


FLICKR = Format(_is_flickr_with_spaces, _read_flickr)


def _opens_with_object(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    return not _asks_for_a_table(options) and re.match(r"\s*\{", file.text) is not None


def _read_object(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    """Only parsing tells a layout of captions from a table, so any other content is read as a table."""
    if (captions := _read_layout(file)) is not None:
        return captions
    return (JSON if JSON.matches(file, schema, options) else DELIMITED).read(file, schema, options)


CAPTION_JSON = Format(_opens_with_object, _read_object)


def _read_layout(file: DataFile) -> Dataset | None:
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
        entries, unit = annotations, "annotation"
        read_entry = partial(_coco_entry, _coco_names(images, file.name))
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
    columns: dict[str, list[Any]] = {
        "picture": list(map(picture_name, table.texts(0))),
        "captions": table.text_lists(1),
    }
    splits = [as_text(split) or "" for *_, split in rows]
    return Dataset(columns, table.lines, file.name, unit, extra={"split": splits})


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
