"""A table of inputs through a model: the same table, with a prediction and its confidence in each row."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqsmith.api.console import showing_work
from seqsmith.api.echo import in_trained_form, output_of, with_originals
from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import DataFile
from seqsmith.data.options import ReadOptions
from seqsmith.data.reader import for_inputs, with_trained_column
from seqsmith.data.remembered import noted
from seqsmith.data.table import (
    Table,
    as_text,
    has_columns,
    is_blank,
    is_collection,
    is_frame,
    table_from_memory,
)
from seqsmith.data.table_writing import NewColumns, TableFile, text_of
from seqsmith.data.whole_table import WholeTable, read_whole
from seqsmith.tasks.base import FILE_KINDS, Task
from seqsmith.tasks.predictor import Options, Predictor, Record

NAMES = ("prediction", "confidence")
_ROWS_AT_ONCE = 2048
_BY_POSITION = ("prefix", "require", "seed")  # options that need all the inputs in one call
_DECIMALS = 6

Cells = tuple[Any, float | None]


def predict_table(
    task: Task, predictor: Predictor, inputs: Any, reading: Options, options: Options, out: TableFile | None
) -> Any:
    """A data frame comes back with the two columns. Anything else gives the predictions."""
    column = None if "source_column" in task.input_schema.options else reading.pop("source_column", None)
    given = task.input_schema.parse_options(reading)
    column = ReadOptions.parse({"source_column": column}).choice("source_column")
    layout = given
    if column is not None:
        header = given.header if given.header is not None or column.isdecimal() else True
        layout = given.model_copy(update={"source_column": column, "header": header})
    if "output_format" in options and out is not None:
        raise InputError("--out writes a table. For --output-format, redirect the standard output instead.")
    whole, source = _open(task, predictor, inputs, layout, is_written=out is not None)
    if whole is not None:
        if out is not None:
            out.check(whole)
        source = whole.table if column is None else _only(whole.table, column)
    data, errors = task.read_inputs(source, given, predictor), list[str]()
    if whole is not None and whole.table.width > 1 and not layout.source_column:
        _say_remembered(data, predictor.settings.data)

    def records() -> Iterator[Record]:
        for record in _records(task, predictor, data, options):
            errors.extend([record["error"]] if "error" in record else [])
            yield record

    if whole is None:
        has_words = any(map(is_collection, data[next(iter(data.columns))]))
        found = [(record.get("input"), _cells(task, record, has_words)) for record in records()]
        lines = list(range(1, len(found) + 1))
        whole = WholeTable.of(Table(data.origin, ["input"], [[text] for text, _ in found], lines))
        cells = {line: own for line, (_, own) in zip(lines, found, strict=True)}
    else:
        cells = _by_line(task, source, data, records())
    names = _free_names(whole)
    if out is not None:
        rounded = {line: (one, sure and round(sure, _DECIMALS)) for line, (one, sure) in cells.items()}
        separator = " " if task.input_kind == "words" else predictor.settings.data.label_separator or ", "
        out.write(whole, NewColumns(names, rounded, separator))
    if errors:
        others = f" {len(errors):,} of {len(data):,} inputs have no prediction; the others are written."
        raise InputError(errors[0] + others * (out is not None))
    columns = [[cells.get(line, (None, None))[at] for line in whole.table.lines] for at in (0, 1)]
    return _with_columns(inputs, dict(zip(names, columns, strict=True))) if is_frame(inputs) else columns[0]


def _open(
    task: Task, predictor: Predictor, inputs: Any, given: ReadOptions, is_written: bool
) -> tuple[WholeTable | None, Any]:
    """The table, if the inputs are one; and what else the task should read."""
    schema, trained = task.input_schema, predictor.settings.data
    if task.input_kind in FILE_KINDS or not schema.reads_tables:
        return None, inputs
    if isinstance(inputs, os.PathLike):
        file, options = DataFile(inputs, given.encoding), for_inputs(schema, given, trained)
        options = with_trained_column(options, trained)
        return read_whole(file, schema, options, tabs_are_columns=task.input_kind != "words"), file
    are_records = isinstance(inputs, list) and bool(inputs) and isinstance(inputs[0], Mapping)
    if is_frame(inputs) or has_columns(inputs) or are_records:
        table = table_from_memory(inputs).with_absent_as_empty()
        if are_records:
            return WholeTable(table, dict(zip(table.lines, inputs, strict=True))), inputs
        has_index = hasattr(inputs, "reset_index") and inputs.index.tolist() != list(range(len(inputs)))
        cells = table_from_memory(_with_index(inputs)) if is_written and has_index else table
        return replace(WholeTable.of(cells), table=table), inputs
    return None, inputs


def _with_index(frame: Any) -> Any:
    """With a column for each level of the index that is not one already."""
    levels = [level for level, name in enumerate(frame.index.names) if name not in list(frame)]
    return frame.reset_index(levels) if levels else frame


def _only(table: Table, choice: str) -> Table:
    """One column under a usual name, for a task that otherwise finds its column by name alone."""
    column = table.find_column(choice, "--source-column")
    return replace(table, names=["text"], rows=[[row[column]] for row in table.rows])


def _say_remembered(data: Dataset, trained: ReadOptions) -> None:
    """The reader names only the columns that it had to guess."""
    role, names = next(iter(noted(data).get("table", {}).get("names", {}).items()), ("", []))
    if trained.table and trained.table.names.get(role) == tuple(names):
        logger.info("%s: reading %s, as in training.", data.origin, " and ".join(map(repr, names)))


def _records(task: Task, predictor: Predictor, data: Dataset, options: Options) -> Iterator[Record]:
    size = max(1, len(data)) if options.keys() & _BY_POSITION else _ROWS_AT_ONCE
    with showing_work() as show:
        for start in range(0, len(data), size):
            part = data if size >= len(data) else data.select(range(start, min(start + size, len(data))))
            found = task.predict(predictor, part, options, True)
            yield from with_originals(in_trained_form(found, predictor), part)
            if (done := start + size) < len(data):
                show(f"{done:,} of {len(data):,} {task.unit}", done / len(data))


def _cells(task: Task, record: Record, has_words: bool) -> Cells:
    """A list of words gets a list of tags, and a raw text what `predict` writes, or else its spans."""
    if "error" in record:
        return None, None
    prediction = output_of(record)
    if "format" in record:  # whose text repeats the input
        prediction = record.get("spans", record["formatted"])
    elif task.input_kind == "words":
        prediction = list(map(_tag, prediction)) if has_words else record["formatted"]
    elif task.input_kind == "frames":
        prediction = record["formatted"]
    if "confidence" in record:
        return prediction, record["confidence"]
    if "confidences" in record:
        return prediction, min(record["confidences"], default=None)
    return prediction, min(1.0, math.exp(record["score"])) if "score" in record else None


def _tag(tagged: Sequence[Any]) -> Any:
    """From a word and its tags. Several are joined as `predict` writes them."""
    return tagged[1] if len(tagged) == 2 else "/".join(map(str, tagged[1:]))


def _by_line(task: Task, table: Table, data: Dataset, records: Iterator[Record]) -> dict[int, Cells]:
    """A row that is empty throughout gets no cells."""
    inputs = data.original(next(iter(data.columns)))
    if task.input_kind == "words" and (lines := _lines_of_words(table, inputs)):
        tagged = (zip(one["output"], one["confidences"], strict=True) for one in records)
        return dict(zip(lines, ((_tag(word), sure) for own in tagged for word, sure in own), strict=True))
    empty = {line for line, row in zip(table.lines, table.rows, strict=True) if all(map(is_blank, row))}
    return {
        line: _cells(task, record, is_collection(given))
        for line, given, record in zip(data.lines, inputs, records, strict=True)
        if line not in empty or table.width == 1
    }


def _lines_of_words(table: Table, sentences: Sequence[Any]) -> list[int] | None:
    """The line of each word, if the table has a row for each."""
    if not all(map(is_collection, sentences)):
        return None
    words = [word.strip() for sentence in sentences for word in sentence]
    for column in range(table.width):
        filled = [(line, row[column]) for line, row in zip(table.lines, table.rows, strict=True)]
        filled = [(line, cell) for line, cell in filled if as_text(cell)]
        if [text_of(cell).strip() for _, cell in filled] == words:
            return [line for line, _ in filled]
    return None


def _free_names(whole: WholeTable) -> list[str]:
    """Earlier predictions are kept, so the new ones may need a number."""
    taken, names, count = {name.strip().casefold() for name in whole.names or ()}, list(NAMES), 1
    while not taken.isdisjoint(names):
        count += 1
        names = [f"{name}_{count}" for name in NAMES]
    if count > 1:
        message = "%s has a column %s already, so the new ones are %s."
        logger.warning(message, whole.table.origin, max(taken & set(NAMES)), " and ".join(names))
    return names


def _with_columns(frame: Any, columns: Mapping[str, list[Any]]) -> Any:
    """A frame of the same library, with the same index."""
    import narwhals

    if hasattr(frame, "assign"):  # pandas would turn whole numbers into floats, once one is missing
        kinds = {name: set(map(type, cells)) for name, cells in columns.items()}
        nullable = {name: "Int64" for name, own in kinds.items() if own == {int, type(None)}}
        return frame.assign(**columns).astype(nullable)
    for name, cells in columns.items():
        if hasattr(frame, "features"):
            frame = frame.add_column(name, cells)
        else:
            own = narwhals.from_native(frame, eager_only=True)
            frame = own.with_columns(narwhals.new_series(name, cells, backend=own.implementation)).to_native()
    return frame
