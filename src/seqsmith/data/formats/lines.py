"""Plain lines: a text on each, in one file or in parallel files."""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import JSON_SUFFIXES, holds_json, read_records
from seqsmith.data.io import (
    STANDARD_INPUT,
    DataFile,
    FilePath,
    NumberedLines,
    display_name,
    error_at,
    format_suffix,
    split_lines,
)
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.schema import Column, Format, Rows, Schema, always
from seqsmith.data.table import has_columns, is_collection, table_from_memory

_TSV_SUFFIXES = (".tsv", ".tab")
_LINE_END = re.compile(r"\r?\n")


def read_plain_lines(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    """Each line, empty ones included, in the schema's first role."""
    return Dataset.of(file.name, "line", **{schema.columns[0].role: split_lines(file.text)})


LINES = Format(always, read_plain_lines)


def texts_in_memory(data: Any, role: str, origin: str = "the data", split: bool = False) -> Dataset:
    """A list of texts, or a part of a streamed file. With `split`, a text counts as its lines."""
    if isinstance(data, NumberedLines):
        return Dataset({role: list(data)}, data.numbers, data.origin).normalised()
    if not is_collection(data) or has_columns(data):
        raise InputError(f"cannot read {reprlib.repr(data)}. Give paths, or a list or column of texts.")
    rows = []
    for number, item in enumerate(data, 1):
        if not isinstance(item, str):
            raise error_at(f"it must be a text, not {type(item).__name__}.", origin, "item", number)
        rows += [(number, text) for text in (_LINE_END.split(item.rstrip("\r\n")) if split else [item])]
    return Dataset.from_rows([role], rows, origin, "item").normalised()


class Text(Schema):
    """Running text, as a language model reads it. Several files are joined."""

    columns = (Column("text", "text"),)
    options = ("encoding",)
    formats = (LINES,)
    reads_tables, takes_texts, unit = False, True, ""

    def from_memory(self, data: Any, options: ReadOptions) -> Dataset:
        return texts_in_memory(data, "text", split=not self.is_input)

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        for name in dict.fromkeys(data.files or [data.origin]):
            warn_if_table(name)
        return data


class Prompts(Text):
    """Texts to predict from, each of which is one input whatever it holds."""

    is_input = True


TEXT, PROMPTS = Text(), Prompts()


def warn_if_table(name: str) -> None:
    if format_suffix(name) in (".csv", *JSON_SUFFIXES):
        cause = "each line is read as plain text, with all its columns or keys"
        logger.warning("%s: %s. To use one of them, save it as a text file.", name, cause)


def require_text(data: Dataset) -> Dataset:
    if not any(text.strip() for text in data["text"]):
        raise InputError("there is no text. Check that this is the right file.", data.origin)
    return data


def reads_a_column(path: FilePath, options: ReadOptions) -> bool:
    """Whether a file of inputs is a table. A TSV file is read in whole lines, unless a column is named."""
    suffix = format_suffix(path)
    return bool(options.source_column) or (suffix in TABLE_SUFFIXES and suffix not in _TSV_SUFFIXES)


def _read_input_table(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    if holds_json(file, schema, options):
        return read_records(file)
    table = read_delimited(file, schema, options)
    if table.rows and table.width == 1 and table.names is None and file.suffix not in TABLE_SUFFIXES:
        logger.warning("%s has no columns: reading whole lines, despite --source-column.", table.origin)
        return read_plain_lines(file, schema, options)
    return table


INPUT_TABLE = Format(lambda file, _, options: reads_a_column(file.name, options), _read_input_table)


class TextInputs(Schema):
    """Texts to predict from: lines, a list, or one column of a table."""

    options = TABLE_OPTIONS
    formats: tuple[Format, ...] = (INPUT_TABLE, LINES)
    is_input = True

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data):
            return table_from_memory(data)
        return texts_in_memory(data, self.columns[0].role, "inputs")


def parallel_names(paths: Sequence[FilePath]) -> list[str]:
    """What messages call these files, if they can be parallel ones."""
    names = [display_name(path) for path in paths]
    if list(paths).count(STANDARD_INPUT) > 1:
        raise InputError("standard input (-) can stand for only one of the parallel files.")
    if all(format_suffix(path) in TABLE_SUFFIXES for path in paths):
        raise InputError(
            f"{' and '.join(names)} are named like tables, but several files are read as parallel lines. "
            "Join the tables into one, or give parallel files another extension."
        )
    return names


def check_line_counts(names: Sequence[str], counts: Sequence[int]) -> None:
    for name, count in zip(names, counts, strict=True):
        if count != counts[0]:
            raise InputError(
                f"parallel files differ in their number of lines: {names[0]} has {counts[0]:,} and "
                f"{name} has {count:,}. Each line must pair with the same line of the other file."
            )
