"""A table of any origin: its cells, its column names, and reading a column as texts."""

import ast
import datetime
import json
import numbers
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.settings import flatten
from seqsmith.data.io import clean, error_at
from seqsmith.data.limits import check_table_size

Skipped = Mapping[str, list[int]]  # the numbers of the rows left out, by what a notice calls them
ClassNames = Mapping[str, list[str]]  # by column, what its numbers stand for, as Hugging Face records it
_MOST_NAMED_COLUMNS = 40
_ABSENT = object()  # the value under a key that a record lacks
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_ITEM = re.compile(rf"""'(?:[^\\']|{_ESCAPE})*+'|"(?:[^\\"]|{_ESCAPE})*+"|-?\d[\d.]*+""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+\]")


class WrittenNumber(str):
    """A number of a JSON file, in its own spelling."""


class WrittenInteger(WrittenNumber):
    """A whole one."""


@dataclass(frozen=True)
class Table:
    """Rows of one width. Values stay as they came until `texts` or `text_lists` asks for a column."""

    origin: str
    names: list[str] | None
    rows: list[list[Any]]
    lines: list[int]
    unit: str = "line"  # what `lines` count: line, row or item
    skipped: Skipped = field(default_factory=dict)
    layout: str | None = None  # of a grid, whose header had to be found: "spreadsheet" or "text"
    class_names: ClassNames = field(default_factory=dict)
    header_line: int | None = None  # of a grid
    sheet: str | None = None  # of a workbook

    @property
    def width(self) -> int:
        return len(self.names or (self.rows[0] if self.rows else ()))

    def has_column(self, choice: str) -> bool:
        """Whether a name, or a number from 1, is that of a column."""
        is_number = choice.isdecimal() and 1 <= int(choice) <= self.width
        return is_number or bool(matching_columns(self.names or [], choice))

    def name_of(self, column: int) -> str:
        """What messages call a column."""
        return repr(self.names[column]) if self.names else f"column {column + 1}"

    def find_column(self, choice: str, flag: str) -> int:
        """The index of the column that the user chose with `flag`, by name or by number from 1."""
        matches = matching_columns(self.names or [], choice)
        if len(matches) == 1:
            return matches[0]
        if not matches and self.has_column(choice):
            return int(choice) - 1
        cause = f"{flag} '{choice}' matches {'several columns' if matches else 'no column'}"
        raise InputError(f"{cause}. Found {self.describe_columns()}. Give a name or a number.", self.origin)

    def describe_columns(self) -> str:
        """The columns with their numbers, for messages."""
        cells = map(repr, self.names) if self.names else map(reprlib.repr, self.rows[0] if self.rows else ())
        listed = ", ".join(
            f"{number} {cell}" for number, cell in enumerate(islice(cells, _MOST_NAMED_COLUMNS), 1)
        )
        if self.width > _MOST_NAMED_COLUMNS:
            listed += f" and {self.width - _MOST_NAMED_COLUMNS:,} more"
        return f"columns {listed}" if self.names else f"no header, and a first row of {listed}"

    def is_empty(self, column: int) -> bool:
        """Whether a column has neither a name nor a value."""
        return not (self.names and self.names[column]) and all(is_blank(row[column]) for row in self.rows)

    def with_absent_as_empty(self) -> "Table":
        """The same table, in which a record may lack a key."""
        return replace(self, rows=[[None if cell is _ABSENT else cell for cell in row] for row in self.rows])

    def values(self, column: int) -> list[Any]:
        """One value a row, of any type."""
        for row, line in zip(self.rows, self.lines, strict=True):
            if self.names and row[column] is _ABSENT:
                raise error_at(f"{self.names[column]!r} is missing. Add it.", self.origin, self.unit, line)
        return [plain(row[column]) for row in self.rows]

    def value_type(self, column: int) -> str | None:
        """`integer` or `boolean`, if the format gives that type to all values in a column."""
        types = set()
        for value in (plain(row[column]) for row in self.rows):
            items = map(plain, value) if isinstance(value, list | tuple) else [value]
            types |= {_type_of(item) for item in items if as_text(item) != ""}
            if None in types:
                return None
        return types.pop() if len(types) == 1 else None

    def texts(self, column: int) -> list[str]:
        """One text a row. A list, as of sentences, is joined by spaces."""
        return [" ".join(parts) for parts in self.text_lists(column)]

    def text_lists(self, column: int) -> list[list[str]]:
        """One or more texts a row: those of a list, or the cell's only one."""
        lists = []
        for row, line in zip(self.rows, self.lines, strict=True):
            value = row[column]
            if type(value) is str:
                lists.append([value])
                continue
            value = plain(value)
            parts = value if isinstance(value, list | tuple) else [value]
            texts = [text for text in map(as_text, parts) if text is not None]
            if len(texts) < len(parts):
                problem = "is missing" if value is _ABSENT else f"holds {reprlib.repr(value)}"
                cause = f"{self.name_of(column)} {problem}. Give it a text or a list of texts."
                raise error_at(cause, self.origin, self.unit, line)
            lists.append(texts or [""])
        return lists


def _type_of(value: Any) -> str | None:
    if isinstance(value, bool):
        return "boolean"
    # pandas turns whole numbers into floats, once one is missing.
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return "integer" if is_whole or isinstance(value, int | WrittenInteger) else None


def class_names_in(features: Any) -> ClassNames:
    """The names of each `ClassLabel` among Hugging Face's features, given as objects or as their JSON."""

    def names_of(feature: Any) -> Any:
        if isinstance(feature, list):
            return feature and names_of(feature[0])
        parts = feature if isinstance(feature, Mapping) else getattr(feature, "__dict__", {})
        return names_of(parts["feature"]) if "feature" in parts else parts.get("names")

    found = {name: names_of(one) for name, one in features.items()} if isinstance(features, Mapping) else {}
    return {name: list(map(str, names)) for name, names in found.items() if names and isinstance(names, list)}


def matching_columns(names: Sequence[str], choice: str) -> list[int]:
    """Columns of that exact name; or else in any letter case; or else with it as their last dotted part."""
    folded = clean(choice).strip().casefold()
    return (
        [index for index, name in enumerate(names) if name == choice]
        or [index for index, name in enumerate(names) if name.strip().casefold() == folded]
        or [index for index, name in enumerate(names) if name.casefold().endswith(f".{folded}")]
    )


def has_columns(data: Any) -> bool:
    """Whether data in memory is a data frame or a mapping of columns."""
    return isinstance(data, Mapping) or hasattr(data, "columns")


def is_frame(data: Any) -> bool:
    """Whether data in memory is a data frame, or a data set of Hugging Face's."""
    return hasattr(data, "columns") or (hasattr(data, "column_names") and not isinstance(data, Mapping))


def table_from_memory(data: Any) -> Table:
    """Read a data frame, a mapping of columns, or an iterable of mappings or of tuples."""
    if hasattr(data, "columns") and (frame := _table_from_frame(data)):
        return frame
    if isinstance(data, Mapping):
        if data and all(map(is_frame, data.values())):
            raise InputError(f"the data has several parts. Choose one, as in data[{next(iter(data))!r}].")
        data = records_of_columns(data)
        if data is None:
            raise InputError("a mapping given as data must hold columns: lists of one length.")
    if not is_collection(data):
        raise InputError(f"cannot read data from {reprlib.repr(data)}. Give paths, a list or a data frame.")
    return Records.of(data).table()


def _table_from_frame(data: Any) -> Table | None:
    import narwhals

    try:
        frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise InputError("some columns have the same name. Rename them.", "the data frame") from None
    if not isinstance(frame, narwhals.DataFrame):
        return None
    rows, labels = [list(row) for row in frame.iter_rows()], list[Any](frame.columns)
    names = None if labels == list(range(len(labels))) else [clean(str(label)) for label in labels]
    return Table("the data frame", names, rows, list(range(1, len(rows) + 1)), "row")


@dataclass(frozen=True)
class Records:
    """The items of a list in memory or in a JSON file, which need not form a table."""

    items: list[Any]
    lines: list[int]
    origin: str
    unit: str
    class_names: ClassNames = field(default_factory=dict)

    @classmethod
    def of(cls, items: Iterable[Any], origin: str = "the data") -> "Records":
        listed, class_names = list(items), class_names_in(getattr(items, "features", None))
        return cls(listed, list(range(1, len(listed) + 1)), origin, "item", class_names)

    @property
    def are_mappings(self) -> bool:
        return bool(self.items) and isinstance(self.items[0], Mapping)

    def table(self) -> Table:
        """The items are all mappings, whose nested keys become dotted names, or all rows without names."""
        origin, keyed = self.origin, self.are_mappings
        rows = [list(item) if is_collection(item) else [item] for item in self.items]
        for item, row, line in zip(self.items, rows, self.lines, strict=True):
            if isinstance(item, Mapping) != keyed or (not keyed and len(row) != len(rows[0])):
                cause = f"{reprlib.repr(item)} is not shaped like the first, {reprlib.repr(self.items[0])}."
                raise error_at(cause, origin, self.unit, line)
        if not keyed:
            return Table(origin, None, rows, self.lines, self.unit)
        flat = [dict(flatten(item)) for item in self.items]
        keys = list(dict.fromkeys(key for item in flat for key in item))
        check_table_size(len(flat), len(keys), sum(map(len, flat)), origin, "Give all records the same keys.")
        rows = [[item.get(key, _ABSENT) for key in keys] for item in flat]
        return Table(
            origin, list(map(clean, keys)), rows, self.lines, self.unit, class_names=self.class_names
        )


def records_of_columns(columns: Mapping[Any, Any]) -> list[Any] | None:
    """The rows, if each value is a column of one length: a list, or by row number as pandas writes it."""
    lists, numbers = [], None
    for column in columns.values():
        if isinstance(column, Mapping):
            numbers = numbers or list(column)
            if list(column) != numbers or not all(str(number).isdecimal() for number in numbers):
                return None
            column = column.values()
        if not is_collection(column):
            return None
        lists.append(list(column))
    if len(set(map(len, lists))) > 1:
        return None
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_collection(value: Any) -> bool:
    """Whether a value is a list or the like, and not a text."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_text(value: Any) -> str | None:
    """A single value as text, or None if it has no such reading. Null and NaN are empty."""
    if isinstance(value, str):
        return str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Number):
        return str(value).removesuffix(".0") if value == value else ""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    return None


def as_texts(values: Any) -> list[str] | None:
    """A list of single values as texts, or None for anything else."""
    if type(values) is list and set(map(type, values)) <= {str}:  # the usual case, several times sooner
        return list(values)
    if not is_collection(values) or isinstance(values, Mapping):
        return None
    texts = [as_text(value) for value in values]
    return None if None in texts else [text or "" for text in texts]


def written_lists(cells: Sequence[Any]) -> list[list[str]] | None:
    """The items of each cell, if all that are not empty spell out a list."""
    if not all(isinstance(cell, str) and (not cell or _LIST.fullmatch(cell.strip())) for cell in cells):
        return None
    try:
        return [[_unquoted(item) for item in _ITEM.findall(cell)] for cell in cells]
    except (SyntaxError, ValueError):
        return None


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    is_json = item[0] == '"' and "\\u" in item  # which writes an emoji as two escapes
    return json.loads(item) if is_json else ast.literal_eval(item)


def plain(value: Any) -> Any:
    """NumPy's arrays and scalars as Python's, and a set as a list in an order that no run changes."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else value
