"""Source and target texts from parallel files, a table or memory."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import Settings
from seqsmith.data.pair_columns import (
    choose_pair_columns,
    choose_source_column,
    has_known_name,
    is_pair_header,
    is_source_header,
)
from seqsmith.data.tables import TABLE_SUFFIXES, Table, read_table, table_from_memory
from seqsmith.data.text import STANDARD_INPUT, FilePath, clean, display_name, format_suffix, read_lines

_TSV_SUFFIXES = (".tsv", ".tab")


class ReadSettings(Settings):
    """How to read data files. What is left out is detected."""

    encoding: str | None = Field(default=None, description="Text encoding, such as cp1252 or shift_jis.")
    source_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A table's source column: name, or number from 1.",
    )
    target_column: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="A table's target column: name, or number from 1.",
    )
    header: bool | None = Field(default=None, description="Whether a table has a row of column names.")
    delimiter: str | None = Field(
        default=None, description="What separates columns: any text, 'tab', or 'spaces' for two or more."
    )


_DETECT = ReadSettings()


@dataclass(frozen=True)
class Pairs:
    """Examples in file order, each a source with one or more references."""

    sources: list[str]
    targets: list[list[str]]
    lines: list[int]  # where each example starts, counted from 1
    origin: str  # what messages call the data
    unit: str = "line"  # what `lines` count: line, row or item

    def __len__(self) -> int:
        return len(self.sources)

    def select(self, indices: Iterable[int]) -> "Pairs":
        """The examples at these positions, in this order."""
        indices = list(indices)
        return replace(
            self,
            sources=[self.sources[index] for index in indices],
            targets=[self.targets[index] for index in indices],
            lines=[self.lines[index] for index in indices],
        )

    def digest(self) -> str:
        """A hash of the texts and their order, the same whichever format they came in."""
        digest = hashlib.sha256()
        for start in range(0, len(self), 4096):
            chunk = slice(start, start + 4096)
            digest.update(json.dumps([self.sources[chunk], self.targets[chunk]]).encode())
        return digest.hexdigest()

    def grouped(self) -> "Pairs":
        """One example for each distinct source, with all its distinct targets, in first-seen order."""
        references: dict[str, dict[str, None]] = {}
        lines: dict[str, int] = {}
        for source, targets, line in zip(self.sources, self.targets, self.lines, strict=True):
            references.setdefault(source, {}).update(dict.fromkeys(targets))
            lines.setdefault(source, line)
        merged = [list(targets) for targets in references.values()]
        return replace(self, sources=list(references), targets=merged, lines=list(lines.values()))


def read_pairs(data: Any, settings: ReadSettings = _DETECT) -> Pairs:
    """Read one table file, two or more parallel files, pairs or mappings in memory, or a data frame."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if (
        isinstance(paths, list | tuple)
        and paths
        and all(isinstance(path, str | os.PathLike) for path in paths)
    ):
        pairs = _from_table_file(paths[0], settings) if len(paths) == 1 else _from_parallel(paths, settings)
    else:
        pairs = _from_memory(data, settings)
    if not pairs:
        raise InputError("there are no examples in it.", pairs.origin)
    return pairs


def read_inputs(inputs: Any, settings: ReadSettings, as_trained: ReadSettings = _DETECT) -> Pairs:
    """Sources without targets, from a path object, a data frame or texts in memory.

    In a table, the column that was named for training is the source unless `settings` names another.
    """
    column = settings.source_column or as_trained.source_column
    in_table = settings.model_copy(update={"source_column": column})
    if isinstance(inputs, os.PathLike):
        path = os.fspath(inputs)
        table = _reads_a_column(path, settings)
        texts, origin = read_sources(path, in_table if table else settings), display_name(path)
        unit = "input" if table else "line"
    elif hasattr(inputs, "columns") or isinstance(inputs, Mapping):
        frame = table_from_memory(inputs)
        texts = frame.texts(choose_source_column(frame, column, None))
        origin, unit = frame.origin, frame.unit
    else:
        texts, origin, unit = list(inputs), "inputs", "item"
        for number, text in enumerate(texts, 1):
            if not isinstance(text, str):
                raise InputError(f"input {number} must be a text, not {type(text).__name__}.")
        texts = [clean(text) for text in texts]
    return Pairs(texts, [[] for _ in texts], list(range(1, len(texts) + 1)), origin, unit)


