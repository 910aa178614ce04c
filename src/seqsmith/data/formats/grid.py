"""Finding the table in a grid as people lay it out: perhaps a title, perhaps a header, and gaps."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from seqsmith.core.notices import held_notices, logger, name_lines, release
from seqsmith.data.io import clean, error_at
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Schema
from seqsmith.data.table import Skipped, Table, as_text, is_blank

HeaderTest = Callable[[Sequence[str]], bool]
Grid = Sequence[tuple[int, list[Any]]]  # rows of cells, each with its number
_MOST_TITLE_ROWS = 20


def table_in_grid(
    rows: Grid, origin: str, unit: str, layout: str, schema: Schema, options: ReadOptions
) -> Table:
    """The schema recognises the header, unless `options.header` says whether there is one."""

    def table_with(header: bool | None) -> Table:
        names, body, skipped = _header_and_body(rows, origin, unit, header_test(schema, options), header)
        report_skipped(skipped, origin, unit)
        lines = [number for number, _ in body]
        return Table(origin, names, [cells for _, cells in body], lines, unit, skipped, layout)

    with held_notices() as notices:
        table = table_with(options.header)
    if options.header is None and table.names is None and schema.starts_with_header(table):
        return table_with(True)
    release(notices)
    return table


def header_test(schema: Schema, options: ReadOptions) -> HeaderTest:
    return lambda cells: schema.is_header(cells, options)


def _header_and_body(
    rows: Grid, origin: str, unit: str, is_header: HeaderTest, header: bool | None
) -> tuple[list[str] | None, Grid, Skipped]:
    """The names of the columns if there are any, the data in rows of one width, and the other rows."""
    start = None if header is False else find_header(rows, is_header)
    if header and start is None:
        start = find_header(rows, lambda names: True)
    names = heading = None
    if start is not None:
        number, heading = rows[start]
        names = _header_names(heading)
        if titles := [above for above, cells in rows[:start] if _filled(cells)]:
            logger.info("%s: skipped the title above the header (%s).", origin, name_lines(titles, unit))
        listed = ", ".join(filter(None, names))
        logger.info("%s: %s %d is the header (%s); --no-header keeps it.", origin, unit, number, listed)
        rows = rows[start + 1 :]
    body = [row for row in rows if _filled(row[1]) and row[1] != heading]  # joined files repeat the header
    width, skipped = _width(body, names, exact=unit == "row"), {}
    if width == 1:  # here an empty row is an empty text, and the column's name may be a text too
        body = [(number, cells or [""]) for number, cells in rows]
    elif len(body) < len(rows):
        skipped["empty"] = [number for number, cells in rows if not _filled(cells)]
        skipped["the repeated header in"] = [number for number, cells in rows if cells == heading]
    for number, cells in body:
        if len(cells) < width or (len(cells) > width and _filled(cells[width:])):
            found = f"{len(cells)} column{'s' if len(cells) > 1 else ''}"
            cause = f"{found} where the table has {width}. Correct the row, or name the --delimiter."
            if any(str(cell).count('"') % 2 for cell in cells):
                cause += " Quotes enclose a field only if the file is named .csv."
            raise error_at(cause, origin, unit, number)
        del cells[width:]
    return names and names[:width], body, skipped


def report_skipped(skipped: Skipped, origin: str, unit: str) -> None:
    for what, numbers in skipped.items():
        if numbers:
            logger.info("%s: skipped %s %s.", origin, what, name_lines(numbers, unit))


def find_header(rows: Grid, is_header: HeaderTest) -> int | None:
    """The first row that `is_header` accepts, if only sparser rows, a title, stand above it."""
    filled = ((index, count) for index, (_, cells) in enumerate(rows) if (count := _filled(cells)))
    top = list(islice(filled, _MOST_TITLE_ROWS + 1))
    one_column = sum(count == 1 for _, count in top) > len(top) / 2
    for wanted in (2, 1) if one_column else (2,):
        fullest_above = 0
        for index, count in top:
            if count >= wanted and count > fullest_above and is_header(_header_names(rows[index][1])):
                return index
            fullest_above = max(fullest_above, count)
    return None


def _width(body: Grid, names: list[str] | None, exact: bool) -> int:
    """The number of columns, without those that only a delimiter at the end of each line makes."""
    if names is not None and not exact:
        return max(index for index, name in enumerate(names, 1) if name)
    if not body:
        return len(names or ())
    counts = Counter(len(cells) for _, cells in body)
    width = max(counts, key=lambda length: (counts[length], length > 1))
    if exact or width <= 2 or any(_filled(cells[width - 1 :]) for _, cells in body):
        return width
    return max(2, *(at for _, cells in body for at, cell in enumerate(cells, 1) if not is_blank(cell)))


def _header_names(cells: list[Any]) -> list[str]:
    return [clean(as_text(cell) or "").strip() for cell in cells]


def _filled(cells: list[Any]) -> int:
    return len(cells) - sum(map(is_blank, cells))
