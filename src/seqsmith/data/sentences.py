"""Sentences as "words" with their "tags": from CoNLL columns, `word/TAG` lines, tables and lists."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import (
    BLANK,
    TAG_NAMES,
    UPOS,
    WORD_NAMES,
    ColumnFile,
    cell_pattern,
    has_name,
    is_conllu,
    is_tag_header,
    parse_columns,
)
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import JSON
from seqsmith.data.io import DataFile, error_at, first_lines, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Column, Format, Found, Schema, always
from seqsmith.data.spans import detect_scheme
from seqsmith.data.table import Records, Table, as_text, as_texts, is_collection, written_lists
from seqsmith.data.tag_columns import (
    ALL,
    asks_for_several,
    chosen_tag_columns,
    each_column,
    listed_choices,
    side_by_side,
    usual_tag_column,
)

_SENTENCE_NUMBER = re.compile(r"sent(ence)?[ _-]?(id|idx|no|number|#)?", re.IGNORECASE)
NUMBERS = "numbers"  # as the only one of the tags' names: they have none
_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
_MOST_TITLE_LINES = 5
_SAMPLE_ROWS = 200


def _is_word_table(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Columns between tabs are CoNLL, unless one of them tells the sentences apart."""

    def is_header(line: str) -> bool:
        cells = re.split("[\t,;]", line)
        is_named = is_tag_header(cells, options.column)
        if "\t" in line:
            return is_named and any(map(_SENTENCE_NUMBER.fullmatch, cells))
        return is_named or (file.suffix == ".csv" and has_name(cells, WORD_NAMES))

    is_asked = options.delimiter not in (None, "tab", "\t", "\\t", "space", " ")
    return is_asked or any(map(is_header, first_lines(file.text, _MOST_TITLE_LINES)))


WORD_TABLE = Format(_is_word_table, read_delimited)


class Sentences(Schema):
    """What the schemas of sentences share. A table has a sentence or a word in each row."""

    columns: tuple[Column, ...] = (Column("words", "words", names=WORD_NAMES),)
    options: ClassVar[tuple[str, ...]] = ("encoding", "column", "format", "header", "delimiter", "sheet")
    takes_texts, unit = True, "sentences"

    def __init__(self, trained_width: int | None = None, trained_column: int | None = None) -> None:
        # How many columns the training file had, and the number of its tags' one if that was not the last.
        self.trained_width, self.trained_column = trained_width, trained_column

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        return has_name(cells, WORD_NAMES)

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        found = super().guess_columns(table, chosen, options)
        for column in self.columns:
            if not chosen[column.role] and len(named := column.among(table.names or [])) > 1 and table.names:
                first, *others = (table.names[index] for index in named)
                logger.info("%s: reading the column %s, not %s.", table.origin, first, ", ".join(others))
        return found

    def sentences_in(self, table: Table, options: ReadOptions) -> Dataset:
        """A list for each sentence, in each role. `info` has the last role's "name" and "class_names"."""
        roles = [column.role for column in self.columns]
        if not table.rows:
            return Dataset.from_rows(roles, [], table.origin, table.unit)
        found = self.find_columns(table, options)
        columns = [found[role][0] for role in roles]
        names = table.class_names.get(table.names[columns[-1]]) if table.names else None
        name = table.names[columns[-1]].lower() if table.names else str(columns[-1] + 1)
        rows = sentence_rows(table, columns)
        return Dataset.from_rows(roles, rows, table.origin, table.unit, class_names=names, name=name)


def sentence_rows(table: Table, columns: Sequence[int]) -> list[list[Any]]:
    """For each sentence, its line and its items in each of `columns`, of which the first holds the words."""
    cells = [written_lists(values) or values for values in map(table.values, columns)]
    if all(map(_are_single_words, cells)):
        return _gather_rows(table, columns)
    sentences = []
    for line, *row in zip(table.lines, *cells, strict=True):
        sides = [as_texts(cell if (text := as_text(cell)) is None else split_at_spaces(text)) for cell in row]
        if None in sides:
            cause = f"found {reprlib.repr(row)}. Give a list of words, and any tags as another list."
            raise error_at(cause, table.origin, table.unit, line)
        sentences.append([line, *sides])
    return sentences


