"""What a tagger is given to tag, and the sentences from which a segmenter learns."""

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import (
    CONLLU_COLUMNS,
    TEXT_NAMES,
    ColumnFile,
    guess_format,
    has_name,
    parse_columns,
)
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.lines import TextInputs
from seqsmith.data.io import DataFile, NumberedLines, clean, error_at, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Column, Format, Rows, Schema, always
from seqsmith.data.sentences import WORD_TABLE, Sentences, has_slashed_tags, sentence_rows, without_empty
from seqsmith.data.table import Table, as_texts, has_columns, is_collection, table_from_memory
from seqsmith.text.words import Offsets, split_words

_ASSUMED = {
    "conll": "%s: read as CoNLL, a word a line; data.format=lines reads a sentence a line.",
    "lines": "%s: read as a sentence a line; data.format=conll reads a word a line.",
}
_WORD_STARTS, _WORD_RESTS = {"B", "S"}, {"M", "I", "E"}  # tags of characters
_FORMAT_NAMES = ("conll", "conllu", "lines")
_INPUT_ROLES = ("input", "frame")


def _read_untagged(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    assert isinstance(schema, Untagged)
    chosen, in_doubt = (options.format, False) if options.format else guess_format(file, schema.trained_width)
    if in_doubt:
        logger.info(_ASSUMED[chosen], file.name)
    if chosen == "lines":
        rows = [(number, line, None) for number, line in enumerate(split_lines(file.normal_text), 1)]
        return Dataset.from_rows(_INPUT_ROLES, rows, file.name)
    parsed = parse_columns(file, chosen == "conllu")
    return Dataset.from_rows(_INPUT_ROLES, _framed(parsed, options.column, schema.trained_width), file.name)


_UNTAGGED = Format(always, _read_untagged)


class Untagged(Sentences):
    """Each "input" is a raw text or a list of words. One from a file of columns also has a "frame"."""

    formats = (JSON, WORD_TABLE, _UNTAGGED)
    named_formats: ClassVar[Mapping[str, Format | None]] = dict.fromkeys(_FORMAT_NAMES, _UNTAGGED)
    is_input = True

    def __init__(self, trained_width: int | None = None) -> None:
        self.trained_width = trained_width  # how many columns the training file had

    def inherit(self, options: ReadOptions, trained: ReadOptions) -> ReadOptions:
        return options.model_copy(update={"column": options.column or trained.column})

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data):
            return table_from_memory(data)
        if not is_collection(data):
            raise InputError(f"cannot tag {reprlib.repr(data)}. Give a list of texts or of lists of words.")
        if isinstance(data, NumberedLines):
            return _inputs(zip(data.numbers, data, strict=True), data.origin, "line")
        return _inputs(enumerate(data, 1), "inputs", "item")

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        if not table.rows:
            return _inputs([], table.origin, table.unit)
        (column,) = self.find_columns(table, options)["words"]
        name = table.names[column].rpartition(".")[2] if table.names else ""
        if has_name([name], TEXT_NAMES) and not any(map(is_collection, table.values(column))):
            return _inputs(zip(table.lines, table.texts(column), strict=True), table.origin, table.unit)
        return _inputs(sentence_rows(table, [column]), table.origin, table.unit)


def _inputs(numbered: Iterable[Sequence[Any]], origin: str, unit: str) -> Dataset:
    rows = [(line, _text_or_words(item, origin, unit, line), None) for line, item in numbered]
    return Dataset.from_rows(_INPUT_ROLES, rows, origin, unit)


def _text_or_words(item: Any, origin: str, unit: str, line: int) -> str | list[str]:
    if isinstance(item, str):
        return clean(item)
    if (words := as_texts(item)) is None or not all(words):
        raise error_at(
            f"found {reprlib.repr(item)}. Give a text or a list of non-empty words.", origin, unit, line
        )
    return words


@dataclass(frozen=True)
class InputSentence:
    """One sentence, which may have no words."""

    words: list[str]
    text: str  # the raw line, or the words joined by spaces
    offsets: Offsets  # of each word in `text`
    frame: list[str] | None = None  # in a file of columns: the text before each tag, and after the last

    def filled(self, tags: Sequence[str]) -> str:
        """The output for this sentence, without the final line end."""
        if self.frame is None:
            return " ".join(f"{word}/{tag}" for word, tag in zip(self.words, tags, strict=True))
        return "".join(text + tag for text, tag in zip(self.frame, [*tags, ""], strict=True))


def sentences_to_tag(data: Dataset, known: Callable[[str], bool]) -> list[InputSentence]:
    """The words of each input. Raw text is not split inside a word that is `known`."""
    sentences = []
    for given, frame in zip(data["input"], data["frame"], strict=True):
        if isinstance(given, str):
            offsets = split_words(given, known)
            sentences.append(InputSentence([given[start:end] for start, end in offsets], given, offsets))
            continue
        offsets, start = [], 0
        for word in given:
            offsets.append((start, start + len(word)))
            start += len(word) + 1
        sentences.append(InputSentence(given, " ".join(given), offsets, frame))
    return sentences


