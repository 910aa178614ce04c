"""How `predict` takes its INPUT: a part at a time wherever the lines stand alone, and otherwise whole."""

import io
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import seqsmith
from seqsmith.cli.console import say
from seqsmith.core.errors import InputError
from seqsmith.data.formats.lines import reads_a_column
from seqsmith.data.io import line_parts
from seqsmith.data.options import ReadOptions

_READ_WHOLE_BYTES = 2**20
_END_KEYS = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"


def batches_of(model: "seqsmith.Model", inputs: list[Path], options: Mapping[str, Any]) -> Iterator[Any]:
    """What to give each call of `Model.predict`."""
    from seqsmith.tasks.base import FILE_KINDS

    is_typed, kind = not inputs and sys.stdin.isatty(), model._task.input_kind
    takes_files = kind in FILE_KINDS
    if is_typed or (len(inputs) > 1 and not takes_files):  # there are several calls
        if options["follows_lines"]:
            raise InputError(
                "--prefix-file and --require-file follow the lines of one INPUT. Give exactly one."
            )
        for pipe in _pipes(options):
            raise InputError("a pipe can be read only once, so it serves one INPUT. Save it as a file.", pipe)
    if is_typed and kind == "story":
        say(f"Type the stories with their questions, and end with {_END_KEYS}.")
        yield Path("-")
    elif is_typed:
        say(f"Type one input on each line, and end with {_END_KEYS}.")
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="replace")
        yield from ([line.strip() if takes_files else line] for line in sys.stdin)
    elif takes_files and (inputs or kind == "video"):  # whose output is one document
        yield inputs or Path("-")
    else:
        for path in inputs or [Path("-")]:
            yield from (
                line_parts(str(path), options["encoding"]) if _streams(model, path, options) else [path]
            )


def _pipes(options: Mapping[str, Any]) -> list[Path]:
    """Among the files that each call reads anew."""
    files = [one for one in (options["glossary"], *(options["ban"] or ())) if isinstance(one, Path)]
    return [file for file in files if str(file) == "-" or file.is_fifo()]


def _streams(model: "seqsmith.Model", path: Path, options: Mapping[str, Any]) -> bool:
    is_small = (
        path.is_file()
        and path.stat().st_size <= _READ_WHOLE_BYTES
        and path.suffix not in (".gz", ".bz2", ".xz")
    )
    reading = ReadOptions.parse({key: options.get(key) for key in ReadOptions.model_fields})
    is_table = reads_a_column(path, reading)
    # A seed gives a repeated line new samples, which takes knowing all the lines before it.
    if is_small or is_table or options["follows_lines"] or options["seed"] is not None or _pipes(options):
        return False
    return model._task.reads_by_line(reading, model._predictor)
