"""A "text" with its "labels": from a table, labelled lines, a file of each, or memory."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.labelled_lines import FASTTEXT, TABLE_OR_LABELLED_LINES, repeats, with_final_labels
from seqsmith.data.formats.lines import TextInputs
from seqsmith.data.normalising import clean
from seqsmith.data.options import TABLE_OPTIONS, ReadOptions
from seqsmith.data.pairs import PAIRS, bare_pairs, first_targets
from seqsmith.data.remembered import noting, with_label_type
from seqsmith.data.schema import INDEX_NAMES, Column, Found, Rows, Schema
from seqsmith.data.table import Records, Table, as_text, is_collection, written_lists

_TEXT_NAMES = """text sentence review tweet comment message utterance query question document content body
    post phrase title headline description abstract article input source src sms"""
_LABEL_NAMES = """label category categories class classes intent sentiment target tag topic emotion polarity
    rating genre gold output"""
_ROLE_OF = {
    **{name + plural: "text" for name in _TEXT_NAMES.split() for plural in ("", "s")},
    **{name + plural: "label" for name in _LABEL_NAMES.split() for plural in ("", "s")},
    **dict.fromkeys(INDEX_NAMES, "index"),
}
_FEWEST_ROWS_TO_JUDGE = 8
_OPTIONS = (*TABLE_OPTIONS, "label_separator", "label_prefix_end", "exact_labels")
_TEXT = Column("text", "text", "source_column", tuple(_TEXT_NAMES.split()), takes_several=True)


def _labels(table: Table, columns: Sequence[int]) -> list[list[str]]:
    labels = table.text_lists(columns[0])
    if any(cells[0].startswith(("['", '["')) for cells in labels):  # [0, 10] may well be one label
        return written_lists(table.values(columns[0])) or labels
    return labels


class Labelled(Schema):
    """The columns are judged by their names, or else by their content."""

    columns = (_TEXT, Column("labels", "label", "target_column", read=_labels))
    options = _OPTIONS
    formats = (JSON, FASTTEXT, TABLE_OR_LABELLED_LINES)
    judges_content = True
    one_column_remedy = (
        "Give the file of labels too, or name the --delimiter: 'space' reads `label text` lines."
    )

    def from_parallel(self, paths: list[str], options: ReadOptions) -> Dataset:
        if len(paths) > 2:
            raise InputError(f"got {len(paths)} files. Give one, or a file of texts and a file of labels.")
        pairs = PAIRS.from_parallel(paths, options)
        texts, labels = pairs["source"], first_targets(pairs)
        if repeats(texts) and not repeats(labels) and _order_by_content(texts, labels) == (1, 0):
            logger.info("%s: the first file holds the labels, and the second the texts.", pairs.origin)
            texts, labels = labels, texts
        return replace(pairs, columns={"text": texts, "labels": [[label] for label in labels]})

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        rows = super().from_memory(data, options)
        if not isinstance(rows, Records) or rows.are_mappings:
            return rows
        pairs = bare_pairs(table := rows.table(), self, options)
        return (
            noting(pairs, label_type=kind)
            if isinstance(pairs, Dataset) and (kind := table.value_type(1))
            else pairs
        )

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        return with_label_type(super().from_table(table, options), table, "labels")

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        _refuse_indicators(data)
        data = with_final_labels(data, options)
        if options.exact_labels:
            return data.with_info(exact_labels=True)
        _refuse_spellings(data)
        if not options.label_separator:
            _note_joined_labels(data)
        return data

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        """One known name is too little: a class may be called `question`."""
        roles = {_role(cell) for cell in cells} - {None}
        return roles >= {"text", "label"} or (len(roles) == 2 and sum(map(bool, cells)) > 2)

    def starts_with_header(self, table: Table) -> bool:
        if table.width < 2 or len(table.rows) < 3:
            return False
        columns = [_cells(table, column) for column in range(table.width)]
        if any((cells[0] in cells[1:] and cells[0]) or len(cells[0].split()) > 2 for cells in columns):
            return False
        if any(_role(cells[0]) in ("text", "label") for cells in columns):
            return any(_role(cells[0]) == "label" or _is_word_above_sentences(cells) for cells in columns)
        if any(not _is_integer(cells[0]) and all(map(_is_integer, cells[1:])) for cells in columns):
            return True
        return (
            len(table.rows) >= _FEWEST_ROWS_TO_JUDGE
            and any(repeats(cells[1:]) for cells in columns)
            and any(map(_is_word_above_sentences, columns))
        )

    def is_usual_name(self, cell: str) -> bool:
        """Those of texts do not count: a class may be called `question`."""
        return _role(cell) in ("label", "index")

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        texts, labels = chosen["text"], chosen["labels"]
        wanted = len(texts) or 1
        free = [column for column in _content_columns(table, 2) if column not in texts + labels]
        texts, labels = texts or _named(table, free, "text"), labels or _named(table, free, "label")
        rest = [column for column in free if column not in texts + labels]
        if len(rest) == 2 and not texts and not labels:
            order = _order_by_content(*(_cells(table, column) for column in rest))
            texts, labels = ([rest[order[0]]], [rest[order[1]]]) if order else ([], [])
        elif len(rest) == 1 and (texts or labels):
            texts, labels = texts or rest, labels or rest
        elif not (texts and labels):
            cells = {column: _cells(table, column) for column in rest}
            labels = labels or [
                column for column in rest if repeats(cells[column]) and len({*cells[column]}) > 1
            ]
            texts = texts or [column for column in rest if not repeats(cells[column])]
        return {"text": texts, "labels": labels} if len(texts) == wanted and len(labels) == 1 else {}


class Unlabelled(TextInputs):
    """A table's text column is found as it is among labels, which the table may have too."""

    columns = (_TEXT,)
    options = _OPTIONS
    judges_content = True
    starts_with_header, is_usual_name = Labelled.starts_with_header, Labelled.is_usual_name

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        roles = [_role(cell) for cell in cells if cell]
        is_named = [role for role in roles if role != "index"] == ["text"] or "text" in map(str.lower, cells)
        return is_named or LABELLED.has_usual_names(cells, options)

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        columns = _content_columns(table, 1)
        if len(found := _named(table, columns, "text") or columns) != 1:
            found = LABELLED.guess_columns(table, {"text": [], "labels": []}, options).get("text", [])
        return {"text": found}


