"""Limits that keep a wrong or hostile file from taking all memory. docs/data.md states them."""

import re
from collections.abc import Iterable, Iterator

from seqsmith.core.errors import InputError

LONGEST_LINE = 2**28  # characters; text8 is one line of 100 million
_JSON_FACTOR = 8  # a whole JSON file is often one line
FREELY_UNPACKED, MOST_EXPANSION = 2**28, 200  # bytes; and beyond them, times the packed size
_FREE_CELLS, _MOST_CELLS_PER_VALUE = 2**24, 100


def _long_line(limit: int, name: str, line: int) -> InputError:
    remedy = "Check that this is the right file, or add line ends."
    return InputError(f"the line is longer than {limit:,} characters. {remedy}", name, line)


def with_checked_lines(texts: Iterable[str], name: str, limit: int = 0) -> Iterator[str]:
    """The pieces of a text, until a line is longer than `limit`, or else than the usual one."""
    line, length = 1, 0
    for text in texts:
        if text and not limit:
            limit = LONGEST_LINE * (_JSON_FACTOR if re.match(r"\W{0,9}?[\[{]", text) else 1)
        if length + len(text) > limit:
            for at, part in enumerate(text.split("\n")):
                if len(part) + (0 if at else length) > limit:
                    raise _long_line(limit, name, line + at)
        end = text.rfind("\n")
        length = len(text) - 1 - end + (length if end < 0 else 0)
        line += text.count("\n")
        yield text


def check_expansion(packed: int, unpacked: int, name: str, remedy: str) -> None:
    if unpacked > max(FREELY_UNPACKED, MOST_EXPANSION * packed):
        cause = f"it unpacks to over {MOST_EXPANSION} times its size, which real data hardly does."
        raise InputError(f"{cause} If you trust it, {remedy}.", name)


def check_table_size(rows: int, columns: int, values: int, name: str, remedy: str) -> None:
    """A table is held with all its empty cells, so a few far-flung values could fill the memory."""
    if rows * columns > max(_FREE_CELLS, _MOST_CELLS_PER_VALUE * values):
        cause = f"it makes a table of {rows:,} rows and {columns:,} columns that is almost all empty."
        raise InputError(f"{cause} {remedy}", name)
