"""Scoring any system's output."""

import os
from collections.abc import Iterable
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.text import clean, display_name, read_lines
from seqsmith.data.treebank import parse_tree_texts, parse_treebank, split_output_trees
from seqsmith.metrics import report
from seqsmith.metrics.registry import REFERENCE_FREE_METRICS, TREE_METRICS

Lines = str | os.PathLike[str] | Iterable[str]


def metric(
    name: str, outputs: Lines, *references: Lines, encoding: str | None = None, **options: Any
) -> dict[str, Any]:
    """Score `outputs` against one or more sets of references. Each is a file, or a list of its lines.

    The result holds the score under `name`, and its signature. Options: `tokenizer` (BLEU), `lowercase`.
    For the scores of trees, a file may be an indented treebank.
    """
    if not references and name not in REFERENCE_FREE_METRICS:
        raise InputError("give at least one set of references.")
    output_name, output_lines = _lines(outputs, "the outputs", encoding)
    reference_sets = []
    for number, given in enumerate(references, 1):
        reference_name, lines = _lines(given, f"reference set {number}", encoding)
        unit = "tree" if name in TREE_METRICS else "line"
        if name in TREE_METRICS:
            lines = _reference_trees(lines, reference_name, isinstance(given, str | os.PathLike))
            if number == 1 and isinstance(outputs, str | os.PathLike):
                output_lines = split_output_trees(output_lines, len(lines))
        if len(lines) != len(output_lines):
            raise InputError(
                f"the numbers of {unit}s differ: {len(output_lines):,} in {output_name} and {len(lines):,} "
                f"in {reference_name}. Each set of references needs one {unit} for each output."
            )
        reference_sets.append(lines)
    given_options = {key: value for key, value in options.items() if value is not None}
    by_example = list(zip(*reference_sets, strict=True)) or [("",)] * len(output_lines)
    scores = report([name], output_lines, by_example, **given_options)
    return scores | {"examples": len(output_lines)}


def _reference_trees(lines: list[str], origin: str, from_file: bool) -> list[str]:
    if from_file:
        trees = parse_treebank("\n".join(lines), origin)
    else:
        trees = parse_tree_texts(lines, range(1, len(lines) + 1), origin, "item")
    return [tree for (tree,) in trees.targets]


def _lines(given: Lines, role: str, encoding: str | None) -> tuple[str, list[str]]:
    if isinstance(given, str | os.PathLike):
        return display_name(given), [clean(line) for line in read_lines(given, encoding)]
    lines = list(given)
    if not all(isinstance(line, str) for line in lines):
        raise InputError(
            f"{role} must be a list of texts. Pass several sets of references as further arguments."
        )
    return role, [clean(line) for line in lines]
