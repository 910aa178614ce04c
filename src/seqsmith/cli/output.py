"""Results on standard output: lines, JSON and tables of scores."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich.cells import cell_len

from seqsmith.cli.console import silence
from seqsmith.core.errors import SeqsmithError, is_closed_pipe
from seqsmith.core.notices import logger
from seqsmith.pages.plain_table import aligned

_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_CONTROL_PICTURES = str.maketrans("\t\r\n", "␉␍␊")
_OTHER_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows them, but some line readers split there
_MOST_MATRIX_CLASSES, _MOST_MATRIX_WIDTH, _MOST_CONFUSIONS = 12, 100, 15


@contextmanager
def _writing() -> Iterator[None]:
    """A reader that has gone away ends the command quietly."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        silence(sys.stdout)
        if is_closed_pipe(error):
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
            flat = _LINE_BREAK.sub(" ", line)
            joined += flat != line
            sys.stdout.write(flat + "\n")
    if joined:
        logger.warning("Line breaks inside %d outputs are written as spaces; --json keeps them.", joined)


def write_rows(rows: Iterable[Sequence[str]]) -> None:
    """Write fields between tabs. A tab or line break inside one becomes Unicode's symbol for it."""
    write_lines("\t".join(field.translate(_CONTROL_PICTURES) for field in row) for row in rows)


def write_json(records: Iterable[Mapping[str, Any]]) -> None:
    lines = (json.dumps(record, ensure_ascii=False) for record in records)
    write_lines(_OTHER_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in lines)


def write_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        write_json([scores])
    else:
        longest = max(map(len, scores["signatures"]))
        write_lines(
            f"{name:{longest}}  {scores[name]:6.2f}  {how}" for name, how in scores["signatures"].items()
        )
        if lines := beside_table(scores):
            write_lines(["", *lines])
        for table in (class_table, confusion_table) if scores.get("classes") else ():
            if lines := table(scores):
                write_lines(["", *lines])
        for remark in _remarks(scores):
            logger.info("%s", remark)


def beside_table(scores: Mapping[str, Any]) -> list[str]:
    """The scores beside those on the unseen examples and those of a baseline, if there are any."""
    others = {name: scores[name] for name in ("unseen", "baseline") if name in scores}
    rows = [
        [name, *(f"{column[name]:.2f}" if name in column else "-" for column in (scores, *others.values()))]
        for name in scores["signatures"]
    ]
    lines = aligned([["score", "all", *others], *rows], text_columns={0}) if others else []
    if "baseline" in others:
        lines.append(f"The baseline {scores['baseline_description']}.")
    if count := scores.get("seen_examples"):
        amount = f"{'at least ' * ('seen_is_lower_bound' in scores)}{count:,} ({scores['seen_share']:.1f}%)"
        rest = "the column unseen is without them" if "unseen" in others else "the scores measure only memory"
        lines.append(f"Examples seen in training: {amount}; {rest}.")
    return lines


def _remarks(scores: Mapping[str, Any]) -> Iterator[str]:
    if count := scores.get("without_reference"):
        yield f"Examples without a reference, which are left out: {count:,}."
    if scores.get("seen_examples", 1) is None or "seen_is_lower_bound" in scores:
        yield "The share of examples seen in training is unknown: the model has no full record of its inputs."
    elif scores.get("seen_examples") == 0:
        yield "Examples seen in training: 0."


def class_table(scores: Mapping[str, Any]) -> list[str]:
    """A line for each of the "classes", below a heading."""
    rows = [
        [_shown(label), *(f"{row[key]:.2f}" for key in ("precision", "recall", "f1")), f"{row['support']:,}"]
        for label, row in scores["classes"].items()
    ]
    return aligned([["class", "precision", "recall", "f1", "support"], *rows], text_columns={0})


def confusion_table(scores: Mapping[str, Any]) -> list[str]:
    """The confusion matrix, or the most frequent confusions of many classes. Nothing for multiple labels."""
    confusion, labels = scores.get("confusion"), list(scores["classes"])
    if not confusion:
        return []
    return _matrix(confusion, labels) if len(labels) <= _MOST_MATRIX_CLASSES else _most_frequent(confusion)


def _matrix(confusion: Mapping[str, Mapping[str, int]], labels: list[str]) -> list[str]:
    counts = [[f"{confusion.get(true, {}).get(predicted, 0):,}" for predicted in labels] for true in labels]

    def table(row_names: list[str], column_names: list[str]) -> list[str]:
        rows = [[name, *row] for name, row in zip(row_names, counts, strict=True)]
        return aligned([["true \\ predicted", *column_names], *rows], text_columns={0})

    names = list(map(_shown, labels))
    lines = table(names, names)
    if cell_len(lines[0]) <= _MOST_MATRIX_WIDTH:
        return lines
    numbers = [f"({number})" for number in range(1, len(names) + 1)]
    return table([f"{number} {name}" for number, name in zip(numbers, names, strict=True)], numbers)


def _most_frequent(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    cells = [(true, other, count) for true, row in confusion.items() for other, count in row.items()]
    errors = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    if not errors:
        return ["No class was confused with another."]
    rows = [[_shown(true), _shown(other), f"{count:,}"] for true, other, count in errors[:_MOST_CONFUSIONS]]
    lines = aligned([["true", "predicted", "count"], *rows], text_columns={0, 1})
    if rest := errors[_MOST_CONFUSIONS:]:
        lines.append(f"Errors in other pairs of classes: {sum(count for _, _, count in rest):,}")
    return lines


def _shown(label: str) -> str:
    return label or "(none)"
