"""What a tagger is given to tag, and where its tags go."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from pathlib import PurePath
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.annotated import SPAN_TABLE, records_in, records_of
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.annotations import LABEL_STUDIO, TOOLS, as_record, text_key, texts_of, tool_of
from seqsmith.data.formats.conll import (
    CONLLU_COLUMNS,
    TEXT_NAMES,
    WORD_NAMES,
    ColumnFile,
    guess_format,
    has_name,
    parse_columns,
)
from seqsmith.data.formats.delimited import read_delimited
from seqsmith.data.formats.json import JSON, read_records
from seqsmith.data.io import (
    STANDARD_INPUT,
    DataFile,
    NumberedLines,
    display_name,
    error_at,
    first_lines,
    split_lines,
)
from seqsmith.data.normalising import original_spans
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Column, Format, Found, Rows, Schema, always
from seqsmith.data.sentences import WORD_TABLE, Sentences, sentence_rows
from seqsmith.data.table import (
    Records,
    Table,
    as_text,
    as_texts,
    has_columns,
    is_collection,
    table_from_memory,
    written_lists,
)
from seqsmith.data.tag_columns import listed_choices
from seqsmith.text.scripts import Offsets
from seqsmith.text.sentence_splitter import are_wrapped

ASSUMED = {
    "conll": "%s: read as CoNLL, a word a line; data.format=lines reads a sentence a line.",
    "lines": "%s: read as a sentence a line; data.format=conll reads a word a line.",
}
FORMAT_NAMES = ("conll", "conllu", "lines")
_INPUT_ROLES = ("input", "frame")
# A sentence in a file of columns: its text, with the index of a word and of a model's column at each tag.
Frame = list[str | tuple[int, int]]


def _read_untagged(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    assert isinstance(schema, Untagged)
    chosen, in_doubt = (
        (options.format, False)
        if options.format in FORMAT_NAMES
        else guess_format(file, schema.trained_width)
    )
    if chosen == "conllu" and guess_format(file).format == "lines" and "\t" not in file.text:
        chosen = "lines"  # the option can only mean the output
    if in_doubt:
        logger.info(ASSUMED[chosen], file.name)
    if chosen == "lines":
        rows = [(number, line, None) for number, line in enumerate(split_lines(file.text), 1)]
        return Dataset.from_rows(_INPUT_ROLES, rows, file.name, may_wrap=options.format != "lines")
    parsed = parse_columns(file, chosen == "conllu", options)
    choice = options.column or (str(schema.trained_column) if schema.trained_column else None)
    choices: Sequence[str | None] = listed_choices(choice) if choice else [None]
    if len(choices) != schema.count:
        raise InputError(
            f"--column must give each of the model's columns a place, and it has {schema.count}."
        )
    framed = _framed(parsed, choices, schema.trained_width)
    return Dataset.from_rows(_INPUT_ROLES, framed, file.name, conllu=parsed.is_conllu)


def _has_only_text(item: Any) -> bool:
    return (
        isinstance(item, Mapping) and item.keys() & WORD_NAMES == {"text"} and isinstance(item["text"], str)
    )


def _texts_in(records: Records, text_name: str | None) -> Dataset | None:
    """The texts of an annotation tool's records, or of plain ones with a "text". None for any others."""
    items = list(map(as_record, records.items))
    tool = tool_of(items)
    if not (tool or all(map(_has_only_text, items))):
        return None
    rows, sources, key = [], [], text_key(items, text_name) if tool == LABEL_STUDIO else None
    for item, line in zip(items, records.lines, strict=True):
        try:
            texts = texts_of(item, tool, key)
        except InputError as error:
            raise error_at(error.cause, records.origin, records.unit, line) from None
        rows += [(line, text, None) for text in texts]
        sources += [item] * len(texts)
    data = Dataset.from_rows(_INPUT_ROLES, rows, records.origin, records.unit, tool=tool)
    return replace(data, extra={"source": sources})


def _read_json(file: DataFile, schema: Schema, options: ReadOptions) -> Rows:
    assert isinstance(schema, Untagged)
    texts = None if options.source_column else _texts_in(records_in(file), schema.text_name)
    return texts or read_records(file)


def _is_text_table(file: DataFile, schema: Schema, options: ReadOptions) -> bool:
    """Between tabs, a header must name the texts and they must hold spaces, or else it is CoNLL."""
    header, *rows = first_lines(file.text) or [""]
    if options.source_column:
        return True
    if "\t" not in header:
        return file.suffix == ".csv" and not {",", ";"}.isdisjoint(header)
    assert isinstance(schema, Untagged)
    is_named = has_name(names := header.split("\t"), TEXT_NAMES) or schema.text_name in names
    return is_named and 2 * sum(" " in row for row in rows) >= len(rows)


_UNTAGGED = Format(always, _read_untagged)


