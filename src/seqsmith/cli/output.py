"""Results on standard output."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer

from seqsmith.cli.tables import class_table, confusion_table
from seqsmith.core.errors import SeqsmithError
from seqsmith.core.notices import logger

_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_OTHER_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows them, but some line readers split there


@contextmanager
def _writing() -> Iterator[None]:
    """A reader that has gone away ends the command quietly."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
        if isinstance(error, BrokenPipeError):
            raise typer.Exit from None
        raise SeqsmithError(f"cannot write the results: {error.strerror}.") from None


def write_pieces(pieces: Iterable[str]) -> None:
    """Write each as soon as it comes."""
    with _writing():
        for piece in pieces:
            print(piece, end="", flush=True)


def write_lines(lines: Iterable[str]) -> None:
    """Write each text as exactly one line."""
    joined = 0
    with _writing():
        for line in lines:
            flat, breaks = _LINE_BREAK.subn(" ", line)
            joined += bool(breaks)
            sys.stdout.write(flat + "\n")
    if joined:
        logger.warning("Line breaks inside %d outputs are written as spaces; --json keeps them.", joined)


def write_json(records: Iterable[Mapping[str, Any]]) -> None:
    lines = (json.dumps(record, ensure_ascii=False) for record in records)
    write_lines(_OTHER_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in lines)


def write_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        write_json([scores])
    else:
        width = max(map(len, scores["signatures"]))
        write_lines(
            f"{name:{width}}  {scores[name]:6.2f}  {how}" for name, how in scores["signatures"].items()
        )
        for table in (class_table, confusion_table) if scores.get("classes") else ():
            if lines := table(scores):
                write_lines(["", *lines])
