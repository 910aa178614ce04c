"""Plain lines: a text on each, in one file or in parallel files."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import TABLE_SUFFIXES
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import holds_json, read_records
from seqsmith.data.io import (
    STANDARD_INPUT,
    DataFile,
    FilePath,
    NumberedLines,
    display_name,
    error_at,
    first_lines,
    format_suffix,
    split_lines,
)
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.remembered import recall
from seqsmith.data.schema import INDEX_NAMES, Column, Format, Found, Rows, Schema, always
from seqsmith.data.table import Table, as_text, has_columns, is_collection, is_frame, table_from_memory

_TSV_SUFFIXES = (".tsv", ".tab")
_TEXT_NAMES = ("text", "content", "body", "sentence", "sentences", "document", "article", "paragraph", "line")
_MOST_TITLE_LINES = 5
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
    rows, is_column = [], hasattr(data, "to_frame")
    for number, item in enumerate(data, 1):
        item = as_text(item) if is_column and not is_collection(item) else item  # it may be missing
        if not isinstance(item, str):
            raise error_at(f"it must be a text, not {type(item).__name__}.", origin, "item", number)
        rows += [(number, text) for text in (_LINE_END.split(item.rstrip("\r\n")) if split else [item])]
    return Dataset.from_rows([role], rows, origin, "item").normalised()


def reads_a_column(path: FilePath, options: ReadOptions) -> bool:
    """Whether its name or the options say that a file of inputs is a table. TSV may also be whole lines."""
    suffix = format_suffix(path)
    is_asked = options.source_column or options.header or options.delimiter
    return bool(is_asked) or (suffix in TABLE_SUFFIXES and suffix not in _TSV_SUFFIXES)


def holds_table(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Whether a file of inputs is a table: by its name or the options, or being like the training table."""
    if reads_a_column(file.name, options):
        return True
    sample, trained, is_tsv = first_lines(file.text), options.table, file.suffix in _TSV_SUFFIXES
    for line in sample[: _MOST_TITLE_LINES if is_tsv else 1] if options.header is None else ():
        cells = [cell.strip(' "') for cell in re.split("\t" if "\t" in line else "[,;]", line)]
        # A sentence has commas too, so it takes all the names of training to make a header of it.
        is_certain = len(recall(cells, trained, str.casefold)) > 1
        if is_certain or ((is_tsv or "\t" in line) and schema.is_header(cells, options)):
            return True
    inputs = len(trained.numbers.get(schema.columns[0].role, ())) if trained else 0
    if trained is None or not inputs or not sample:
        return False
    widths = [line.count("\t") + 1 for line in file.text.split("\n", len(sample))[:-1] if line.strip()]
    return (is_tsv or inputs > 1) and 2 * widths.count(trained.width) > len(widths)


def _read_input_table(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    if holds_json(file, schema, options):
        return read_records(file)
    table = read_delimited(file, schema, options)
    if table.rows and table.width == 1 and table.names is None and file.suffix not in TABLE_SUFFIXES:
        logger.info("%s has no columns, so whole lines are read.", table.origin)
        return read_plain_lines(file, schema, options)
    return table


INPUT_TABLE = Format(holds_table, _read_input_table)


def is_text_table(path: FilePath, options: ReadOptions) -> bool:
    """Whether a file of running text is a table, of which one column is to be read."""
    return options.format != "lines" and (
        format_suffix(path) in _TSV_SUFFIXES or reads_a_column(path, options)
    )


TEXT_TABLE = Format(lambda file, _, options: is_text_table(file.name, options), _read_input_table)


class Text(Schema):
    """Running text, as a language model reads it: lines, or a table's column. Several files are joined."""

    columns = (Column("text", "text", "source_column", _TEXT_NAMES),)
    options = ("encoding", "source_column", "header", "delimiter", "sheet", "format")
    formats: tuple[Format, ...] = (TEXT_TABLE, LINES)
    named_formats: ClassVar[Mapping[str, Format | None]] = {"lines": LINES}
    takes_texts, unit = True, ""

    def inherit(self, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
        return options.model_copy(update={"format": options.format or trained.format})

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data) or is_frame(data):
            return table_from_memory(data)
        return texts_in_memory(data, "text", split=not self.is_input)

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        data = super().from_table(table, options)
        if self.is_input:
            return data
        split = [_LINE_END.split(text.rstrip("\r\n")) for text in data.original("text")]
        spread = data.select(row for row, lines in enumerate(split) for _ in lines)
        return spread.with_columns(text=[line for lines in split for line in lines]).normalised()

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        names = table.names or [""] * table.width
        others = [at for at, name in enumerate(names) if name.lower() not in INDEX_NAMES]
        others = [at for at in others if not table.is_empty(at)]
        return {"text": self.columns[0].among(names)[:1] or (others if len(others) == 1 else [])}


class Prompts(Text):
    """Texts to predict from, each of which is one input whatever it holds."""

    is_input = keeps_rows = True


TEXT, PROMPTS = Text(), Prompts()


def require_text(data: Dataset) -> Dataset:
    if not any(text.strip() for text in data["text"]):
        raise InputError("there is no text. Check that this is the right file.", data.origin)
    return data


class TextInputs(Schema):
    """Texts to predict from: lines, a list, or one column of a table."""

    options: ClassVar[tuple[str, ...]] = TABLE_OPTIONS
    formats: tuple[Format, ...] = (INPUT_TABLE, LINES)
    is_input = keeps_rows = True

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if isinstance(data, NumberedLines) and data.first == 1 and holds_table(data.as_file(), self, options):
            return _read_input_table(data.as_file(), self, options)
        are_rows = isinstance(data, list | tuple) and bool(data) and all(map(is_collection, data))
        if has_columns(data) or is_frame(data) or (are_rows and (options.table or options.source_column)):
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


def aligned_lines(names: Sequence[str], files: Sequence[list[str]], before: int = 0) -> list[list[str]]:
    """The lines of parallel files, without any blank ones that only some have at the end.

    `before` is the number of lines that were taken from each already.
    """
    fewest = min(map(len, files))
    if not any(line.strip() for lines in files for line in lines[fewest:]):
        return [lines[:fewest] for lines in files]
    other = next(at for at, lines in enumerate(files) if len(lines) != len(files[0]))
    first, second = (f"{names[at]} has {before + len(files[at]):,}" for at in (0, other))
    raise InputError(
        f"parallel files differ in their number of lines: {first} and {second}. "
        "Each line must pair with the same line of the other file."
    )
