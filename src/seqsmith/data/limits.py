"""Limits that keep a wrong or hostile file from taking all memory. docs/limits.md states them."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from seqsmith.core.errors import InputError

LONGEST_LINE = 2**28  # characters; text8 is one line of 100 million
_JSON_FACTOR = 8  # a whole JSON file is often one line
FREELY_UNPACKED, MOST_EXPANSION = 2**28, 200  # bytes; and beyond them, times the packed size
_FREE_CELLS, _MOST_CELLS_PER_VALUE = 2**24, 100
_CHUNK = 2**24


def _longest_line(start: str) -> int:
    return LONGEST_LINE * (_JSON_FACTOR if re.match(r"[\W\0]{0,9}?[\[{]", start) else 1)


def long_line(limit: int, unit: str, name: str, line: int) -> InputError:
    cause = f"the line is longer than {limit:,} {unit}. Check that this is the right file, or add line ends."
    return InputError(cause, name, line)


def check_lines(text: str, name: str) -> None:
    limit, start = _longest_line(text), 0
    while start + limit < len(text):
        end = text.rfind("\n", start, start + limit + 1)
        if end < 0:
            raise long_line(limit, "characters", name, 1 + text.count("\n", 0, start))
        start = end + 1


def with_checked_lines(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """The blocks of a stream, until a line has gone on for too many of them."""
    limit, line, length = 0, 1, 0
    for block in blocks:
        limit, end = limit or _longest_line(block[:10].decode(errors="replace")), block.find(b"\n")
        if length + (len(block) if end < 0 else end) > limit:
            raise long_line(limit, "bytes", name, line)
        length = len(block) - 1 - block.rfind(b"\n") + (length if end < 0 else 0)
        line += block.count(b"\n")
        yield block


def check_expansion(packed: int, unpacked: int, name: str, remedy: str) -> None:
    if unpacked > max(FREELY_UNPACKED, MOST_EXPANSION * packed):
        cause = f"it unpacks to over {MOST_EXPANSION} times its size, which real data hardly does."
        raise InputError(f"{cause} If you trust it, {remedy}.", name)


def unpack(opener: Callable[[Any], Any], content: bytes, name: str) -> bytes:
    """`opener` is `gzip.open` or the like."""
    unpacked = io.BytesIO()
    with opener(io.BytesIO(content)) as stream:
        while chunk := stream.read(_CHUNK):
            check_expansion(len(content), unpacked.tell() + len(chunk), name, "unpack it first")
            unpacked.write(chunk)
    return unpacked.getvalue()


def check_table_size(rows: int, columns: int, values: int, name: str, remedy: str) -> None:
    """A table is held with all its empty cells, so a few far-flung values could fill the memory."""
    if rows * columns > max(_FREE_CELLS, _MOST_CELLS_PER_VALUE * values):
        cause = f"it makes a table of {rows:,} rows and {columns:,} columns that is almost all empty."
        raise InputError(f"{cause} {remedy}", name)
