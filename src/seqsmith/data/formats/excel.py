"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.grid import find_header, header_test, table_in_grid
from seqsmith.data.io import DataFile
from seqsmith.data.limits import check_expansion, check_table_size
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema
from seqsmith.data.table import Table

ZIP_MAGIC = b"PK\x03\x04"
_CONTROL_ESCAPE = re.compile("_x(00[01][0-9A-F])_")  # openpyxl leaves these as the file has them
# A cell with an error such as #N/A, or with a formula that was never computed. openpyxl gives the first as
# text and the second as empty, so they are looked for in the XML.
_VALUELESS_CELL = re.compile(
    rb'<c r="(\w+)"(?:[^<>]* t="e"|(?![^<>]* t="str")[^<>]*><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>)'
)


def read_workbook(file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    """The first sheet with a header that the schema knows, or else the first sheet."""
    sheets, is_header = _read_sheets(file.content, file.name), header_test(schema, options)
    if not sheets:
        return Table(file.name, None, [], [], "row")
    with_header = (title for title, rows in sheets.items() if find_header(rows, is_header) is not None)
    title = next(with_header, next(iter(sheets)))
    if others := [repr(other) for other in sheets if other != title]:
        logger.warning("%s: reading only the sheet '%s', not %s.", file.name, title, ", ".join(others))
    return table_in_grid(sheets[title], file.name, "row", "spreadsheet", schema, options)


EXCEL = Format(lambda file, *_: file.content.startswith(ZIP_MAGIC), read_workbook, (".xlsx", ".xlsm"))


def _read_sheets(content: bytes, origin: str) -> dict[str, list[tuple[int, list[Any]]]]:
    """The numbered rows, all of one width, of each visible sheet that holds anything."""
    openpyxl = require("openpyxl", origin)
    sheets = {}
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(len(content), unpacked, origin, "save it as CSV")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            for sheet in openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True
            ).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
                    sheets[sheet.title] = _rows_of(sheet, origin)
        _warn_of_valueless_cells(archive, origin)
    except InputError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML parsers raise
        cause = "this is not a readable xlsx workbook. Unpack it if it is a zip archive, or save it as CSV."
        raise InputError(cause, origin) from None
    return {
        title: _pad(rows)
        for title, rows in sheets.items()
        if any(value is not None for row in rows for value in row)
    }


def _warn_of_valueless_cells(archive: zipfile.ZipFile, origin: str) -> None:
    sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    if cells := [cell.decode() for sheet in sheets for cell in _VALUELESS_CELL.findall(sheet)]:
        logger.warning(
            "%s: an error such as #N/A is read as text, and a formula that was never computed as empty (%s). "
            "Check them in a spreadsheet, and save it.",
            origin,
            name_lines(cells, "cell"),
        )


def _rows_of(sheet: Any, origin: str) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    width = values = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        width, values = max(width, len(row), 1), values + len(row) - row.count(None)
        check_table_size(number, width, values, origin, "Copy the data to a new sheet, or save it as CSV.")
        rows.append(row)
    return rows


def _pad(rows: list[tuple[Any, ...]]) -> list[tuple[int, list[Any]]]:
    width = max(map(len, rows))
    return [
        (number, [*map(_unescape, row), *[""] * (width - len(row))]) for number, row in enumerate(rows, 1)
    ]


def _unescape(value: Any) -> Any:
    if isinstance(value, str) and "_x00" in value:
        return _CONTROL_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
    return value
