"""The pairs of a large TSV, CSV or JSON Lines file, a part at a time.

Each later part is read below the file's first lines, by the reader of whole files. So its header, delimiter
and columns are found in the same way, and nothing is decided here.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from seqsmith.core.errors import InputError
from seqsmith.core.notices import Notice, held_notices, release
from seqsmith.data.grids import report_skipped
from seqsmith.data.line_stream import byte_blocks, decoded_lines
from seqsmith.data.pair_formats import likely_formats
from seqsmith.data.pair_tables import from_table, read_pair_table
from seqsmith.data.pair_types import Pairs, ReadSettings
from seqsmith.data.tables import holds_json
from seqsmith.data.text import DataFile
from seqsmith.data.workbook import ZIP_MAGIC

_PART_BYTES = 2**21
_HEAD_LINES = 250  # more than any decision about a table's form looks at
_MOST_PARTS_IN_A_ROW = 8  # a record that does not end within these is broken


def is_table_of_lines(path: str, settings: ReadSettings) -> bool:
    """Whether the file is a table whose rows end with lines: no workbook, and no single JSON document."""
    if next(byte_blocks(path, _PART_BYTES), b"").startswith(ZIP_MAGIC):
        return False
    with held_notices():
        lines = next(decoded_lines(path, settings.encoding, _PART_BYTES))
    file = DataFile.of_text("\n".join(lines), path)
    if not lines or "\r" in lines[0] or likely_formats(file, settings) != ["table"]:
        return False
    filled = [line.strip() for line in lines if line.strip()]
    has_records = len(filled) > 1 and filled[0][0] + filled[0][-1] in ("{}", "[]")
    return has_records or not holds_json(file, settings.delimiter)


def table_parts(path: str, settings: ReadSettings) -> Iterator[Pairs]:
    reader, pending, waited = _Reader(path, settings), list[str](), 0
    for lines in chain(decoded_lines(path, settings.encoding, _PART_BYTES), [None]):
        pending += lines or []
        # The head is read again with each part, so a part of long lines must outweigh it.
        if not pending or (lines and len(pending) <= 2 * _HEAD_LINES):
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
    report_skipped(reader.skipped, path, "line")


class _Reader:
    def __init__(self, path: str, settings: ReadSettings) -> None:
        self._path, self._settings = path, settings
        self._head: list[str] = []
        self._head_pairs: Pairs | None = None
        self._said: set[Notice] = set()
        self.done = 0  # lines
        self.skipped: dict[str, list[int]] = {}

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
        for what, numbers in table.skipped.items():
            self.skipped.setdefault(what, []).extend(line + shift for line in numbers if line > above)
        with held_notices() as of_this_part:  # these are given at the end, for the whole file
            report_skipped(table.skipped, self._path, table.unit)
        release(notice for notice in notices if notice not in self._said and notice not in of_this_part)
        self._said.update(notices)
        known = bisect_right(pairs.lines, above)
        if self._head_pairs is None:
            count = min(bisect_right(pairs.lines, _HEAD_LINES), len(pairs) - 1)
            self._head = lines[: pairs.lines[count] - 1] if count > 1 else lines[:]
            self._head_pairs = pairs.select(range(count if count > 1 else len(pairs)))
        elif pairs.select(range(known)) != self._head_pairs:
            cause = "the columns differ from those above. Choose with --source-column and --target-column."
            raise InputError(cause, self._path, self.done + 1)
        self.done += len(lines)
        own = pairs.select(range(known, len(pairs)))
        return replace(own, lines=[line + shift for line in own.lines])