class Untagged(Sentences):
    """Each "input" is a raw text or a list of words. One from a file of columns also has a "frame".

    One from a record has that as `extra["source"]`, and `info["tool"]` names the tool that exported it.
    """

    formats = (
        replace(JSON, read=_read_json),
        SPAN_TABLE,
        WORD_TABLE,
        Format(_is_text_table, read_delimited),
        _UNTAGGED,
    )
    named_formats: ClassVar[Mapping[str, Format | None]] = {
        **dict.fromkeys(FORMAT_NAMES, _UNTAGGED),
        **dict.fromkeys(TOOLS),
    }
    options = (*Sentences.options, "source_column")
    is_input = True

    def __init__(
        self,
        trained_width: int | None = None,
        trained_column: int | None = None,
        count: int = 1,
        text_name: str | None = None,
    ) -> None:
        super().__init__(trained_width, trained_column)
        self.count = count  # of the model's columns
        self.text_name = text_name  # in its training data
        names = (text_name, *WORD_NAMES) if text_name and text_name not in WORD_NAMES else WORD_NAMES
        self.columns = (Column("words", "text", "source_column", names),)

    def has_usual_names(self, cells: Sequence[str], options: ReadOptions) -> bool:
        return super().has_usual_names(cells, options) or self.text_name in cells

    def guess_columns(self, table: Table, chosen: Found, options: ReadOptions) -> Found:
        return {"words": [0]} if table.width == 1 else super().guess_columns(table, chosen, options)

    @property
    def text_roles(self) -> tuple[str, ...]:
        return ("input",)

    def inherit(self, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
        return options.model_copy(update={"column": options.column or trained.column})

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data):
            return table_from_memory(data)
        if not is_collection(data):
            raise InputError(f"cannot tag {reprlib.repr(data)}. Give a list of texts or of lists of words.")
        if isinstance(data, NumberedLines):
            return _inputs(zip(data.numbers, data, strict=True), data.origin, "line")
        if hasattr(data, "to_frame"):  # a column, in which a value may be missing
            data = [item if is_collection(item) else as_text(item) for item in data]
        records = Records.of(data, "inputs")
        if not options.source_column and (texts := _texts_in(records, self.text_name)):
            return texts
        return records if records.are_mappings else _inputs(enumerate(records.items, 1), "inputs", "item")

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        """A named or chosen column holds raw texts, unless it has lists or a name such as `tokens`."""
        if not table.rows:
            return _inputs([], table.origin, table.unit)
        if not options.source_column and (texts := _texts_in(records_of(table), self.text_name)):
            return texts
        table = table.with_absent_as_empty()
        (column,) = self.find_columns(table, options)["words"]
        name, cells = table.names[column].rpartition(".")[2] if table.names else "", table.values(column)
        are_words = has_name([name], WORD_NAMES) and not has_name([name], TEXT_NAMES)
        are_lists = any(map(is_collection, cells)) or any(written_lists(cells) or ())
        if (name or options.source_column) and not (are_words or are_lists):
            return _inputs(zip(table.lines, table.texts(column), strict=True), table.origin, table.unit)
        return _inputs(sentence_rows(table, [column]), table.origin, table.unit)


def _inputs(numbered: Iterable[Sequence[Any]], origin: str, unit: str) -> Dataset:
    rows = [(line, text_or_words(item, origin, unit, line), None) for line, item in numbered]
    return Dataset.from_rows(_INPUT_ROLES, rows, origin, unit)


def unwrapped(data: Dataset) -> Dataset:
    """With an input for each paragraph, if this is a text file whose lines were broken to fit a page."""
    if not (data.info.get("may_wrap") and are_wrapped(data["input"])):
        return data
    runs = groupby(zip(data.lines, data.original("input"), strict=True), lambda row: bool(row[1].strip()))
    paragraphs = [list(rows) for has_text, rows in runs if has_text]
    joined = ((rows[0][0], " ".join(text for _, text in rows)) for rows in paragraphs)
    return _inputs(joined, data.origin, data.unit).normalised()


def text_or_words(item: Any, origin: str, unit: str, line: int) -> str | list[str]:
    if isinstance(item, str):
        return item
    if (words := as_texts(item)) is None or not all(words):
        raise error_at(
            f"found {reprlib.repr(item)}. Give a text or a list of non-empty words.", origin, unit, line
        )
    return words


@dataclass
class InputSentence:
    """One input, which may have no words. A raw text may have several sentences."""

    words: list[str]  # normalised
    written: list[str]  # the words as the user wrote them
    text: str  # the raw text, or the words joined by spaces, likewise
    frame: Frame | None = None
    is_conllu: bool = False  # whether the frame is
    name: str = ""  # from its file and line
    source: Mapping[str, Any] = field(default_factory=dict)  # the record that it came in
    paragraphs: Sequence[int] = ()  # of a raw text: the index of each one's first word
    starts: Sequence[int] = ()  # likewise of the sentences, of which a list of words is one

    @cached_property
    def offsets(self) -> Offsets:
        """Of each word in `text`. Those of a raw text are set when it is split."""
        starts = accumulate((len(word) + 1 for word in self.written), initial=0)
        return [(start, start + len(word)) for start, word in zip(starts, self.written, strict=False)]

    @property
    def bounds(self) -> list[tuple[int, int]]:
        """The index of each sentence's first word, and that after its last."""
        return list(pairwise([*self.starts, len(self.words)]))

    @property
    def sentences(self) -> Offsets:
        """Of each sentence in `text`."""
        return [(self.offsets[first][0], self.offsets[after - 1][1]) for first, after in self.bounds]

    def filled(self, *columns: Sequence[str]) -> str:
        """The output for this sentence with each column's tags, without the final line end."""
        if self.frame is None:
            return " ".join(map("/".join, zip(self.written, *columns, strict=True)))
        return "".join(part if isinstance(part, str) else columns[part[1]][part[0]] for part in self.frame)


