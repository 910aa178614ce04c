"""The sentences to tag, each able to write itself back with its tags."""

import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.cells import is_collection
from seqsmith.data.conll import CONLLU_COLUMNS, ColumnFile, parse_columns
from seqsmith.data.tables import Table, table_from_memory
from seqsmith.data.tag_formats import guess_format
from seqsmith.data.tag_tables import (
    WORD_NAMES,
    as_texts,
    holds_raw_text,
    named_column,
    sentences_in,
    word_table,
)
from seqsmith.data.tagged_types import TagReadSettings
from seqsmith.data.text import DataFile, clean, split_lines
from seqsmith.text.words import Offsets, split_words

_ASSUMED = {
    "conll": "%s: read as CoNLL, a word a line; data.format=lines reads a sentence a line.",
    "lines": "%s: read as a sentence a line; data.format=conll reads a word a line.",
}


@dataclass(frozen=True)
class Untagged:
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


def read_untagged(
    inputs: Any, settings: TagReadSettings, known: Callable[[str], bool], columns: int | None = None
) -> list[Untagged]:
    """Read a path object, a data frame, or a list of raw texts and lists of words.

    Raw text is not split inside a word that is `known`. `columns` is the width of the training file.
    """
    if isinstance(inputs, os.PathLike):
        file = DataFile(os.fspath(inputs), settings.encoding)
        if not settings.format and (table := word_table(file)):
            return _from_table(table, known)
        chosen, in_doubt = (settings.format, False) if settings.format else guess_format(file, columns)
        if in_doubt:
            logger.info(_ASSUMED[chosen], file.name)
        if chosen == "lines":
            return [_from_text(line, known) for line in split_lines(file.normal_text)]
        return _from_columns(parse_columns(file, chosen == "conllu"), settings.column, columns)
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        return _from_table(table_from_memory(inputs), known)
    if not is_collection(inputs):
        raise InputError(f"cannot tag {reprlib.repr(inputs)}. Give a list of texts or of lists of words.")
    return [_from_item(item, number, known) for number, item in enumerate(inputs, 1)]


def _from_table(table: Table, known: Callable[[str], bool]) -> list[Untagged]:
    if not table.rows:
        return []
    column = named_column(table, WORD_NAMES)
    if holds_raw_text(table, column):
        return [_from_text(text, known) for text in table.texts(column)]
    sentences, _ = sentences_in(table, [column])
    return [_from_item(words, number, known) for number, (words,) in enumerate(sentences, 1)]


def _from_item(item: Any, number: int, known: Callable[[str], bool]) -> Untagged:
    if isinstance(item, str):
        return _from_text(clean(item), known)
    words = as_texts(item)
    if words is None or not all(words):
        raise InputError(f"input {number} is {reprlib.repr(item)}. Give a text or a list of non-empty words.")
    return _from_words(words)


def _from_text(text: str, known: Callable[[str], bool]) -> Untagged:
    offsets = split_words(text, known)
    return Untagged([text[start:end] for start, end in offsets], text, offsets)


def _from_words(words: list[str], frame: list[str] | None = None) -> Untagged:
    offsets, start = [], 0
    for word in words:
        offsets.append((start, start + len(word)))
        start += len(word) + 1
    return Untagged(words, " ".join(words), offsets, frame)


def _from_columns(file: ColumnFile, choice: str | None, trained_width: int | None) -> list[Untagged]:
    if not file.sentences:
        return [_from_words([], ["\n".join(file.lines)])] if file.lines else []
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
        sentences.append(_from_words(words, frame))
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