def _framed(
    file: ColumnFile, choice: str | None, trained_width: int | None
) -> list[tuple[int, list[str], list[str]]]:
    """Each sentence's line and words, and the text of the file around the places of its tags."""
    if not file.sentences:
        return [(1, [], ["\n".join(file.lines)])] if file.lines else []
    index, replaces = _place_of_tags(file, choice, trained_width)
    sentences, done = [], 0
    for rows, words in zip(file.sentences, file.column(file.word_column), strict=True):
        frame = [""]
        end = len(file.lines) if rows is file.sentences[-1] else rows[-1].line
        while end < len(file.lines) and not file.lines[end].strip():
            end += 1
        word_lines = {row.line for row in rows}
        for number, line in enumerate(file.lines[done:end], done + 1):
            before, *after = _around_tag(file, line, index, replaces) if number in word_lines else (line,)
            frame[-1] += before
            frame += after
            frame[-1] += "\n" if number < end else ""
        sentences.append((rows[0].line, words, frame))
        done = end
    return sentences


def _place_of_tags(file: ColumnFile, choice: str | None, trained_width: int | None) -> tuple[int, bool]:
    """The index of the tag column in the output, and whether the input has that column already."""
    number = int(choice) if choice and choice.isdecimal() else None
    if file.is_conllu:
        counts_other_columns = number is not None and trained_width not in (None, len(CONLLU_COLUMNS))
        return file.tag_column(None if counts_other_columns else choice), True
    if file.width == file.word_column + 1:
        return file.width, False
    if file.width == trained_width:
        return file.tag_column(choice), True
    if file.width + 1 == trained_width:
        return (number - 1 if number and file.word_column + 1 < number <= file.width else file.width), False
    logger.info("%s: its columns are not those of the training data, so the tags are added last.", file.name)
    return file.width, False


def _around_tag(file: ColumnFile, line: str, index: int, replaces: bool) -> tuple[str, str]:
    cells = list(file.cell.finditer(line))
    if replaces:
        return line[: cells[index].start()], line[cells[index].end() :]
    separator = "\t" if len(cells) == 1 or "\t" in line.strip() else " "
    end = cells[index - 1].end()
    return line[:end] + separator, line[end:]


def _read_segmented(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    chosen = options.format
    if chosen is None and (guess := guess_format(file)).format != "lines" and not guess.in_doubt:
        chosen = guess.format
    if chosen in ("conll", "conllu"):
        parsed = parse_columns(file, chosen == "conllu")
        if not parsed.is_conllu:
            logger.info(_ASSUMED["conll"], file.name)
        words = Dataset(
            {"words": _words_in(parsed)}, parsed.starts(), file.name, info={"columns": parsed.width}
        )
        return _split_at_spaces(words)
    lines = [line.split() for line in split_lines(file.normal_text)]
    if chosen is None and has_slashed_tags(file):
        logger.info("%s: read as word/TAG, without the tags; data.format=lines keeps them.", file.name)
        lines = [[re.sub(r"(?<=.)/[^/]+$", "", piece) for piece in line] for line in lines]
    return _split_at_spaces(Dataset.of(file.name, "line", words=lines))


def _words_in(file: ColumnFile) -> list[list[str]]:
    """Characters that are tagged with their places in words are joined."""
    words, tags = file.column(file.word_column), file.column(-1)
    if file.width < 2 or not all((_WORD_STARTS | _WORD_RESTS).issuperset(own) for own in tags):
        return words
    return [
        "".join(" " * (tag in _WORD_STARTS) + piece for piece, tag in zip(*sentence, strict=True)).split()
        for sentence in zip(words, tags, strict=True)
    ]


def _split_at_spaces(data: Dataset) -> Dataset:
    """Any white space parts words, as it does in a segmenter's input."""
    return without_empty(data.with_columns(words=[" ".join(words).split() for words in data["words"]]))


_SEGMENTED = Format(always, _read_segmented)


class Segmented(Sentences):
    """Sentences divided into "words"."""

    formats = (JSON, WORD_TABLE, _SEGMENTED)
    named_formats: ClassVar[Mapping[str, Format | None]] = dict.fromkeys(_FORMAT_NAMES, _SEGMENTED)

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data):
            return table_from_memory(data)
        if not is_collection(data):
            raise InputError(f"cannot read {reprlib.repr(data)}. Give paths, texts or lists of words.")
        items = (_text_or_words(item, "the data", "item", number) for number, item in enumerate(data, 1))
        return _split_at_spaces(
            Dataset.of("the data", words=[[one] if isinstance(one, str) else one for one in items])
        )

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        return _split_at_spaces(self.sentences_in(table, options))

    def finish(self, data: Dataset, options: ReadOptions) -> Dataset:
        if all(len(words) == 1 for words in data["words"]):
            logger.warning("%s: every sentence is one word. Put spaces between the words.", data.origin)
        return data


class Unsegmented(TextInputs):
    """Each "text" to divide into words."""

    columns = (Column("text", "text", "source_column", TEXT_NAMES),)


UNTAGGED, SEGMENTED, UNSEGMENTED = Untagged(), Segmented(), Unsegmented()
