"""The pairs of a large TSV, CSV or JSON Lines file, a part at a time.

Each later part is read below the file's first lines, by the reader of whole files. So its header, delimiter
and columns are found in the same way, and nothing is decided here.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from seqsmith.core.errors import InputError
from seqsmith.core.held_notices import held_notices, release
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.json_records import JSON_SUFFIXES, looks_like_json
from seqsmith.data.limits import with_checked_lines
from seqsmith.data.line_stream import byte_blocks, decoded_blocks
from seqsmith.data.pair_types import Pairs, ReadSettings
from seqsmith.data.pairs import from_table, is_table, read_pair_table
from seqsmith.data.tables import Table
from seqsmith.data.text import DataFile, split_lines
from seqsmith.data.workbook import ZIP_MAGIC

_PART_BYTES = 2**21
_HEAD_LINES = 250  # more than any decision about a table's form looks at
_MOST_PARTS_IN_A_ROW = 8  # a record that does not end within these is broken


def is_table_of_lines(path: str, settings: ReadSettings) -> bool:
    """Whether the file is a table whose rows end with lines: no workbook, and no single JSON document."""
    if next(byte_blocks(path, _PART_BYTES), b"").startswith(ZIP_MAGIC):
        return False
    with held_notices():
        lines = next(_line_parts(path, settings.encoding), [])
    file = DataFile.of_text("\n".join(lines), path)
    if not lines or "\r" in lines[0] or not is_table(file, settings):
        return False
    first = next((line.strip() for line in lines if line.strip()), "")
    return not _is_json(file, settings) or (len(lines) > 1 and first[:1] + first[-1:] in ("{}", "[]"))


def table_parts(path: str, settings: ReadSettings) -> Iterator[Pairs]:
    reader, pending, waited = _Reader(path, settings), list[str](), 0
    for lines in chain(_line_parts(path, settings.encoding), [None]):
        pending += lines or []
        if not pending or (lines and not reader.done and len(pending) <= 2 * _HEAD_LINES):
            continue
        try:
            pairs, used = reader.read(pending), len(pending)
        except InputError as error:
            # A quoted field may go on in the next part: read up to its row, and try that again with more.
            used, waited = (error.line or 0) - reader.done - 1, waited + 1
            if lines is None or used < 0 or waited > _MOST_PARTS_IN_A_ROW:
                raise
            if not (used and (reader.done or used > 2 * _HEAD_LINES)):
                continue
            pairs = reader.read(pending[:used])
        pending, waited = pending[used:], 0
        yield pairs
    if reader.empty:
        logger.info("%s: skipped empty %s.", path, name_lines(reader.empty))


class _Reader:
    def __init__(self, path: str, settings: ReadSettings) -> None:
        self._path, self._settings = path, settings
        self._head: list[str] = []
        self._head_pairs: Pairs | None = None
        self.done = 0  # lines
        self.empty: list[int] = []

    def read(self, lines: list[str]) -> Pairs:
        """The pairs in the lines that follow those that are `done`."""
        above, shift = len(self._head), self.done - len(self._head)
        file = DataFile.of_text("\n".join([*self._head, *lines, ""]), self._path)
        try:
            with held_notices() as notices:
                table = read_pair_table(file, self._settings)
                pairs = from_table(table, self._settings)
        except InputError as error:
            line = error.line and error.line + shift * (error.line > above)
            raise InputError(error.cause, error.path, line) from None
        if not _is_json(file, self._settings):
            self.empty += [line + shift for line in _empty_rows(table, self._head + lines) if line > above]
        known = bisect_right(pairs.lines, above)
        if self._head_pairs is None:
            release(notice for notice in notices if not notice[1].startswith(f"{self._path}: skipped empty"))
            count = min(bisect_right(pairs.lines, _HEAD_LINES), len(pairs) - 1)
            self._head = lines[: pairs.lines[count] - 1] if count > 1 else lines[:]
            self._head_pairs = pairs.select(range(count if count > 1 else len(pairs)))
        elif pairs.select(range(known)) != self._head_pairs:
            cause = "the columns differ from those above. Choose with --source-column and --target-column."
            raise InputError(cause, self._path, self.done + 1)
        self.done += len(lines)
        own = pairs.select(range(known, len(pairs)))
        return replace(own, lines=[line + shift for line in own.lines])


def _is_json(file: DataFile, settings: ReadSettings) -> bool:
    return file.suffix in JSON_SUFFIXES or (not settings.delimiter and looks_like_json(file.text))


def _empty_rows(table: Table, lines: list[str]) -> list[int]:
    """The lines below the header that belong to no row."""
    first = table.lines[0] if table.lines else len(lines) + 1
    while first > 1 and not re.search(r"\w", lines[first - 2]):
        first -= 1
    unused = set(range(first, len(lines) + 1)).difference(table.lines)
    for line, row in zip(table.lines, table.rows, strict=True):
        if line + 1 in unused:
            unused.difference_update(range(line + 1, line + 1 + sum(cell.count("\n") for cell in row)))
    return sorted(unused)


def _line_parts(path: str, encoding: str | None) -> Iterator[list[str]]:
    """Whole lines, as `DataFile.text` has them. Normalising could make a delimiter, or break an escape."""
    held, first = list[str](), True
    blocks = with_checked_lines(byte_blocks(path, _PART_BYTES), path)
    for text in chain(decoded_blocks(blocks, path, encoding), [None]):
        whole, end, rest = ("", "", "") if text is None else text.rpartition("\n")
        if (end or text is None) and (joined := "".join([*held, whole, end])):
            yield [line.rstrip("\r") for line in split_lines(joined.lstrip("\ufeff") if first else joined)]
            held, first = [], False
        held.append(rest)