LABELLED, UNLABELLED = Labelled(), Unlabelled()


def _refuse_indicators(data: Dataset) -> None:
    """`[0, 1, 0]` would otherwise be the labels 0 and 1, as every other row would."""
    sizes, values = set(map(len, data["labels"])), {cell for cells in data["labels"] for cell in cells}
    if len(sizes) == 1 and min(sizes) > 1 and values <= {"0", "1", "0.0", "1.0", "false", "true"}:
        cause = "the labels are lists of 0 and 1. List the names of each text's labels instead."
        raise InputError(cause, data.origin)


def _plain_label(label: str) -> str:
    """`Pos` and `pos` are likely one label, as are `1` and `1.0`. But `A` and `a` may well be two."""
    if len(label) == 1 and label.isalpha():
        return label
    return re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", label).casefold()) or label


def respelling(known: Collection[str], data: Dataset) -> Callable[[Iterable[str]], list[str]]:
    """What spells labels from another file as the `known` ones, unless `data` has exact labels."""
    spellings = {} if data.info.get("exact_labels") else {_plain_label(label): label for label in known}
    return lambda labels: [one if one in known else spellings.get(_plain_label(one), one) for one in labels]


def _note_joined_labels(data: Dataset) -> None:
    """Warn of a label such as `card;login`, whose parts are labels too."""
    labels = dict.fromkeys(label for own in data["labels"] for label in own)
    for label, mark in ((label, mark) for label in labels for mark in ",;|" if mark in label):
        if all(part.strip() in labels for part in label.split(mark)):
            message = "%s: %r counts as one label. If it is several, add --label-separator '%s'."
            logger.warning(message, data.origin, label, mark)
            return


def _refuse_spellings(data: Dataset) -> None:
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(label for labels in data["labels"] for label in labels):
        spellings.setdefault(_plain_label(label), []).append(label)
    if alike := [" and ".join(map(repr, own[:3])) for own in spellings.values() if len(own) > 1]:
        cause = f"the labels {'; '.join(alike[:3])} differ only in spelling."
        remedy = "Spell them alike or, if they are different labels, set data.exact_labels=true."
        raise InputError(f"{cause} {remedy}", data.origin)


def _order_by_content(first: Sequence[str], second: Sequence[str]) -> tuple[int, int] | None:
    """Which of two columns holds the texts and which the labels, or None if they look alike."""
    distinct = [len(set(cells)) for cells in (first, second)]
    if min(distinct) <= 0.8 * max(distinct):
        return (0, 1) if distinct[1] < distinct[0] else (1, 0)
    spaced = [any(" " in cell for cell in cells) for cells in (first, second)]
    if spaced[0] != spaced[1]:
        return (0, 1) if spaced[0] else (1, 0)
    return None


def _content_columns(table: Table, needed: int) -> list[int]:
    """All columns but the empty ones and those that number the rows, as far as they can be spared."""
    columns = list(range(table.width))
    for is_spare in (table.is_empty, lambda column: _numbers_the_rows(table, column)):
        if len(columns) > needed and len(kept := [one for one in columns if not is_spare(one)]) >= needed:
            columns = kept
    return columns


def _numbers_the_rows(table: Table, column: int) -> bool:
    if role := table.names and _role(table.names[column]):
        return role == "index"
    cells = _cells(table, column)
    return all(map(_is_integer, cells)) and len(set(cells)) == len(cells)


def _named(table: Table, columns: list[int], role: str) -> list[int]:
    """The columns named for a role. One called just `text` or `label` wins over the other names."""
    names = {column: table.names[column] for column in columns} if table.names else {}
    exact = [column for column, name in names.items() if name.casefold() in (role, f"{role}s")]
    return exact or [column for column, name in names.items() if _role(name) == role]


def _role(name: str) -> str | None:
    """By the last word of `airline_sentiment`, `reviewText` or `Class Name`. `good review` is no name."""
    name = name.strip().strip('"')
    words = re.split(r"[\s._-]+", re.sub(r"(?<=[a-z])(?=[A-Z])|:? ?(?<!\d)\d+$", " ", name).strip().lower())
    if len(words) > 1 and _ROLE_OF.get(words[-2]) == "label" and words[-1] in ("name", "text", "id", "index"):
        return "label"
    if " " in name and not all(word in _ROLE_OF for word in words):
        return None
    return _ROLE_OF.get(words[-1])


def _cells(table: Table, column: int) -> list[str]:
    """A column as comparable texts, whatever it holds."""
    values = (row[column] for row in table.rows)
    return [
        ",".join(sorted(map(str, value)) if isinstance(value, set) else map(str, value))
        if is_collection(value)
        else clean(as_text(value) or "").strip()
        for value in values
    ]


def _is_word_above_sentences(cells: Sequence[str]) -> bool:
    return cells[0].isidentifier() and all(" " in cell for cell in cells[1:20])


def _is_integer(cell: str) -> bool:
    return cell.removeprefix("-").isdecimal()
