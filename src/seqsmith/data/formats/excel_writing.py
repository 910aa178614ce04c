"""Writing Excel workbooks in which text is never a formula."""

import datetime
import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from xml.sax.saxutils import escape

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.data.io import DataFile

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_ROW = re.compile(r"<((?:\w+:)?)row\b([^>]*?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(r"<((?:\w+:)?)c\b([^>]*?)(?:/>|>(.*?)</\1c>)", re.DOTALL)
_COLUMN = re.compile(r"""\sr=["']([A-Z]+)""")
_MERGED_UP_TO = re.compile(r"""<(?:\w+:)?mergeCell ref=["']\w+:([A-Z]+)""")
_DIMENSION = re.compile(r"""(<(?:\w+:)?dimension ref=["'](?:[A-Z]+\d+:)?)([A-Z]+)""")
_OTHER_FORMAT = "Write CSV, JSON Lines or Parquet instead."


def has_type_for(value: Any) -> bool:
    """Whether a cell can hold this value without loss, other than as text."""
    if isinstance(value, datetime.date | datetime.time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _MOST_DIGITS
    return value is None or (isinstance(value, float) and math.isfinite(value))


def check_size(rows: Iterable[Sequence[Any]], path: Path) -> None:
    for number, row in enumerate(rows, 1):
        if number > _MOST_ROWS or len(row) + 2 > _MOST_COLUMNS:
            limit = f"{_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns"
            raise InputError(f"a sheet holds at most {limit}. {_OTHER_FORMAT}", path)
        for value in row:
            if isinstance(value, str):
                _escaped(value, number, path)


def _escaped(text: str, row: int, path: Path | str) -> str:
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > _MOST_CHARACTERS:
        cause = f"row {row:,} has a text of over {_MOST_CHARACTERS:,} characters, which no cell holds."
        raise InputError(f"{cause} {_OTHER_FORMAT}", path)
    return text


def write_workbook(rows: Iterable[Sequence[Any]], file: BinaryIO, path: Path) -> None:
    openpyxl = require("openpyxl")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def text_cell(text: str) -> Any:
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    try:
        for number, row in enumerate(rows, 1):
            sheet.append(
                [text_cell(_escaped(one, number, path)) if isinstance(one, str) else one for one in row]
            )
    finally:  # saving also removes openpyxl's temporary file
        book.save(file)


def extend_sheet(
    source: DataFile, part: str, cells: Mapping[int, Sequence[Any]], header: int | None, file: BinaryIO
) -> None:
    """Copy a workbook, with `cells` added after the last column that a sheet uses, by row number.

    The sheet's XML is edited, since openpyxl would drop charts, pictures and the results of formulas.
    """
    with zipfile.ZipFile(io.BytesIO(source.content)) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            content = old.read(member)
            if member.filename == part:
                xml = _extended(content.decode(errors="surrogateescape"), cells, header, source.name)
                content = xml.encode(errors="surrogateescape")
            new.writestr(member, content)


def _extended(xml: str, cells: Mapping[int, Sequence[Any]], header: int | None, origin: str) -> str:
    """A column whose cells are only formatted is free, as all those up to Z are in an online sheet."""
    utils = require("openpyxl").utils
    letters, index = utils.get_column_letter, utils.column_index_from_string

    def by_column(row: re.Match[str]) -> Iterator[tuple[int, re.Match[str]]]:
        column = 0
        for cell in _CELL.finditer(row[3] or ""):
            column = index(named[1]) if (named := _COLUMN.search(cell[2])) else column + 1
            yield column, cell

    filled = (column for row in _ROW.finditer(xml) for column, cell in by_column(row) if cell[3])
    width = max(chain(filled, map(index, _MERGED_UP_TO.findall(xml))), default=0)
    last, number = width + max(map(len, cells.values()), default=0), 0
    if last > _MOST_COLUMNS:
        raise InputError(f"its sheet has no room for more columns. {_OTHER_FORMAT}", origin)

    def extended(row: re.Match[str]) -> str:
        nonlocal number
        prefix, attributes = row[1], re.sub(r"""\sspans=["'][^"']*.""", "", row[2])
        number = int(_attribute("r", attributes) or number + 1)
        if number not in cells:
            return row[0]
        old = dict(by_column(row))
        like = [cell for cell in old.values() if cell[3]][-1:] if number == header else []  # its look goes on
        style = next((f' s="{own}"' for cell in like if (own := _attribute("s", cell[2]))), "")
        written = {column: cell[0] for column, cell in old.items()}
        for column, value in enumerate(cells[number], width + 1):
            start = f'<{prefix}c r="{letters(column)}{number}"{style}'
            if isinstance(value, str):
                text = escape(_escaped(value, number, origin))
                text = f'<{prefix}t xml:space="preserve">{text}</{prefix}t>'
                written[column] = f'{start} t="inlineStr"><{prefix}is>{text}</{prefix}is></{prefix}c>'
            elif value is not None:
                kind, value = ("b", int(value)) if isinstance(value, bool) else ("n", value)
                written[column] = f'{start} t="{kind}"><{prefix}v>{value}</{prefix}v></{prefix}c>'
        content = "".join(written[column] for column in sorted(written))
        return f"<{prefix}row{attributes}>{content}</{prefix}row>"

    xml = _ROW.sub(extended, xml)
    return _DIMENSION.sub(lambda found: found[1] + letters(max(last, index(found[2]))), xml, count=1)


def _attribute(name: str, attributes: str) -> str | None:
    found = re.search(rf"""\s{name}=["'](\d+)""", attributes)
    return found and found[1]
