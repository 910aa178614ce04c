"""Excel workbooks, with their cells as they are shown."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.grid import Grid, HeaderTest, find_header, header_test, table_in_grid
from seqsmith.data.formats.number_formats import shown
from seqsmith.data.io import DataFile
from seqsmith.data.limits import check_expansion, check_table_size
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import Table, is_blank, matching_columns

ZIP_MAGIC = b"PK\x03\x04"
_CONTROL_ESCAPE = re.compile("_x(00[01][0-9A-F])_")  # openpyxl leaves these as the file has them
# When openpyxl streams a sheet, it tells neither of these, so they are looked for in the XML.
_MERGED_CELLS = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_VALUELESS_CELL = re.compile(  # an error such as #N/A, or a formula that was never computed
    rb'<c r="(\w+)"(?:[^<>]* t="e"|(?![^<>]* t="str")[^<>]*><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>)'
)


def read_workbook(file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    sheets, valueless = _read_sheets(file.content, file.name)
    if not sheets:
        return Table(file.name, None, [], [], "row")
    title = _choose_sheet(sheets, options.sheet, header_test(schema, options), file.name)
    if others := [repr(other) for other in sheets if other != title]:
        logger.info("%s: reading the sheet '%s', not %s.", file.name, title, ", ".join(others))
    if valueless[title]:
        cause = "errors such as #N/A, and formulas that were never computed, count as empty"
        logger.warning("%s: %s (%s).", file.name, cause, name_lines(valueless[title], "cell"))
    return replace(
        table_in_grid(sheets[title], file.name, "row", "spreadsheet", schema, options), sheet=title
    )


EXCEL = Format(lambda file, *_: file.content.startswith(ZIP_MAGIC), read_workbook, (".xlsx", ".xlsm"))


def _choose_sheet(sheets: dict[str, Grid], choice: str | None, is_header: HeaderTest, origin: str) -> str:
    """The sheet asked for; else the one with a known header; else the one that holds nearly all the rows."""
    titles, listed = list(sheets), ", ".join(map(repr, sheets))
    if choice and len(titles) > 1:
        if found := matching_columns(titles, choice):
            return titles[found[0]]
        raise InputError(f"it has no sheet '{choice}'. Give --sheet one of {listed}.", origin)
    titles = [title for title in titles if find_header(sheets[title], is_header) is not None] or titles
    titles = [title for title in titles if len(sheets[title][0][1]) > 1] or titles
    longest = max(titles, key=lambda title: len(sheets[title]))
    if len(sheets[longest]) < 0.9 * sum(len(sheets[title]) for title in titles):
        raise InputError(f"several of its sheets hold data: {listed}. Choose one with --sheet.", origin)
    return longest


def _read_sheets(content: bytes, origin: str) -> tuple[dict[str, Grid], dict[str, list[str]]]:
    """The rows of each visible sheet that holds anything, and its cells without a value."""
    openpyxl = require("openpyxl", origin)
    sheets, valueless = dict[str, Grid](), {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(len(content), unpacked, origin, "save it as CSV")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible" and (rows := _rows_of(sheet, origin)):
                    xml = archive.read(sheet._worksheet_path)
                    for letters, top, bottom in _MERGED_CELLS.findall(xml):
                        column = openpyxl.utils.column_index_from_string(letters.decode()) - 1
                        _fill_down(rows, column, int(top) - 1, int(bottom))
                    sheets[sheet.title] = list(enumerate(rows, 1))
                    valueless[sheet.title] = [cell.decode() for cell in _VALUELESS_CELL.findall(xml)]
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML parsers raise
        cause = "this is not a readable xlsx workbook. Unpack it if it is a zip archive, or save it as CSV."
        raise InputError(cause, origin) from None
    return sheets, valueless


def _rows_of(sheet: Any, origin: str) -> list[list[Any]]:
    """The rows up to the last that holds anything, all of one width."""
    sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
    rows: list[list[Any]] = []
    width = values = last = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        filled = sum(cell.value is not None for cell in cells)
        width, values, last = max(width, len(cells), 1), values + filled, number if filled else last
        check_table_size(number, width, values, origin, "Copy the data to a new sheet, or save it as CSV.")
        rows.append(list(map(_value_of, cells)))
    return [row + [""] * (width - len(row)) for row in rows[:last]]


def _value_of(cell: Any) -> Any:
    if cell.value is None or cell.data_type == "e":
        return ""
    if isinstance(cell.value, str):
        return unescaped(cell.value)
    return shown(cell.value, cell.number_format)


def unescaped(text: str) -> str:
    return _CONTROL_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)


def _fill_down(rows: list[list[Any]], column: int, top: int, end: int) -> None:
    """A merged cell applies to each of its rows. Across columns it stays one cell, as a title is."""
    for row in range(top + 1, min(end, len(rows))):
        if column >= len(rows[top]) or is_blank(rows[top][column]) or not is_blank(rows[row][column]):
            return
        rows[row][column] = rows[top][column]
