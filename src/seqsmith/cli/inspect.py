"""`seqsmith inspect`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from seqsmith.cli import options
from seqsmith.cli.console import say
from seqsmith.core.errors import InputError


def inspect(
    model: options.ModelPath,
    input: Annotated[
        str | None,
        Argument(metavar="INPUT", help="A text, a picture or a video; - reads a text from standard input."),
    ] = None,
    *,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.", show_default=False)],
    target: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="seq2seq: follow this output, not the model's own. An aligner's other side."
        ),
    ] = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Write a page that looks inside a model.

    It shows the parts and the training curves, and what the model does with INPUT.
    """
    from seqsmith.inspection import inspecting
    from seqsmith.pages.document import require_plots
    from seqsmith.tasks.base import FILE_KINDS

    require_plots()
    if out.suffix.lower() not in (".html", ".htm") and out.is_file():
        raise InputError("this file would be replaced by a page. Give --out a name that ends in .html.", out)
    opened = inspecting.open_model(model, device, threads)
    task, takes_files = getattr(opened, "task", "align"), getattr(getattr(opened, "_task", None), "input_kind", None) in FILE_KINDS
    given: Any = input if input is None or takes_files else _text(input)
    if target is not None:
        if input is None or task not in ("seq2seq", "align"):
            raise InputError("--target needs an INPUT, and a seq2seq model or an aligner.")
        given = (given, target)
    inspecting.inspect(opened, given).save(out)
    say(f"Wrote {out}.")


def _text(given: str) -> str:
    from seqsmith.core.notices import logger
    from seqsmith.data.io import STANDARD_INPUT, DataFile

    if given == STANDARD_INPUT:
        return DataFile(given, None).normal_text
    if os.path.isfile(given):  # noqa: PTH113 - Path refuses a text that is too long for a name
        logger.warning("INPUT is read as a text, not as a file's name. For that file, give - < %s", given)
    return given