def _reads_a_column(path: FilePath, settings: ReadSettings) -> bool:
    """Whether `read_sources` takes this file for a table."""
    suffix = format_suffix(path)
    return bool(settings.source_column) or (suffix in TABLE_SUFFIXES and suffix not in _TSV_SUFFIXES)


def read_sources(path: FilePath, settings: ReadSettings = _DETECT) -> list[str]:
    """Inputs to predict from: the lines of a file, or the source column of a table."""
    if not _reads_a_column(path, settings):
        return _clean_lines(path, settings)
    table = _read_table(path, settings, is_source_header)
    if not table.rows:
        return []
    if table.width == 1 and table.names is None and format_suffix(path) not in TABLE_SUFFIXES:
        logger.warning("%s has no columns: reading whole lines, despite --source-column.", table.origin)
        return table.texts(0)
    return table.texts(choose_source_column(table, settings.source_column, settings.target_column))


def _from_parallel(paths: Sequence[FilePath], settings: ReadSettings) -> Pairs:
    names = [display_name(path) for path in paths]
    if list(paths).count(STANDARD_INPUT) > 1:
        raise InputError("standard input (-) can stand for only one of the parallel files.")
    if all(format_suffix(path) in TABLE_SUFFIXES for path in paths):
        raise InputError(
            f"{' and '.join(names)} are named like tables, but several files are read as parallel lines. "
            "Join the tables into one, or give parallel files another extension."
        )
    sources, *references = (_clean_lines(path, settings) for path in paths)
    for name, lines in zip(names[1:], references, strict=True):
        if len(lines) != len(sources):
            raise InputError(
                f"parallel files differ in their number of lines: {names[0]} has {len(sources):,} and "
                f"{name} has {len(lines):,}. Each line must pair with the same line of the other file."
            )
    targets = [list(row) for row in zip(*references, strict=True)]
    return Pairs(sources, targets, list(range(1, len(sources) + 1)), " and ".join(names))


def _from_table_file(path: FilePath, settings: ReadSettings) -> Pairs:
    table = _read_table(path, settings, is_pair_header)
    if table.rows and table.width < 2:
        raise InputError(
            "found one column, but each example needs a source and a target. "
            "Give the file of targets too, or name the --delimiter between the columns.",
            table.origin,
        )
    return _from_table(table, settings)


def _from_memory(data: Any, settings: ReadSettings) -> Pairs:
    table = table_from_memory(data)
    if table.names is None and table.unit == "item":
        if table.width == 2:
            return _from_table(table, _DETECT)  # pairs say themselves which side is which
        if table.rows and not (settings.source_column and settings.target_column):
            cause = f"each item must be a (source, target) pair, but the first has length {table.width}."
            raise InputError(f"{cause} For two lists, pass zip(sources, targets).", table.origin)
    return _from_table(table, settings)


def _from_table(table: Table, settings: ReadSettings) -> Pairs:
    if not table.rows:
        return Pairs([], [], [], table.origin, table.unit)
    source, (target, *more) = choose_pair_columns(table, settings.source_column, settings.target_column)
    targets = table.text_lists(target)
    for column in more:  # an empty cell there means that the example has fewer references
        for references, others in zip(targets, table.text_lists(column), strict=True):
            references.extend(filter(None, others))
    return Pairs(table.texts(source), targets, table.lines, table.origin, table.unit)


def _read_table(
    path: FilePath, settings: ReadSettings, is_header: Callable[[Sequence[str], Sequence[str | None]], bool]
) -> Table:
    table = read_table(
        path,
        lambda cells: is_header(cells, (settings.source_column, settings.target_column)),
        encoding=settings.encoding,
        header=settings.header,
        delimiter=settings.delimiter,
    )
    if settings.header is None and table.names is None and table.rows and table.unit != "item":
        first_row = table.rows[0]
        if format_suffix(path) in (".csv", ".xlsx") or has_known_name(first_row):
            place = f"{table.unit} {table.lines[0]}"
            logger.info("%s: %s is read as data; if it names the columns, add --header.", table.origin, place)
    return table


def _clean_lines(path: FilePath, settings: ReadSettings) -> list[str]:
    # Files joined with `cat` have byte-order marks at the start of later lines too.
    return [
        clean(line) if line.startswith("\ufeff") else line for line in read_lines(path, settings.encoding)
    ]
