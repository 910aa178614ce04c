"""A data file without some of its examples, and otherwise as it was."""

import copy
import io
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import held_notices
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.editable import EditableText
from seqsmith.data.formats.excel import ZIP_MAGIC
from seqsmith.data.io import DataFile

_UNIT_END = re.compile(r"</(tu|trans-unit|unit)>")  # of TMX and XLIFF


def without_lines(file: DataFile, lines: Collection[int], encoding: str | None) -> bytes:
    """With the file's own encoding and line ends. Lines count from 1."""
    text = EditableText(file.content, file.name, encoding)
    starts = [0, *text.line_ends()]
    return text.edited((starts[at - 1], starts[at], "") for at in sorted(lines) if at < len(starts))


def without_examples(
    file: DataFile, dropped: Collection[int], read: Callable[[DataFile], Dataset], encoding: str | None
) -> bytes:
    """The file without the examples at these lines, rows or items.

    Only an example's start is known, so the result is read back, to be sure that it holds just the others.
    """
    with held_notices():
        data = read(file)
        kept = data.select(row for row, line in enumerate(data.lines) if line not in dropped)
        for content in _attempts(file, data, dropped, encoding) if dropped else ():
            pruned = copy.copy(file)
            pruned.content = content
            vars(pruned).pop("text", None)
            with suppress(InputError):
                if _cells(read(pruned)) == _cells(kept):
                    return content
    if dropped:
        cause = "examples cannot be taken out of this file without changing others."
        raise InputError(f"{cause} Leave --out out, and remove them by hand.", file.name)
    return file.content


def _cells(data: Dataset) -> list[str]:
    return [repr(row) for row in zip(*data.columns.values(), strict=True)]


def _attempts(
    file: DataFile, data: Dataset, dropped: Collection[int], encoding: str | None
) -> Iterable[bytes]:
    if data.unit == "line":
        extents = _extents(file.text.split("\n"), sorted(set(data.lines)), dropped)
        return (without_lines(file, lines, encoding) for lines in extents)
    if data.unit == "row":
        return (_workbooks if file.content.startswith(ZIP_MAGIC) else _parquet)(file, dropped)
    return _json_documents(file, dropped, encoding)


def _extents(lines: Sequence[str], starts: list[int], dropped: Collection[int]) -> Iterator[set[int]]:
    """The lines that these examples may take: each its own; its paragraph; or all up to the next example."""

    def cut(first_and_end: Callable[[int], tuple[int, int]]) -> set[int]:
        return {line for start in dropped for line in range(*first_and_end(start))}

    def paragraph(start: int) -> tuple[int, int]:
        after = bisect_right(blanks, start)
        return blanks[after - 1] + 1, blanks[after] + 1

    def up_to_next(start: int) -> tuple[int, int]:
        end = next(iter(starts[(after := bisect_right(starts, start)) : after + 1]), len(lines) + 1)
        return start, next((at + 1 for at in range(start, end) if _UNIT_END.search(lines[at - 1])), end)

    blanks = [0, *(at for at, line in enumerate(lines, 1) if not line.strip()), len(lines) + 1]
    are_paragraphs = len({bisect_right(blanks, start) for start in starts}) == len(starts)
    if are_paragraphs:
        yield cut(paragraph)
    yield set(dropped)
    yield cut(up_to_next)


def _workbooks(file: DataFile, dropped: Collection[int]) -> Iterator[bytes]:
    """The workbook with each of its sheets pruned in turn. Formulas become their values."""
    openpyxl = require("openpyxl", file.name)
    for title in openpyxl.load_workbook(io.BytesIO(file.content), read_only=True).sheetnames:
        book, gone, saved = openpyxl.load_workbook(io.BytesIO(file.content), data_only=True), 0, io.BytesIO()
        sheet = book[title]
        height, last = sheet.max_row, openpyxl.utils.get_column_letter(sheet.max_column)
        for row in range(1, height + 1):
            gone += row in dropped
            if gone and row not in dropped:
                sheet.move_range(f"A{row}:{last}{row}", rows=-gone)
        sheet.delete_rows(height - gone + 1, gone)
        book.save(saved)
        yield saved.getvalue()


def _parquet(file: DataFile, dropped: Collection[int]) -> Iterator[bytes]:
    parquet, saved = require("pyarrow.parquet", file.name), io.BytesIO()
    table = parquet.read_table(io.BytesIO(file.content))
    parquet.write_table(table.filter([row not in dropped for row in range(1, len(table) + 1)]), saved)
    yield saved.getvalue()


def _json_documents(file: DataFile, dropped: Collection[int], encoding: str | None) -> Iterator[bytes]:
    """An array of examples, which may be a member of an object."""

    def pruned(value: object) -> object:
        if not isinstance(value, list):
            return value
        return [item for at, item in enumerate(value, 1) if at not in dropped]

    with suppress(ValueError):
        document = json.loads(file.text, strict=False)
        members = document.items() if isinstance(document, dict) else ()
        for one in (pruned(document), *(document | {key: pruned(value)} for key, value in members)):
            yield f"{json.dumps(one, ensure_ascii=False, indent=2)}\n".encode(encoding or "utf-8")
