"""`seqsmith check`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import seqsmith
from seqsmith.cli import options
from seqsmith.cli.console import say
from seqsmith.cli.output import write_json, write_lines


@options.with_groups
def check(
    task: options.Task,
    data: options.DataPaths,
    valid: Annotated[
        list[Path] | None, Option(metavar="DATA...", help="Validation data, to check too and for overlap.")
    ] = None,
    test: Annotated[list[Path] | None, Option(metavar="DATA...", help="Test data, likewise.")] = None,
    out: Annotated[
        list[Path] | None,
        Option(metavar="CLEAN", help="Write DATA's clean rows. For several files: a folder, or repeat it."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier --out.")] = False,
    as_json: options.Json = False,
    *,
    reading: options.PairFlags,
) -> None:
    """Find faulty examples, by file and line.

    It finds misaligned, untranslated, repeated and empty rows, the wrong script, conflicting labels, and
    inputs that several files share. The exit status is 0 whenever the data can be read.
    """
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    result = seqsmith.check(
        task, data, valid or None, test or None, out=out or None, overwrite=overwrite, **given
    )
    if as_json:
        write_json([result])
    else:
        write_lines(map("{file}:{line}: {kind}: {message}".format_map, result["findings"]))
    counts = ", ".join(f"{count:,} {kind}" for kind, count in result["counts"].items())
    say(f"Checked {result['examples']:,} examples: {counts or 'nothing found'}.")
    if result["written"]:
        say(f"Wrote the clean examples to {' and '.join(result['written'])}.")
