"""Delimited text: TSV, CSV and columns set apart by spaces."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.grid import HeaderTest, find_header, header_test, table_in_grid
from seqsmith.data.io import DataFile, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Schema, always
from seqsmith.data.table import Table

NumberedRow = tuple[int, list[str]]
SPACES = "spaces"
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_CSV_DELIMITERS = ("\t", ",", ";", "|")
_GAP = re.compile(r"(?<=\S) {2,}(?=\S)")
_SAMPLE_LINES = 200
_ERRORS = frozenset({"#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"})
# Stands for a lone CR, where the csv module would end the row. Decoded text holds no surrogates.
_CR_STAND_IN = "\ud800"
_FIELD_LIMIT_LOCK = threading.Lock()  # the csv module has one limit for the whole process
_QUOTED_WITH_QUOTES = re.compile(r'"[^"]*+(?:""[^"]*+)++"')
_QUOTED_FIELD = re.compile(r'(?<![^\t\n])"(?:[^"]++|"")*+"(?![^\t\n])')  # between tabs


def read_delimited(file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    return table_in_rows(split_file(file, schema, options)[0], file, schema, options)


def table_in_rows(rows: list[NumberedRow], file: DataFile, schema: Schema, options: ReadOptions) -> Table:
    """It may change the rows."""
    if file.suffix == ".csv" and "#" in file.text:
        _blank_errors(rows, file.name)
    return table_in_grid(
        rows, file.name, "line", "spreadsheet" if file.suffix == ".csv" else "text", schema, options
    )


DELIMITED = Format(always, read_delimited, (".csv", ".tsv", ".tab"))


def has_delimiter(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Whether the first lines fall into columns."""
    sample = file.text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return _detect_delimiter(sample, file.name, file.suffix, header_test(schema, options)) is not None


def split_file(file: DataFile, schema: Schema, options: ReadOptions) -> tuple[list[NumberedRow], str | None]:
    """Every row with the number of its first line; and the delimiter, which a header helps to detect."""
    text, origin, suffix, delimiter = file.text, file.name, file.suffix, options.delimiter
    lines, first_line = split_lines(_end_rows_at_cr(text) if suffix == ".csv" and "\r" in text else text), 1
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE)):
        lines, first_line, suffix, delimiter = lines[1:], 2, ".csv", delimiter or declared[1]
    if delimiter:
        delimiter = _NAMED_DELIMITERS.get(delimiter, delimiter)
    else:
        delimiter = _detect_delimiter(lines[:_SAMPLE_LINES], origin, suffix, header_test(schema, options))
    if delimiter is None:
        rows = [(number, [line]) for number, line in enumerate(lines, first_line)]
    elif delimiter != "\t" or suffix == ".csv" or '"' not in text:
        rows = list(_split(lines, delimiter, suffix, origin, first_line))
    elif _is_quoted_tsv(text, lines):
        rows = _split_quoted(lines, delimiter, origin, first_line, strict=True)
    else:
        rows = [(at, list(map(_unquoted, line.split("\t")))) for at, line in enumerate(lines, first_line)]
    return rows, delimiter


def _blank_errors(rows: list[NumberedRow], origin: str) -> None:
    """A spreadsheet writes a formula's error into the cell."""
    faulty = [(number, cells) for number, cells in rows if not _ERRORS.isdisjoint(cells)]
    for _, cells in faulty:
        cells[:] = ["" if cell in _ERRORS else cell for cell in cells]
    if faulty:
        place = name_lines([number for number, _ in faulty])
        logger.warning("%s: errors such as #N/A count as empty (%s).", origin, place)


def _end_rows_at_cr(text: str) -> str:
    """Old Mac spreadsheets end rows in CR, and have LF only inside quoted fields."""
    pieces = text.split('"')
    if len(pieces) % 2 == 0 or any("\n" in unquoted for unquoted in pieces[::2]):
        return text
    pieces[::2] = [unquoted.replace("\r", "\n") for unquoted in pieces[::2]]
    return '"'.join(pieces)


