"""Files with an output or a reference on each line, as `metric` and `compare` read them."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import DELIMITED, EXCEL, PARQUET
from seqsmith.data.formats.lines import Prompts, texts_in_memory
from seqsmith.data.io import DataFile, first_lines, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import read_file
from seqsmith.data.schema import Column, Schema

_MARKUP = {
    "has columns between tabs": re.compile(r"[^\t]+\t\s*\S"),
    "is a JSON object": re.compile(r'\s*\{\s*".*\}\s*$'),
    "starts with a number and |||": re.compile(r"\d+ \|\|\| "),
}
_TABLES = (".csv", *EXCEL.suffixes, *PARQUET.suffixes)  # a line with tabs or JSON may itself be an output


class _Scored(Prompts):
    """The column of a table that has one of these names, or else its only one."""

    formats = (DELIMITED,)

    def __init__(self, noun: str, *names: str) -> None:
        self.columns = (
            Column("text", noun, names=(*names, noun, "target", "translation", "label", "answer")),
        )


OUTPUTS, REFERENCES = _Scored("output", "prediction", "hypothesis"), _Scored("reference", "reference", "gold")


def is_table(file: DataFile) -> bool:
    """A TSV file is one if it has the column that `predict --out` adds."""
    is_tsv = file.suffix in DELIMITED.suffixes
    return file.suffix in _TABLES or (
        is_tsv and "prediction" in "".join(first_lines(file.text, 1)).split("\t")[1:]
    )


def file_lines(file: DataFile, schema: Schema, options: ReadOptions) -> list[str]:
    """The lines of a file, or the cells of a table's column, as they were written."""
    return (
        list(read_file(file, schema, options).original("text")) if is_table(file) else split_lines(file.text)
    )


def without_blank_end(lines: list[str], count: int, origin: str) -> list[str]:
    """The first `count` lines, if only blank ones follow."""
    if not 0 < count < len(lines) or any(map(str.strip, lines[count:])):
        return lines
    logger.info("%s: ignoring the blank lines after line %s.", origin, f"{count:,}")
    return lines[:count]


def refuse_markup(
    lines: Sequence[str], others: Iterable[str], origin: str, others_name: str = "references"
) -> None:
    """What `predict --json` wrote, or a table of pairs, has the right length and would just score low."""
    filled = [line for line in lines if line.strip()]
    for cause, pattern in _MARKUP.items():
        if filled and all(map(pattern.match, filled)):
            if not any(map(pattern.match, others)):
                remedy = "Give a file with only the text to score on each line."
                raise InputError(f"every line {cause}, unlike the {others_name}. {remedy}", origin)
            return


def origin_of(given: Any) -> str:
    """What messages call a system's outputs."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the predictions"


def given_lines(given: Any, options: ReadOptions) -> list[str]:
    """The lines of a file, or the texts of a list, as they were written."""
    if isinstance(given, str | os.PathLike):
        layout = ReadOptions(header=options.header, sheet=options.sheet)
        return file_lines(DataFile(given, options.encoding), OUTPUTS, layout)
    return list(texts_in_memory(given, "text").original("text"))


def one_for_each(outputs: list[Any], given: Any, data: Dataset, unit: str) -> list[Any]:
    """The outputs that were read from `given`, if there is one for each example. `unit` names examples.

    There may also be one for each example that reading left out, as `predict` writes them.
    """
    left_out = set(data.info.get("left_out", ()))
    if left_out and len(outputs) == len(data) + len(left_out):
        outputs = [output for row, output in enumerate(outputs) if row not in left_out]
    if isinstance(given, str | os.PathLike) and all(isinstance(output, str) for output in outputs):
        outputs = without_blank_end(outputs, len(data), origin_of(given))
    if len(outputs) != len(data):
        cause = f"there are {len(outputs):,} outputs for the {len(data):,} {unit} of {data.origin}."
        raise InputError(f"{cause} Give one for each, in the same order.", origin_of(given))
    return outputs


def read_output_lines(
    given: Any, data: Dataset, unit: str, options: ReadOptions, references: Iterable[Iterable[str]]
) -> list[str]:
    """A text for each example, from a file or a list."""
    lines = one_for_each(given_lines(given, options), given, data, unit)
    refuse_markup(lines, chain.from_iterable(references), origin_of(given))
    return lines