def sentences_to_tag(data: Dataset, split: Callable[[str, str], InputSentence]) -> list[InputSentence]:
    """The words of each input. `split` takes a raw text, normalised and as it was written."""
    is_file = data.unit == "line" and data.origin != display_name(STANDARD_INPUT)
    prefix = "_".join(PurePath(data.origin).stem.split()) + "-" if is_file else ""
    inputs, sources = [], data.extra.get("source") or [{}] * len(data)
    for given, original, frame, line, source in zip(
        data["input"], data.original("input"), data["frame"], data.lines, sources, strict=True
    ):
        if isinstance(given, str):
            one = split(given, original)
        else:
            one = InputSentence(given, original, " ".join(original), frame, starts=[0] * bool(given))
        one.name, one.source, one.is_conllu = f"{prefix}{line}", source, bool(data.info.get("conllu"))
        inputs.append(one)
    return inputs


def from_offsets(
    text: str, original: str, offsets: Offsets, expand: Callable[[str], list[str]] | None = None
) -> InputSentence:
    """A raw text with its tokens at these offsets. The words into which one `expand`s all have its place."""
    places = original_spans(original, offsets)
    words, written = (
        [text[start:end] for start, end in offsets],
        [original[start:end] for start, end in places],
    )
    if expand is not None:
        rows = [
            (word, own if len(parts) == 1 else word, place)
            for parts, own, place in zip(map(expand, words), written, places, strict=True)
            for word in parts
        ]
        words, written, places = [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]
    sentence = InputSentence(words, written, original)
    sentence.offsets = places
    return sentence


def _framed(
    file: ColumnFile, choices: Sequence[str | None], trained_width: int | None
) -> list[tuple[int, list[str], Frame]]:
    """Each sentence's line and words, and the text of the file around the places of its tags."""
    if not file.sentences:
        return [(1, [], ["\n".join(file.lines)])] if file.lines else []
    indices, replaces = _places_of_tags(file, choices, trained_width)
    if replaces and len(set(indices)) < len(indices):
        raise InputError("two of the model's columns have the same place. Choose with --column.", file.name)
    places = sorted((index, column) for column, index in enumerate(indices))
    sentences, done = [], 0
    for rows, words in zip(file.sentences, file.column(file.word_column), strict=True):
        frame: Frame = []
        end = len(file.lines) if rows is file.sentences[-1] else rows[-1].line
        while end < len(file.lines) and not file.lines[end].strip():
            end += 1
        word_at = {row.line: word for word, row in enumerate(rows)}
        for number, line in enumerate(file.lines[done:end], done + 1):
            frame += (
                _around_tags(file, line, word_at[number], places, replaces) if number in word_at else [line]
            )
            frame += ["\n"] * (number < end)
        sentences.append((rows[0].line, words, frame))
        done = end
    return sentences


def _places_of_tags(
    file: ColumnFile, choices: Sequence[str | None], trained_width: int | None
) -> tuple[list[int], bool]:
    """The input's index of each column of tags, and whether the tags replace that column or go before it."""
    numbers = [int(choice) if choice and choice.isdecimal() else 0 for choice in choices]
    last = [file.width] * len(choices)
    if file.is_conllu:
        counts_other_columns = any(numbers) and trained_width not in (None, len(CONLLU_COLUMNS))
        return [file.tag_column(None if counts_other_columns else choice) for choice in choices], True
    if file.width == file.word_column + 1:
        return last, False
    if file.width == trained_width:
        return list(map(file.tag_column, choices)), True
    if file.width + len(choices) == trained_width:
        if min(numbers) <= file.word_column + 1:
            return last, False
        return [min(file.width, number - 1 - sorted(numbers).index(number)) for number in numbers], False
    logger.info("%s: its columns are not those of the training data, so the tags are added last.", file.name)
    return last, False


def _around_tags(
    file: ColumnFile, line: str, word: int, places: list[tuple[int, int]], replaces: bool
) -> Frame:
    cells = list(file.cell.finditer(line))
    separator = "" if replaces else "\t" if len(cells) == 1 or "\t" in line.strip() else " "
    frame: Frame = []
    done = 0
    for index, column in places:
        start, end = cells[index].span() if replaces else (cells[index - 1].end(),) * 2
        frame += [line[done:start] + separator, (word, column)]
        done = end
    return [*frame, line[done:]]


UNTAGGED = Untagged()