def _is_quoted_tsv(text: str, lines: list[str]) -> bool:
    """Whether all quotation marks are a CSV writer's, and some field shows why it put them there."""
    rest, fields = _QUOTED_FIELD.sub("", text), _QUOTED_FIELD.findall(text)
    if '"' in rest:
        return False
    if not any(map(str.isalpha, rest)) or any('""' in field[1:-1] for field in fields):
        return True  # R quotes every text; pandas and spreadsheets one that holds a quotation mark,
    if any("\t" in field or "\n" in field for field in fields):  # or a tab or a line end
        return len({line.count("\t") for line in lines if line}) > 1
    return "," not in rest and all("," in field for field in fields)  # Excel also one with a comma


def _unquoted(cell: str) -> str:
    """Among quotation marks that are text, only doubled ones inside a pair of them are still a writer's."""
    return cell[1:-1].replace('""', '"') if '""' in cell and _QUOTED_WITH_QUOTES.fullmatch(cell) else cell


def _detect_delimiter(sample: list[str], origin: str, suffix: str, is_header: HeaderTest) -> str | None:
    tabbed = ["\t" in line for line in _QUOTED_FIELD.sub("_", "\n".join(sample)).split("\n") if line.strip()]
    if any(tabbed) and (suffix in (".tsv", ".tab") or (suffix != ".csv" and all(tabbed))):
        return "\t"
    # Prose is full of commas, so outside a table's extension only a header makes them delimiters.
    by_shape = _CSV_DELIMITERS if suffix in (".csv", ".tsv") else ("\t", " ||| ", SPACES)
    regularity = {}
    for delimiter in dict.fromkeys(by_shape + _CSV_DELIMITERS):
        rows = list(_split(sample, delimiter, suffix, origin, strict=False))
        rows = [(number, cells) for number, cells in rows if any(map(str.strip, cells))]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        if widths and find_header(rows, is_header) is not None:
            return delimiter
        if widths and delimiter in by_shape:
            regularity[delimiter] = max(widths.values()) / len(rows)
    likely = {key: share for key, share in regularity.items() if share >= (0.8 if key == SPACES else 0.5)}
    if not likely:
        return "," if suffix == ".csv" else None
    best = [delimiter for delimiter, share in likely.items() if share == max(likely.values())]
    if "\t" in likely and (suffix != ".csv" or "\t" in best):
        return "\t"
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise InputError(f"the columns could be separated by {choices}. Choose with --delimiter.", origin)
    return best[0]


def _split(
    lines: list[str], delimiter: str, suffix: str, origin: str, first_line: int = 1, strict: bool = True
) -> Iterator[NumberedRow]:
    if delimiter == SPACES:
        return enumerate(map(_GAP.split, lines), first_line)
    if delimiter in (",", ";") or (suffix == ".csv" and len(delimiter) == 1 and delimiter not in '"\r\n'):
        return iter(_split_quoted(lines, delimiter, origin, first_line, strict))
    return enumerate((line.split(delimiter) for line in lines), first_line)


def _split_quoted(
    lines: list[str], delimiter: str, origin: str, first_line: int, strict: bool
) -> list[NumberedRow]:
    reader = csv.reader(
        (line.replace("\r", _CR_STAND_IN) + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=delimiter != "\t" and _has_space_after(delimiter, lines[:_SAMPLE_LINES]),
        strict=strict,
    )
    rows, number = [], first_line
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(2**31 - 1)  # the most that Windows takes
        try:
            for cells in reader:
                rows.append((number, [cell.replace(_CR_STAND_IN, "\r") for cell in cells]))
                number = first_line + reader.line_num
        except csv.Error:
            cause = 'a field that opens with " does not end with one.'
            remedy = 'Quote the whole field and double each " in it.'
            raise InputError(f"{cause} {remedy}", origin, number) from None
        finally:
            csv.field_size_limit(previous_limit)
    return rows


def _has_space_after(delimiter: str, sample: list[str]) -> bool:
    """In a file typed as `a, b` throughout, the space belongs to the delimiter."""
    unquoted = re.sub(r'"[^"]*("|$)', '"', "\n".join(sample))
    followers = re.findall(f"{re.escape(delimiter)}([^\n{re.escape(delimiter)}])", unquoted)
    return set(followers) - {'"'} == {" "}
