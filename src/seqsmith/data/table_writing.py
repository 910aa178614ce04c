"""Writing a table back with columns added, as CSV, TSV, xlsx, JSON or Parquet."""

import base64
import codecs
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any, BinaryIO

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.files import OutputFile
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats import excel_writing
from seqsmith.data.formats.excel import EXCEL
from seqsmith.data.formats.json import JSON_SUFFIXES
from seqsmith.data.io import FilePath, format_suffix
from seqsmith.data.table import WrittenInteger, WrittenNumber, as_text, is_blank, plain
from seqsmith.data.whole_table import WholeTable, distinct_names

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_PACKAGES = {".parquet": "pyarrow.parquet", **dict.fromkeys(EXCEL.suffixes, "openpyxl")}
# An amount or a phone number, as in `-$5`, `-1.200,00 €`, `-5 EUR`, `-1e-5` or `+1 (555) 010-9999 x12`.
_FIGURES = r"[\d \xa0\u202f.,'’()/%$¢-¥฿\u20a0-\u20cf-]++(?:[eE][-+]?\d+|(?<=[\d\s])[^\W\d]{1,3}\.? ?\d*)?"
# Where a spreadsheet would start to compute: at the start of a cell, but for those and for @names; and at a
# call within it, in case it splits the cells elsewhere.
_FORMULA = re.compile(
    rf'^(?=["\s]*+(?:[=＝]|[-+＋－](?!\W*+$|(?=\W*+\d){_FIGURES}$)|[@＠][^\s(|]*+[(|]))'
    r"|(?<=[;\t\r\n])(?= *+[-+=@][^\s;(|]{0,200}+[(|])"
)
_UNWRITABLE_IN_JSON = re.compile("[\x85\u2028\u2029\ud800-\udfff]")  # line breaks to some, or not in UTF-8


@dataclass(frozen=True)
class NewColumns:
    """Their names, and their cells for each line that has any. `separator` joins a list in a grid."""

    names: Sequence[str]
    cells: Mapping[int, Sequence[Any]]
    separator: str = ", "

    def at(self, line: int) -> Sequence[Any]:
        return self.cells.get(line) or [None] * len(self.names)

    def flat(self, line: int) -> list[Any]:
        return [self._joined(cell) if isinstance(cell, list) else cell for cell in self.at(line)]

    def _joined(self, items: list[Any]) -> str:
        are_records = any(isinstance(item, Mapping) for item in items)
        return json_text(items) if are_records else self.separator.join(map(text_of, items))


class TableFile:
    """A file for a table, whose extension names the format. Make it before slow work, as an `OutputFile`."""

    def __init__(self, path: FilePath, inputs: object, overwrite: bool) -> None:
        self._file, self._suffix = OutputFile(path, inputs, overwrite), format_suffix(path)
        is_known = self._suffix in (*_DELIMITERS, *JSON_SUFFIXES, *_PACKAGES)
        if not is_known or self._file.path.suffix.lower() not in (self._suffix, ".gz"):
            cause = "--out takes a table. End its name in .csv, .tsv, .xlsx, .jsonl, .json or .parquet."
            raise InputError(cause, path)
        if self._suffix in _PACKAGES:
            require(_PACKAGES[self._suffix], str(path))

    def check(self, whole: WholeTable) -> None:
        """Refuse a table that the format cannot hold."""
        if self._suffix == ".xlsm" and not self._extends_workbook(whole):
            raise InputError("the input has no macros. End this name in .xlsx.", self._file.path)
        if self._suffix in EXCEL.suffixes and not self._extends_workbook(whole):
            excel_writing.check_size(_grid(whole, NewColumns((), {})), self._file.path)

    def write(self, whole: WholeTable, new: NewColumns) -> None:
        path = self._file.path
        if whole.other_sheets and not self._extends_workbook(whole):
            logger.info("%s holds only the sheet '%s'.", path, whole.table.sheet)
        with self._file.open() as file:
            if self._extends_workbook(whole):
                assert whole.file is not None and whole.sheet_part is not None
                cells = {line: new.flat(line) for line in new.cells}
                header = whole.table.header_line
                cells |= {header: list(new.names)} if header else {}
                excel_writing.extend_sheet(whole.file, whole.sheet_part, cells, header, file)
            elif self._suffix in EXCEL.suffixes:
                rows = ([_for_excel(cell) for cell in row] for row in _grid(whole, new))
                excel_writing.write_workbook(rows, file, path)
            elif self._suffix in _DELIMITERS:
                self._write_delimited(whole, new, file)
            elif self._suffix in JSON_SUFFIXES:
                lines = map(json_text, self._records(whole, new))
                if self._suffix == ".json":
                    lines = iter(["[", ",\n".join(lines), "]"])  # type: ignore[assignment]
                file.writelines(f"{line}\n".encode() for line in lines)
            else:
                self._write_parquet(whole, new, file)

    def _extends_workbook(self, whole: WholeTable) -> bool:
        """Excel refuses a workbook with macros under a name for one without, and the reverse."""
        if whole.file is None or whole.sheet_part is None or self._suffix not in EXCEL.suffixes:
            return False
        return (whole.file.suffix == ".xlsm") == (self._suffix == ".xlsm")

    def _write_delimited(self, whole: WholeTable, new: NewColumns, file: BinaryIO) -> None:
        """A text file's separator, line ends and byte-order mark are kept."""
        delimiter, source = _DELIMITERS[self._suffix], whole.file if whole.delimiter else None
        if source and source.suffix == self._suffix and whole.delimiter in (",", ";", "|", "\t"):
            delimiter = whole.delimiter
        rows, guarded = [], []
        for number, row in enumerate(_grid(whole, new), 1):
            texts = list(map(text_of, row))
            rows.append([_FORMULA.sub("'", text) for text in texts])
            guarded += [number] * (rows[-1] != texts)
        if guarded:
            message = "%s: an apostrophe keeps text from running as a formula (%s). Other formats need none."
            logger.warning(message, self._file.path, name_lines(guarded, "row"))
        if whole.sheet_part or (source and not _is_plain_utf8(source.content)):
            file.write(codecs.BOM_UTF8)  # by which Excel knows the encoding
        end = "\r\n" if source and b"\r\n" in source.content[:65536] else "\n"
        stream = codecs.getwriter("utf-8")(file, "backslashreplace")
        if delimiter == "\t" and not _needs_quotes(rows, whole):
            for row in rows:
                stream.write("\t".join(row) + end)
        else:
            csv.writer(_RowEnds(stream, end), delimiter=delimiter).writerows(rows)

    def _records(self, whole: WholeTable, new: NewColumns) -> Iterator[dict[str, Any]]:
        names, table = whole.names or [], whole.table
        keys = distinct_names([*names, *[""] * whole.width][: whole.width])
        first = table.header_line or next(iter(table.lines), 0)
        if title := [at for at, row in whole.rows.items() if at < first and not all(map(is_blank, row))]:
            logger.info("%s has no place for the title (%s).", self._file.path, name_lines(title, table.unit))
        for line, row in whole.rows.items():
            if line >= first and line != table.header_line:
                own = row if isinstance(row, Mapping) else zip(keys, _padded(row, len(keys)), strict=True)
                yield dict(own) | dict(zip(new.names, new.at(line), strict=True))

    def _write_parquet(self, whole: WholeTable, new: NewColumns, file: BinaryIO) -> None:
        if (table := whole.arrow) is None:
            records = list(self._records(whole, new))
            keys = dict.fromkeys(chain(*records) if records else distinct_names(whole.names or []))
            columns = {key: [record.get(key) for record in records] for key in keys if key not in new.names}
            table = require("pyarrow").table({key: _arrow_array(cells) for key, cells in columns.items()})
            added = [[record[name] for record in records] for name in new.names]
        else:
            added = [[new.at(line)[at] for line in whole.rows] for at in range(len(new.names))]
        for name, cells in zip(new.names, added, strict=True):
            table = table.append_column(name, _arrow_array(cells))
        require("pyarrow.parquet").write_table(table, file)


