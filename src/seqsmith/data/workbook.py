"""Excel workbooks to rows of cells."""

import io
import warnings
import zipfile
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.limits import check_expansion, check_table_size

ZIP_MAGIC = b"PK\x03\x04"


def read_sheets(content: bytes, origin: str) -> dict[str, list[tuple[int, list[Any]]]]:
    """The numbered rows, all of one width, of each visible sheet that holds anything."""
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            "reading Excel files needs openpyxl: pip install 'seqsmith[excel]'", origin
        ) from None
    sheets = {}
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_expansion(len(content), unpacked, origin, "save it as CSV")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            for sheet in openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True
            ).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
                    sheets[sheet.title] = _rows_of(sheet, origin)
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
    return value.replace("_x000D_", "\r") if isinstance(value, str) else value
