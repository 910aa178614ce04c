"""Tables of aligned text, for a terminal."""

import io
import sys
from collections.abc import Container, Sequence

_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts


def aligned(rows: Sequence[Sequence[str]], text_columns: Container[int]) -> list[str]:
    """A line for each row, however long. The `text_columns` are flush left, and the others flush right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="left" if at in text_columns else "right") for at in range(len(rows[0])))
    table = Table(*columns, box=None, show_header=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))  # a `Text` is never read as markup
    written = io.StringIO()
    Console(file=written, width=sys.maxsize, force_terminal=False, force_jupyter=False).print(table)
    return [line.rstrip(" ") for line in written.getvalue().splitlines()]


def printable(text: str) -> str:
    """The text with escapes for the characters that a terminal would obey, or not show."""
    return "".join(char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text)