@dataclass(frozen=True)
class _RowEnds:
    """The csv module quotes only the line breaks that its rows end in, so they end in both until here."""

    stream: Any
    end: str

    def write(self, row: str) -> None:
        self.stream.write(row.removesuffix("\r\n") + self.end)


def _grid(whole: WholeTable, new: NewColumns) -> Iterator[list[Any]]:
    """All rows with the header, each with its new cells."""
    names, width, header = whole.names, whole.width, whole.table.header_line
    if names and header is None:
        yield [*names, *new.names]
    for line, row in whole.rows.items():
        cells = list(map(row.get, names or ())) if isinstance(row, Mapping) else _padded(row, width)
        yield [*cells, *(new.names if line == header else new.flat(line))]


def _padded(row: Sequence[Any], width: int) -> list[Any]:
    return [*row[:width], *[None] * (width - len(row))]


def _is_plain_utf8(content: bytes) -> bool:
    return not content.startswith(codecs.BOM_UTF8) and content.decode(errors="ignore").encode() == content


def _needs_quotes(rows: Iterable[Sequence[str]], whole: WholeTable) -> bool:
    """Between tabs, quotation marks stay bare if they came so."""
    text = "".join(chain.from_iterable(rows))
    if any(mark in text for mark in "\t\r\n"):
        return True
    if whole.file is None or whole.delimiter != "\t":
        return '"' in text
    return whole.file.text.count('"') != sum(cell.count('"') for row in whole.rows.values() for cell in row)


def text_of(value: Any) -> str:
    """A cell of any type as text. A list or a mapping becomes JSON."""
    if isinstance(value, str):
        return value
    value = plain(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping | list | tuple):
        return json_text(value)
    return str(value) if (text := as_text(value)) is None else text


def json_text(value: Any) -> str:
    """JSON in which numbers keep their spelling. A missing value is null, and a date is text."""
    value = plain(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json_text(str(key))}: {json_text(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, WrittenNumber) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    if not (text := text_of(value)) and not isinstance(value, str | bytes):
        return "null"
    return _UNWRITABLE_IN_JSON.sub(
        lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)
    )


def _typed(value: Any) -> Any:
    """With JSON's numbers as Python's, and None for whatever is missing."""
    value = plain(value)
    if isinstance(value, WrittenNumber):
        return int(value) if isinstance(value, WrittenInteger) and len(value) < 4000 else float(value)
    if isinstance(value, Mapping):
        return {key: _typed(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_typed, value))
    return value if isinstance(value, str) or as_text(value) != "" else None


def _for_excel(value: Any) -> Any:
    return typed if excel_writing.has_type_for(typed := _typed(value)) else text_of(value)


def _arrow_array(cells: Sequence[Any]) -> Any:
    """A column whose values have no one type becomes text."""
    arrow, values = require("pyarrow"), list(map(_typed, cells))
    try:
        array = arrow.array(values)
        if "struct<>" not in str(array.type):  # which Parquet cannot store
            return array
    except (arrow.ArrowException, OverflowError, TypeError, UnicodeError):
        pass
    texts = (text_of(cell).encode(errors="backslashreplace").decode() for cell in cells)
    return arrow.array([None if value is None else text for value, text in zip(values, texts, strict=True)])
