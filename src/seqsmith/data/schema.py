"""What a task's examples look like, and the contract of a file format.

A format parses a file into a `Table`, into `Records` or, where it knows the roles itself, into a `Dataset`.
The reader then matches a table's columns to the schema.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import merge, suggest
from seqsmith.data.dataset import Dataset
from seqsmith.data.io import DataFile, as_paths
from seqsmith.data.options import LEARNED, PER_FILE, TABLE_OPTIONS, ReadOptions
from seqsmith.data.remembered import Found as Found
from seqsmith.data.remembered import describe, noting, recall, recall_places
from seqsmith.data.table import (
    Records,
    Table,
    has_columns,
    is_collection,
    matching_columns,
    table_from_memory,
)

Rows = Table | Records | Dataset
INDEX_NAMES = ("id", "idx", "index", "no", "nr", "number", "row", "key", "unnamed")  # they number the rows
_FILE_NAME = re.compile(r"-|[^\s\u3000]*\.[A-Za-z]\w{0,9}", re.ASCII)


@dataclass(frozen=True)
class Format:
    """A kind of file."""

    matches: Callable[[DataFile, "Schema", ReadOptions], bool]
    read: Callable[[DataFile, "Schema", ReadOptions], Rows]
    suffixes: tuple[str, ...] = ()


def always(file: DataFile, schema: "Schema", options: ReadOptions) -> bool:
    """The `matches` of a format that takes whatever no earlier one did."""
    return True


def texts(table: Table, columns: Sequence[int]) -> list[str]:
    """One text a row. The cells of several columns are joined by tabs, and so hold none themselves."""
    if len(columns) == 1:
        return table.texts(columns[0])
    rows = zip(*map(table.texts, columns), strict=True)
    return ["\t".join(cell.replace("\t", " ") for cell in cells) for cells in rows]


def text_lists(table: Table, columns: Sequence[int]) -> list[list[str]]:
    """A column of one or more texts a row. An empty cell in a further column adds none."""
    lists = table.text_lists(columns[0])
    for column in columns[1:]:
        for own, others in zip(lists, table.text_lists(column), strict=True):
            own.extend(filter(None, others))
    return lists


@dataclass(frozen=True)
class Column:
    """One role of an example, and how to find and read it in a table."""

    role: str  # its name in the `Dataset`
    noun: str  # its name in messages
    option: str | None = None  # the reading option that chooses it
    names: tuple[str, ...] = ()  # its usual names in a header, the likeliest first
    read: Callable[[Table, Sequence[int]], Sequence[Any]] = texts
    required: bool = True
    takes_several: bool = False  # whether its option may choose more than one column

    @property
    def flag(self) -> str:
        return f"--{self.option}".replace("_", "-")

    def choices(self, options: ReadOptions) -> tuple[str, ...]:
        if self.option and not self.takes_several:
            options.choice(self.option)
        return options.choices(self.option) if self.option else ()

    def among(self, names: Sequence[str]) -> list[int]:
        """The columns that bear one of its usual names, the likeliest first."""
        plain = [name.strip(' "') for name in names]
        return [column for name in self.names for column in matching_columns(plain, name)]


class Schema:
    """The roles of a task's examples, and the formats that they come in. Subclasses refine the guesses."""

    columns: tuple[Column, ...]
    options: ClassVar[tuple[str, ...]] = TABLE_OPTIONS  # the reading options that apply
    formats: tuple[Format, ...]  # tried in order; the last takes what is left
    # The values of the option `format`. Those with a format choose it outright.
    named_formats: ClassVar[Mapping[str, Format | None]] = {}
    reads_tables: ClassVar[bool] = True
    is_input: ClassVar[bool] = False  # of `predict`: it may be empty, and only a path object names a file
    keeps_rows: ClassVar[bool] = False  # whether each row of a grid, even an empty one, gets an output
    judges_content: ClassVar[bool] = False  # whether it tells columns without names by what they hold
    takes_texts: ClassVar[bool] = False  # whether a list of texts may be examples, and not file names
    unit: ClassVar[str] = "examples"  # as in "there are no examples in it"
    one_column_remedy: ClassVar[str] = "Name the --delimiter between the columns."

    @property
    def text_roles(self) -> tuple[str, ...]:
        """The columns that the reader normalises, once a format has given them as they were written."""
        return tuple(column.role for column in self.columns)

    def parse_options(self, given: Mapping[str, Any], section: str = "") -> ReadOptions:
        """Check reading options, and refuse those that do not apply."""
        prefix, known = f"{section}." if section else "", list(self.options)
        for name, value in given.items():
            if value is not None and name not in known and name not in LEARNED:
                raise InputError(f"unknown setting '{prefix}{name}'. {suggest(name, known)}")
        options = ReadOptions.parse(given, section)
        if options.format is not None and options.format not in self.named_formats:
            remedy = suggest(options.format, list(self.named_formats))
            raise InputError(f"setting '{prefix}format': unknown format '{options.format}'. {remedy}")
        return options

    def inherit(self, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
        """The options for a model's inputs, with those of its training that hold for every file."""
        return options

    def paths(self, data: Any, options: ReadOptions) -> list[str] | None:
        """The files that `data` names, or None if it holds the examples themselves."""
        if self.is_input:
            return [os.fspath(data)] if isinstance(data, os.PathLike) else None
        paths = as_paths(data)
        if not paths or not self.takes_texts or isinstance(data, str | os.PathLike):
            return paths
        # `Path` would raise on a long text.
        exist = (os.path.exists(path) and not os.path.isdir(path) for path in paths[:2])  # noqa: PTH110, PTH112
        are_named = any(isinstance(item, os.PathLike) for item in data[:2]) or any(exist)
        return paths if are_named or all(map(_FILE_NAME.fullmatch, paths)) else None

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset | None:
        """The examples of several files that hold a role each; None if each file holds whole examples."""
        return None

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        return table_from_memory(data) if has_columns(data) or not is_collection(data) else Records.of(data)

    def from_records(self, records: Records, options: ReadOptions) -> Table | Dataset:
        return records.table()

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        found = self.find_columns(table, options) if table.rows else {}
        columns = {
            column.role: column.read(table, found[column.role])
            if found.get(column.role)
            else [""] * len(table.rows)
            for column in self.columns
        }
        data = Dataset(columns, table.lines, table.origin, table.unit)
        if len(inputs := found.get(self.columns[0].role, ())) > 1:
            chosen = [table.names[at] if table.names else str(at + 1) for at in inputs]
            data = noting(data, source_column=chosen).with_info(source_columns=len(inputs))
        return noting(data, table=describe(table, found)).with_info(header=table.names) if found else data

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        """Check and complete the examples, whichever format they came in."""
        return data

    def is_header(self, cells: Sequence[str], options: ReadOptions) -> bool:
        """Whether a row of a grid names the columns."""
        choices = (name for column in self.columns for name in column.choices(options))
        is_chosen = any(not name.isdecimal() and matching_columns(cells, name) for name in choices)
        return is_chosen or self.has_trained_names(cells, options) or self.has_usual_names(cells, options)

    def has_trained_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        """Whether a row names the columns as the model's training data did."""
        found = recall(cells, options.table, str.casefold)
        return all(column.role in found for column in self.columns if column.required)

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        return all(column.among(cells) for column in self.columns if column.required)

    def starts_with_header(self, table: Table) -> bool:
        """Whether a first row without usual names stands out from the others as a header does."""
        return False

    def is_usual_name(self, cell: str) -> bool:
        return any(column.among([cell]) for column in self.columns)

    def doubts_header(self, table: Table) -> bool:
        """Whether a row that was taken for the header could as well be an example."""
        return False

    def meaning(self, name: str) -> str:
        """The same text for names of the same column."""
        return name.casefold()

    def find_columns(self, table: Table, options: ReadOptions) -> Found:
        """The columns of each role: named as in training, as the user chose them, or else as guessed."""
        required = [column for column in self.columns if column.required]
        if table.width == 1 < len(required) and table.layout is not None:
            needs = " and ".join(f"a {column.noun}" for column in required)
            cause = f"found one column, but each example needs {needs}."
            raise InputError(f"{cause} {self.one_column_remedy}", table.origin)
        flags = " and ".join(column.flag for column in self.columns if column.option)
        places = recall_places(table, options.table, [column.role for column in required])
        chosen = self._chosen_columns(table, options, places)
        taken = [index for indices in chosen.values() for index in indices]
        if len(set(taken)) < len(taken):
            raise InputError(f"{flags} name the same column.", table.origin)
        if all(chosen.values()):
            return chosen
        found = self.guess_columns(table, chosen, options)
        if not all(found.get(column.role) for column in required) or any(own[1:] for own in places.values()):
            found = places if places and not taken else found
        elif places and not taken and not self.judges_content and not places.items() <= found.items():
            found = {}  # the training table had them in another order
        if not all(found.get(column.role) for column in required):
            unnamed = [repr(column.names[0]) for column in self.columns if column.names and not column.option]
            remedies = [f"Name them {', '.join(unnamed)} in a header."] * bool(unnamed)
            remedies += [f"Choose with {flags}."] * bool(flags)
            nouns = " and ".join(f"the {column.noun}" for column in required)
            cause = f"cannot tell {nouns}. Found {table.describe_columns()}."
            raise InputError(" ".join([cause, *remedies]), table.origin)
        # Two columns without names are read in order, unless their content says otherwise.
        in_order = [index for indices in found.values() for index in indices] == list(range(table.width))
        if table.width > 1 and (
            table.names or table.layout == "spreadsheet" or (table.layout and not in_order)
        ):
            roles = [(column.noun, found[column.role]) for column in self.columns if found.get(column.role)]
            listed = (f"{noun} {', '.join(map(table.name_of, indices))}" for noun, indices in roles)
            logger.info("%s: %s%s.", table.origin, "" if table.names else "no header; ", ", ".join(listed))
        return found

    def _chosen_columns(self, table: Table, options: ReadOptions, places: Found) -> Found:
        """Names from training come first, since its flags may be numbers that suit only its own table."""
        recalled, chosen = recall(table.names or [], options.table, self.meaning), {}
        for column in self.columns:
            choices = column.choices(options)
            if column.role in recalled:
                chosen[column.role] = recalled[column.role]
            elif column.role in places and not all(map(table.has_column, choices)):
                chosen[column.role] = places[column.role]
            else:
                chosen[column.role] = [table.find_column(choice, column.flag) for choice in choices]
        return chosen

    def over_trained(self, trained: ReadOptions, given: Mapping[str, Any]) -> ReadOptions:
        """The options that were given, over those with which a model's training data was read."""
        stored = trained.model_dump(exclude=set(PER_FILE))
        if any(given.get(column.option or "") for column in self.columns):
            stored["table"] = None
            for column in self.columns:  # the other columns keep their names, unless one is chosen now
                names = trained.table.names.get(column.role, ()) if trained.table else ()
                if not given.get(column.option or "") and names and not self._chooses(given, names):
                    stored["table"] = merge(stored["table"] or {}, {"names": {column.role: names}})
        return self.parse_options(merge(stored, given))

    def _chooses(self, given: Mapping[str, Any], names: Sequence[str]) -> bool:
        options = self.parse_options(given)
        choices = (choice for column in self.columns for choice in column.choices(options))
        return any(choice.isdecimal() or matching_columns(names, choice) for choice in choices)

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        """Complete the `chosen` columns by their usual names, or else by position. A role may stay empty."""
        if table.names is not None:
            return {
                column.role: chosen[column.role] or column.among(table.names)[:1] for column in self.columns
            }
        free = [index for index in range(table.width) if [index] not in chosen.values()]
        open_roles = [role for role, indices in chosen.items() if not indices]
        return chosen | {
            role: [at] for role, at in zip(open_roles, free, strict=False) if len(free) <= len(open_roles)
        }
