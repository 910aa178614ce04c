"""The one reader: from files or data in memory, through a format and a task's schema, to a `Dataset`."""

from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats import BINARY_TABLES
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Format, Rows, Schema
from seqsmith.data.table import Records, Table

_NO_OPTIONS = ReadOptions()


def read(
    data: Any, schema: Schema, options: ReadOptions = _NO_OPTIONS, trained: ReadOptions = _NO_OPTIONS
) -> Dataset:
    """Read one or more files, or data in memory. A `Dataset` passes as it is.

    For a model's inputs, `trained` are the options with which its training data was read.
    """
    if isinstance(data, Dataset):
        return data
    options = for_inputs(schema, options, trained)
    if isinstance(data, DataFile):
        parts = [read_file(data, schema, options, trained)]
    elif isinstance(data, Table):
        parts = [to_dataset(data, schema, options, trained)]
    elif (paths := schema.paths(data, options)) is None:
        parts = [to_dataset(schema.from_memory(data, options), schema, options, trained)]
    elif len(paths) > 1 and (parallel := schema.from_parallel(paths, options)) is not None:
        parts = [to_dataset(parallel, schema, options)]
    else:
        parts = [read_file(DataFile(path, options.encoding), schema, options, trained) for path in paths]
    for part in parts:
        if not part and schema.unit and not schema.is_input:
            raise InputError(f"there are no {schema.unit} in it.", part.origin)
    return schema.finish(Dataset.join(parts), options)


def for_inputs(schema: Schema, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
    """The options, with what a model remembers of its training data."""
    options = schema.inherit(options, trained)
    remembers = trained.table and not options.source_column
    return options.model_copy(update={"table": trained.table}) if remembers else options


def read_file(
    file: DataFile, schema: Schema, options: ReadOptions, trained: ReadOptions = _NO_OPTIONS
) -> Dataset:
    """The examples of one file, before `Schema.finish`."""
    rows = choose_format(file, schema, options).read(file, schema, with_trained_column(options, trained))
    return to_dataset(rows, schema, options, trained)


def choose_format(file: DataFile, schema: Schema, options: ReadOptions) -> Format:
    """The format that the options name; else a binary table's; else the schema's first that matches."""
    if named := schema.named_formats.get(options.format or ""):
        return named
    *candidates, last = BINARY_TABLES + schema.formats if schema.reads_tables else schema.formats
    return next((format for format in candidates if format.matches(file, schema, options)), last)


def to_dataset(
    rows: Rows, schema: Schema, options: ReadOptions, trained: ReadOptions = _NO_OPTIONS
) -> Dataset:
    """Give what a format has parsed the roles of the schema, and normalise its texts."""
    table = schema.from_records(rows, options) if isinstance(rows, Records) else rows
    if isinstance(table, Dataset):
        return table.normalised(schema.text_roles)
    if trained.source_column and not _does_without(table, trained.choices("source_column"), schema):
        options = with_trained_column(options, trained)
    return schema.from_table(table, options).normalised(schema.text_roles)


def with_trained_column(options: ReadOptions, trained: ReadOptions) -> ReadOptions:
    """The column that was chosen for training holds a table's inputs, unless the caller names another."""
    return options.model_copy(update={"source_column": options.source_column or trained.source_column})


def _does_without(table: Table, choices: tuple[str, ...], schema: Schema) -> bool:
    """Whether a table lacks the columns that were chosen for training, and shows its inputs another way."""
    if all(map(table.has_column, choices)):
        return False
    if len(choices) > 1:
        return table.width == 1
    return table.names is None or table.width == 1 or bool(schema.columns[0].among(table.names))