def _are_single_words(cells: Sequence[Any]) -> bool:
    texts = as_texts(cells)
    return texts is not None and sum(" " in text.strip() for text in texts) <= len(texts) / 10


def _gather_rows(table: Table, columns: Sequence[int]) -> list[list[Any]]:
    """A sentence starts where its number changes, or without such a column after an empty row."""
    numbering = [at for at, name in enumerate(table.names or ()) if _SENTENCE_NUMBER.fullmatch(name)]
    numbers = table.with_absent_as_empty().texts(numbering[0]) if numbering else [""] * len(table.rows)
    sentences: list[list[Any]] = []
    current, previous_line = "", 0
    for *row, number, line in zip(*map(table.texts, columns), numbers, table.lines, strict=True):
        if not any(row):
            continue
        if not sentences or (number not in ("", current) if numbering else line > previous_line + 1):
            sentences.append([line, *([] for _ in columns)])
        current, previous_line = number or current, line
        for side, cell in zip(sentences[-1][1:], row, strict=True):
            side.append(cell.strip(" ") or cell)
    return sentences


def split_at_spaces(text: str) -> list[str]:
    """Split at ASCII and ideographic white space. A no-break space is part of its word."""
    return re.findall(r"[^ \t\n\r\u3000]+", text)


def has_slashed_tags(file: DataFile) -> bool:
    """Whether its lines read `word/TAG word/TAG`."""
    pieces = [piece for line in first_lines(file.text) for piece in split_at_spaces(line)]
    return sum("/" in piece[1:-1] for piece in pieces) > 0.7 * len(pieces)


def without_empty(data: Dataset) -> Dataset:
    """Leave out the sentences without words, with a notice."""
    if empty := [line for words, line in zip(data["words"], data.lines, strict=True) if not words]:
        logger.info("%s: skipped empty %s.", data.origin, name_lines(empty, data.unit))
    return data.select(row for row, words in enumerate(data["words"]) if words)


def _checked(data: Dataset) -> Dataset:
    """The sentences that have words, if each word has a tag."""
    data = data.with_columns(tags=[[tag.strip() for tag in tags] for tags in data["tags"]])
    for row, (words, tags) in enumerate(zip(data["words"], data["tags"], strict=True)):
        if len(words) != len(tags):
            cause = f"the numbers of words ({len(words)}) and tags ({len(tags)}) differ."
            raise data.error(row, f"{cause} Give each word a tag.")
        for noun, texts in (("word", words), ("tag", tags)):
            if "" in texts:
                raise data.error(row, f"{noun} {texts.index('') + 1} is empty. Fill it in.")
    return without_empty(data)


def are_numbers(sequences: Sequence[Sequence[str]]) -> bool:
    return all(map(_NUMBER.fullmatch, chain.from_iterable(sequences)))


def with_tag_names(data: Dataset, names: Sequence[str] | None) -> Dataset:
    """If the tags are numbers, put the names in their place. The first name is that of 0."""
    if not names or "tag_names" in data.info or not are_numbers(data["tags"]):
        return data
    if list(names) != [NUMBERS]:
        by_number = {str(number): name for number, name in enumerate(names)}
        for row, tags in enumerate(data["tags"]):
            if unnamed := [tag for tag in tags if tag not in by_number]:
                cause = f"the tag {unnamed[0]} has no name, as there are names for 0 to {len(names) - 1}."
                raise data.error(row, f"{cause} Give them all with --tag-names.")
        data = data.with_columns(tags=[[by_number[tag] for tag in tags] for tags in data["tags"]])
    return data.normalised(["tags"]).with_info(tag_names=list(names))


