"""Scoring any system's output."""

import os
from collections.abc import Iterable
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.text import clean, display_name, read_lines
from seqsmith.metrics import report

Lines = str | os.PathLike[str] | Iterable[str]


def metric(
    name: str, outputs: Lines, *references: Lines, encoding: str | None = None, **options: Any
) -> dict[str, Any]:
    """Score `outputs` against one or more sets of references. Each is a file, or a list of its lines.

    The result holds the score under `name`, and its signature. Options: `tokenizer` (BLEU), `lowercase`.
    """
    if not references:
        raise InputError("give at least one set of references.")
    output_name, output_lines = _lines(outputs, "the outputs", encoding)
    reference_sets = []
    for number, given in enumerate(references, 1):
        reference_name, lines = _lines(given, f"reference set {number}", encoding)
        if len(lines) != len(output_lines):
            raise InputError(
                f"the numbers of lines differ: {len(output_lines):,} in {output_name} and {len(lines):,} in "
                f"{reference_name}. Each set of references needs one line for each output."
            )
        reference_sets.append(lines)
    given_options = {key: value for key, value in options.items() if value is not None}
    scores = report([name], output_lines, list(zip(*reference_sets, strict=True)), **given_options)
    return scores | {"examples": len(output_lines)}


def _lines(given: Lines, role: str, encoding: str | None) -> tuple[str, list[str]]:
    if isinstance(given, str | os.PathLike):
        return display_name(given), [clean(line) for line in read_lines(given, encoding)]
    lines = list(given)
    if not all(isinstance(line, str) for line in lines):
        raise InputError(
            f"{role} must be a list of texts. Pass several sets of references as further arguments."
        )
    return role, [clean(line) for line in lines]
