"""How `predict` takes its INPUT: a part at a time wherever the lines stand alone, and otherwise whole."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import seqsmith
from seqsmith.cli.console import say
from seqsmith.core.errors import InputError
from seqsmith.data.line_stream import line_parts
from seqsmith.data.pair_types import TableSettings
from seqsmith.data.pairs import reads_a_column

_TASKS_OF_FILES = ("caption", "dense-caption")
_READ_WHOLE_BYTES = 2**20


def batches_of(model: "seqsmith.Model", inputs: list[Path], options: Mapping[str, Any]) -> Iterator[Any]:
    """What to give each call of `Model.predict`."""
    is_typed = not inputs and sys.stdin.isatty()
    if options["follows_lines"] and (is_typed or len(inputs) > 1):
        raise InputError("--prefix-file and --require-file follow the lines of one INPUT. Give exactly one.")
    if is_typed:
        say("Type one input on each line, and end with Ctrl-D.")
        yield from ([line] for line in sys.stdin)
    elif model.task in _TASKS_OF_FILES:
        yield inputs or Path("-")
    else:
        for path in inputs or [Path("-")]:
            yield from (
                line_parts(str(path), options["encoding"]) if _streams(model, path, options) else [path]
            )


def _streams(model: "seqsmith.Model", path: Path, options: Mapping[str, Any]) -> bool:
    is_small = (
        path.is_file()
        and path.stat().st_size <= _READ_WHOLE_BYTES
        and path.suffix not in (".gz", ".bz2", ".xz")
    )
    is_table = reads_a_column(path, TableSettings(source_column=options["source_column"]))
    # A seed gives a repeated line new samples, which takes knowing all the lines before it.
    if is_small or is_table or options["follows_lines"] or options["seed"] is not None:
        return False
    if model.task == "tag":
        return bool(options["format"] == "lines")
    settings = model.settings
    holds_trees = (options["format"] or settings.get("data", {}).get("format")) == "trees"
    return model.task != "qa" and not holds_trees and "channels" not in settings