def _refuse_several(options: ReadOptions, origin: str) -> None:
    if "," in (options.column or ""):
        remedy = "Give columns in a CoNLL file, a table or mappings, or choose one with --column."
        raise InputError(f"it has one tag for each word, not {options.column}. {remedy}", origin)


def _read_slashed(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    _refuse_several(options, file.name)
    rows = []
    for number, line in enumerate(split_lines(file.text), 1):
        pieces = [piece.rpartition("/") for piece in split_at_spaces(line)]
        for word, slash, tag in pieces:
            if not word or not tag:
                shown = f"{word}{slash}{tag}"[:40]
                raise InputError(f"'{shown}' has no tag. Write it as word/TAG.", file.name, number)
        rows.append((number, [word for word, _, _ in pieces], [tag for _, _, tag in pieces]))
    return _checked(Dataset.from_rows(("words", "tags"), rows, file.name))


def _read_columns(file: DataFile, schema: Schema, options: ReadOptions, conllu: bool = False) -> Dataset:
    assert isinstance(schema, Tagged)
    _refuse_csv(file)
    parsed = parse_columns(file, conllu, options)
    if not parsed.sentences:
        return Dataset.from_rows(("words", "tags"), [], file.name)
    if options.column is not None:
        indices = chosen_tag_columns(parsed, options.column)
    elif parsed.width == schema.trained_width:
        indices = [parsed.tag_column(str(schema.trained_column) if schema.trained_column else None)]
    else:
        indices = [usual_tag_column(parsed)]
    # Among several, a column may well be empty, as that of features is in a few short sentences.
    if all(row.cells[index] == BLANK for index in indices for row in chain(*parsed.sentences)):
        cause = f"column {parsed.name_of(indices[0])} holds only '_', so there are no tags."
        raise InputError(f"{cause} Choose another with data.column.", file.name, parsed.starts()[0])
    columns = [_read_column(parsed, index, options) for index in indices]
    return side_by_side([one.normalised() for one in columns] if indices[1:] else columns)


def _read_column(parsed: ColumnFile, index: int, options: ReadOptions) -> Dataset:
    origin = parsed.name
    if parsed.is_conllu and index == UPOS:
        for row in (row for row in chain(*parsed.sentences) if row.cells[index] == BLANK):
            raise InputError("the word has '_' in place of its UPOS tag. Fill it in.", origin, row.line)
    words, tags = parsed.column(parsed.word_column), parsed.column(index)
    sample = list(islice(zip(chain(*words), chain(*tags), strict=True), _SAMPLE_ROWS))
    rows_are_sentences = sum(0 < tag.count(" ") == word.count(" ") for word, tag in sample) > len(sample) / 2
    if rows_are_sentences:
        pairs = [list(pair) for pair in zip(chain(*words), chain(*tags), strict=True)]
        lines = [row.line for rows in parsed.sentences for row in rows]
        sentences = sentence_rows(Table(origin, ["words", "tags"], pairs, lines), (0, 1))
        return _checked(Dataset.from_rows(("words", "tags"), sentences, origin))
    if any(word.startswith(("B-", "I-")) for word in chain(*words)) and detect_scheme(words):
        raise InputError("the first column holds tags. Put the words first.", origin, parsed.starts()[0])
    if parsed.width > 2 and not parsed.names and all(map(str.isdecimal, chain(*words))):
        remedy = "Name the columns in a first line such as 'sentence_id word tag'."
        raise InputError(f"column {parsed.word_column + 1} holds only numbers. {remedy}", origin)
    extra = {"ranges": list(map(parsed.ranges, parsed.sentences))} if parsed.is_conllu else {}
    is_outer = options.column is None and index != parsed.tag_column(None)
    info: dict[str, Any] = {"columns": parsed.width, "column": index + 1 if is_outer else None}
    if parsed.names or options.column:
        info["name"] = parsed.name_of(index)
    return Dataset({"words": words, "tags": tags}, parsed.starts(), origin, extra=extra, info=info)


def _refuse_csv(file: DataFile) -> None:
    lines = first_lines(file.text)
    rows = list(map(cell_pattern(lines).findall, lines))
    delimited = sum(len(row) == 1 and bool(re.search(".[,;].", row[0])) for row in rows) > len(rows) / 2
    quoted = sum(all(re.fullmatch('".*"', cell) for cell in row) for row in rows) > len(rows) / 2
    if delimited or quoted:
        cause = (
            "this is CSV, with commas, semicolons or quotes. Give it a header such as word,tag, "
            "or save it with tabs between unquoted columns."
        )
        raise InputError(cause, file.name)


_CONLL = Format(always, _read_columns)
_CONLLU = Format(lambda file, *_: is_conllu(file), partial(_read_columns, conllu=True))
_SLASHED = Format(lambda file, *_: has_slashed_tags(file), _read_slashed)


class Tagged(Sentences):
    """Sentences with a tag for each word.

    `info` has the width of a CoNLL file as "columns", the "column" of its tags if they are the outer ones of
    nested entities, its "name", and the "tag_names" of tags that were numbers. `tag_columns` describes data
    with several columns. From CoNLL-U, `extra["ranges"]` lists each sentence's multiword tokens.
    """

    options = (*Sentences.options, "tag_names")
    columns = (*Sentences.columns, Column("tags", "tags", "column", TAG_NAMES))
    formats: tuple[Format, ...] = (JSON, WORD_TABLE, _CONLLU, _SLASHED, _CONLL)
    named_formats: ClassVar[Mapping[str, Format | None]] = {
        "conll": _CONLL,
        "conllu": _CONLLU,
        "lines": _SLASHED,
    }

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        if not asks_for_several(options.column) or not table.rows or table.has_column(options.column or ""):
            return self._column_in(table, options)
        assert options.column is not None
        choices = listed_choices(options.column)
        if options.column.lower() == ALL:
            raise InputError("'all' is for CoNLL files. List a table's columns in --column.", table.origin)
        return side_by_side(
            [
                self._column_in(table, options.model_copy(update={"column": one})).normalised()
                for one in choices
            ]
        )

    def _column_in(self, table: Table, options: ReadOptions) -> Dataset:
        data = _checked(self.sentences_in(table, options))
        return with_tag_names(data, options.tag_names or data.info.get("class_names"))

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        return side_by_side([with_tag_names(one, options.tag_names) for one in each_column(data)])

    def from_records(self, records: Records, options: ReadOptions) -> Table | Dataset:
        """Records are mappings, pairs of words and tags, or lists of pairs of a word and its tag."""
        if records.are_mappings:
            return records.table()
        _refuse_several(options, records.origin)
        items = [list(item) if is_collection(item) else item for item in records.items]
        # Two words fit both shapes. Other sentences settle it; failing that, a tuple is a word and its tag.
        shapes = {_is_by_word(item) for item in items if item} - {None}
        rows = []
        for item, line in zip(items, records.lines, strict=True):
            parts = [as_texts(part) for part in item] if isinstance(item, list) else [None]
            by_word = _is_by_word(item)
            if by_word is None and None not in parts:
                by_word = (
                    True in shapes if len(shapes) == 1 else all(isinstance(part, tuple) for part in item)
                )
            texts = [part for part in parts if part is not None]
            if len(texts) < len(parts) or (by_word and any(len(pair) != 2 for pair in texts)):
                cause = (
                    f"{reprlib.repr(item)} is no tagged sentence. Give (words, tags) or (word, tag) pairs."
                )
                raise error_at(cause, records.origin, records.unit, line)
            rows.append([line, *([[pair[side] for pair in texts] for side in (0, 1)] if by_word else texts)])
        return _checked(Dataset.from_rows(("words", "tags"), rows, records.origin, records.unit))


TAGGED = Tagged()


def _is_by_word(record: Any) -> bool | None:
    """Whether a record is a list of (word, tag) pairs; None if its shape does not tell."""
    if not isinstance(record, list):
        return None
    if len(record) != 2:
        return True
    return None if all(hasattr(part, "__len__") and len(part) == 2 for part in record) else False
