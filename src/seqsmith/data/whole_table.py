"""A table of inputs, with all that reading it for a model leaves out or changes, to write it back."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqsmith.core.extras import require
from seqsmith.data.formats import EXCEL, PARQUET
from seqsmith.data.formats.delimited import split_file, table_in_rows
from seqsmith.data.formats.excel import unescaped
from seqsmith.data.formats.json import holds_json, read_records
from seqsmith.data.formats.lines import holds_table, is_text_table
from seqsmith.data.formats.number_formats import shown
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Schema
from seqsmith.data.table import Records, Table, as_text, is_blank, is_collection

_PADDED = re.compile(r"0\d")


@dataclass(frozen=True)
class WholeTable:
    """`table` is what the model reads. `rows` are the cells as they came, by the same line numbers.

    A row is a list or a mapping. In a grid, there are also the header, any title and the empty rows.
    """

    table: Table
    rows: Mapping[int, Any]
    file: DataFile | None = None
    delimiter: str | None = None  # of a text file
    sheet_part: str | None = None  # the sheet's file within a workbook
    other_sheets: Sequence[str] = ()
    arrow: Any = None  # a Parquet file's typed columns

    @classmethod
    def of(cls, table: Table) -> "WholeTable":
        """A table in memory, whose cells are as they came."""
        keys = table.names and distinct_names(table.names)
        rows = (dict(zip(keys, row, strict=True)) if keys else row for row in table.rows)
        return cls(table, dict(zip(table.lines, rows, strict=True)))

    @property
    def names(self) -> list[str] | None:
        """Those of the header as written, or the keys of all records."""
        if self.table.header_line is not None:
            return [as_text(cell) or "" for cell in self.rows[self.table.header_line]]
        if self.arrow is not None:
            return self.arrow.column_names
        keys = (key for row in self.rows.values() if isinstance(row, Mapping) for key in row)
        return list(dict.fromkeys(keys)) or self.table.names

    @property
    def width(self) -> int:
        """The number of columns, without empty ones at the end that the model's table lacks too."""
        if self.table.layout is None:
            return len(self.names or ()) or self.table.width
        width = self.table.width
        for row in self.rows.values():
            width = max([width, *(at + 1 for at in range(width, len(row)) if not is_blank(row[at]))])
        return width


def distinct_names(names: Sequence[str]) -> list[str]:
    """A column without a name gets its number, and a name that was used before gets `_2`."""
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        stem = name = name or f"column_{number}"
        count = 1
        while name in distinct:
            name = f"{stem}_{(count := count + 1)}"
        distinct[name] = None
    return list(distinct)


def read_whole(
    file: DataFile, schema: Schema, options: ReadOptions, tabs_are_columns: bool
) -> WholeTable | None:
    """None if the file is no table. Without `tabs_are_columns`, a TSV file needs a header to be one."""
    if EXCEL.matches(file, schema, options):
        return _workbook(file, schema, options)
    if PARQUET.matches(file, schema, options):
        records = PARQUET.read(file, schema, options)
        assert isinstance(records, Records)
        stored = require("pyarrow.parquet").ParquetFile(require("pyarrow").BufferReader(file.content))
        arrow = stored.read(use_threads=False)
        same = arrow.column_names == list(next(iter(records.items), ()))  # or it has an index of pandas
        rows = dict(zip(records.lines, records.items if same else arrow.to_pylist(), strict=True))
        return WholeTable(records.table().with_absent_as_empty(), rows, file, arrow=arrow)
    if options.format in ("lines", "conll", "conllu"):
        return None
    if not (holds_table(file, schema, options) or (tabs_are_columns and is_text_table(file.name, options))):
        return None
    if holds_json(file, schema, options):
        records = read_records(file)
        lines = list(range(1, len(records.items) + 1))  # several records may share a line
        if len(set(records.lines)) < len(lines):
            records = Records(records.items, lines, records.origin, "item")
        items = (item if is_collection(item) else [item] for item in records.items)
        rows = dict(zip(records.lines, items, strict=True))
        return WholeTable(records.table().with_absent_as_empty(), rows, file)
    grid, delimiter = split_file(file, schema, options)
    table = table_in_rows([(line, list(cells)) for line, cells in grid], file, schema, options)
    return WholeTable(table, dict(grid), file, delimiter)


def _workbook(file: DataFile, schema: Schema, options: ReadOptions) -> WholeTable:
    table = EXCEL.read(file, schema, options)
    assert isinstance(table, Table)
    if table.sheet is None:
        return WholeTable(table, {})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions
        book = require("openpyxl").load_workbook(io.BytesIO(file.content), read_only=True, data_only=True)
        sheet = book[table.sheet]
        sheet.reset_dimensions()
        rows = {line: list(map(_value_of, cells)) for line, cells in enumerate(sheet.iter_rows(), 1)}
    while rows and all(map(is_blank, rows[len(rows)])):
        rows.popitem()
    others = [name for name in book.sheetnames if name != table.sheet]
    return WholeTable(table, rows, file, sheet_part=sheet._worksheet_path, other_sheets=others)


def _value_of(cell: Any) -> Any:
    """A number keeps all its digits, and the zeros that its format puts before them."""
    if isinstance(cell.value, str):
        return unescaped(cell.value)
    if type(cell.value) is int and _PADDED.match(text := str(shown(cell.value, cell.number_format))):
        return text
    return cell.value
