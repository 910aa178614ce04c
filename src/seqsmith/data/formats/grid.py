"""Finding the table in a grid as people lay it out: perhaps a title, perhaps a header, and gaps."""

import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger, name_lines, release
from seqsmith.data.formats import margins
from seqsmith.data.io import clean, error_at
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Schema
from seqsmith.data.table import Skipped, Table, as_text, is_blank

HeaderTest = Callable[[Sequence[str]], bool]
Grid = Sequence[tuple[int, list[Any]]]  # rows of cells, each with its number
_MOST_TITLE_ROWS = 20
_SAMPLE_ROWS = 200


def table_in_grid(
    rows: Grid, origin: str, unit: str, layout: str, schema: Schema, options: ReadOptions
) -> Table:
    """The schema recognises the header, unless `options.header` says whether there is one.

    A first row that could as well be a header as an example stops the command.
    """

    def table_with(header: bool | None) -> Table:
        names, below = _header_and_rest(rows, origin, unit, layout, schema, options, header)
        header_line = None if names is None else rows[-len(below) - 1][0]
        body, width, skipped = _body(below, names, origin, unit, schema)
        report_skipped(skipped, origin, unit)
        lines = [number for number, _ in body]
        names, cells = names and names[:width], [row for _, row in body]
        return Table(origin, names, cells, lines, unit, skipped, layout, header_line=header_line)

    with held_notices() as notices:
        table = table_with(options.header)
    if options.header is None and table.rows:
        first, *others = map(_texts, table.rows[:_SAMPLE_ROWS])
        if table.names is None and (
            schema.starts_with_header(table) or margins.numbers_the_columns(first, others)
        ):
            return table_with(True)
        is_settled = table.names is not None and (
            options.source_column or schema.has_trained_names(table.names, options)
        )
        if (
            "header" in schema.options
            and not is_settled
            and (doubt := _doubt(table, rows, first, others, schema))
        ):
            raise doubt
    release(notices)
    return table


def header_test(schema: Schema, options: ReadOptions) -> HeaderTest:
    return lambda cells: schema.is_header(cells, options)


def _doubt(
    table: Table, rows: Grid, first: list[str], others: list[list[str]], schema: Schema
) -> InputError | None:
    line, what = table.lines[0], "the names of the columns"
    if table.names is not None:
        if not schema.doubts_header(table):
            return None
        first, line = table.names, next(number for number, cells in rows if _texts(cells)[:2] == table.names)
    elif table.width < sum(column.required for column in schema.columns):
        return None  # a missing column is the greater fault
    elif margins.is_set_off([at for at, row in zip(table.lines, [first, *others], strict=False) if any(row)]):
        what = "a title"
    elif not margins.stands_out(first, others, schema):
        return None
    cause = f"cannot tell whether {', '.join(map(reprlib.repr, first[:8]))} is an example or {what}."
    remedy = "Add --no-header if it is an example, or else --header."
    return error_at(f"{cause} {remedy}", table.origin, table.unit, line)


def _header_and_rest(
    rows: Grid, origin: str, unit: str, layout: str, schema: Schema, options: ReadOptions, header: bool | None
) -> tuple[list[str] | None, Grid]:
    """The names of the columns if there are any, and the rows below them or below a title."""
    start = None if header is False else find_header(rows, header_test(schema, options))
    if header and start is None:
        start = find_header(rows, lambda names: True)
    if start is None:
        top = [_texts(cells) for _, cells in rows[:_SAMPLE_ROWS]]
        # A line of text that has its delimiter is an example with an empty cell.
        is_example = schema.keeps_rows or (layout == "text" and bool(top) and len(top[0]) > 1)
        length = margins.title_length(top, must_be_set_off=is_example)
        if 0 < length <= _MOST_TITLE_ROWS:
            titles = [number for number, cells in rows[:length] if _filled(cells)]
            logger.info("%s: skipped the title (%s).", origin, name_lines(titles, unit))
            return None, rows[length:]
        return None, rows
    number, names = rows[start][0], _texts(rows[start][1])
    if titles := [above for above, cells in rows[:start] if _filled(cells)]:
        logger.info("%s: skipped the title above the header (%s).", origin, name_lines(titles, unit))
    if header is None:
        remedy = "; --no-header keeps it" * ("header" in schema.options)
        listed = ", ".join(filter(None, names))
        logger.info("%s: %s %d is the header (%s)%s.", origin, unit, number, listed, remedy)
    return names, rows[start + 1 :]


def _body(
    rows: Grid, names: list[str] | None, origin: str, unit: str, schema: Schema
) -> tuple[Grid, int, Skipped]:
    """The data in rows of one width, that width, and the other rows."""

    def is_heading(cells: list[Any]) -> bool:  # joined files repeat the header
        return names is not None and _text(cells[-1]) == names[-1] and _texts(cells) == names

    body = [row for row in rows if _filled(row[1]) and not is_heading(row[1])]
    width, skipped = _width(body, names, exact=unit == "row"), {}
    if width == 1:  # here an empty row is an empty text, and the column's name may be a text too
        body = [(number, cells or [""]) for number, cells in rows]
    elif schema.keeps_rows:
        kept, last = dict(body), body[-1][0] if body else 0
        body = [(number, kept.get(number) or [""] * width) for number, _ in rows if number <= last]
    elif len(body) < len(rows):
        skipped["empty"] = [number for number, cells in rows if not _filled(cells)]
        skipped["the repeated header in"] = [at for at, cells in rows if cells and is_heading(cells)]
    if not schema.keeps_rows and not schema.is_input and width > 1:
        skipped |= _take_summaries(body, width, has_header=names is not None)
    for number, cells in body:
        if len(cells) < width or (len(cells) > width and _filled(cells[width:])):
            found = f"{len(cells)} column{'s' if len(cells) > 1 else ''}"
            cause = f"{found} where the table has {width}. Correct the row, or name the --delimiter."
            if any(str(cell).count('"') % 2 for cell in cells):
                cause += ' To quote a field, enclose all of it and double each " in it.'
            raise error_at(cause, origin, unit, number)
        del cells[width:]
    return body, width, skipped


def _take_summaries(body: list[tuple[int, list[Any]]], width: int, has_header: bool) -> dict[str, list[int]]:
    """Remove a row of units below the header, and one of totals at the end."""

    def padded(cells: list[Any]) -> list[str]:
        return [*_texts(cells), *[""] * width][:width]

    def above(column: int) -> list[str]:
        return [text for _, cells in body[:-1] if column < len(cells) and (text := _text(cells[column]))]

    taken, top = {}, [padded(cells) for _, cells in body[:_SAMPLE_ROWS]]
    if has_header and top and margins.holds_units(top[0], top[1:-1]):
        taken["the units in"] = [body.pop(0)[0]]
    if len(body) > 2 and margins.holds_totals(padded(body[-1][1]), above):
        taken["the totals in"] = [body.pop()[0]]
    return taken


def report_skipped(skipped: Skipped, origin: str, unit: str) -> None:
    for what, numbers in skipped.items():
        if numbers:
            logger.info("%s: skipped %s %s.", origin, what, name_lines(numbers, unit))


def find_header(rows: Grid, is_header: HeaderTest) -> int | None:
    """The first row that `is_header` accepts, if only a title or a row of wider headings stands above it."""
    filled = ((index, count) for index, (_, cells) in enumerate(rows) if (count := _filled(cells)))
    top = list(islice(filled, _MOST_TITLE_ROWS + 1))
    one_column = sum(count == 1 for _, count in top) > len(top) / 2
    below_groups = top[0][0] + 1 if top and margins.are_headings(_texts(rows[top[0][0]][1])) else None
    for wanted in (2, 1) if one_column else (2,):
        fullest_above = 0
        for index, count in top:
            is_below_title = count > fullest_above or (count == fullest_above > 1 and index == below_groups)
            if count >= wanted and is_below_title and is_header(_texts(rows[index][1])):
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


def _text(cell: Any) -> str:
    return clean(as_text(cell) or "").strip()


def _texts(cells: list[Any]) -> list[str]:
    return list(map(_text, cells))


def _filled(cells: list[Any]) -> int:
    return len(cells) - sum(map(is_blank, cells))
