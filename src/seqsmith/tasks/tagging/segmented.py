"""The sentences from which a segmenter learns, and the texts that it is given."""

import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any, ClassVar

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import TEXT_NAMES, ColumnFile, guess_format, parse_columns
from seqsmith.data.formats.json import JSON
from seqsmith.data.formats.lines import TextInputs
from seqsmith.data.io import DataFile, split_lines
from seqsmith.data.options import ReadOptions
from seqsmith.data.schema import Column, Format, Rows, Schema, always
from seqsmith.data.sentences import WORD_TABLE, Sentences, has_slashed_tags, without_empty
from seqsmith.data.spans import OUTSIDE, spans_of, split_tag, standard_tags
from seqsmith.data.table import Table, as_texts, has_columns, is_collection, table_from_memory, written_lists
from seqsmith.tasks.tagging.schema import ASSUMED, FORMAT_NAMES, text_or_words
from seqsmith.text.scripts import is_separator, written_without_spaces
from seqsmith.text.segmentation import Notation, are_joined


def _read_segmented(file: DataFile, schema: Schema, options: ReadOptions) -> Dataset:
    chosen = options.format or ("lines" if options.word_separator else None)
    if chosen is None and (guess := guess_format(file)).format != "lines" and not guess.in_doubt:
        chosen = guess.format
    if chosen in ("conll", "conllu"):
        parsed = parse_columns(file, chosen == "conllu", options)
        if not parsed.is_conllu:
            logger.info(ASSUMED["conll"], file.name)
        return _tidied(Dataset({"words": _words_in(parsed)}, parsed.starts(), file.name), options)
    lines = split_lines(file.text)
    if chosen is None and has_slashed_tags(file) and any(" " in line.strip() for line in lines):
        logger.info("%s: read as word/TAG, without the tags; data.format=lines keeps them.", file.name)
        lines = [re.sub(r"(?<=\S)/[^/\s]+(?!\S)", "", line) for line in lines]
    return _tidied(Dataset.of(file.name, "line", words=lines), options)


def _words_in(file: ColumnFile) -> list[list[str]]:
    """Characters or syllables that are tagged with their places in words, as by B and I, are joined."""
    pieces, tags = file.column(file.word_column), standard_tags(file.column(-1))
    kinds = {split_tag(tag) for tag in chain(*tags)}
    are_places = {label for _, label in kinds} in ({""}, {"W"}) and (OUTSIDE, "") not in kinds
    if file.width < 2 or not are_places:
        return pieces
    are_syllables = 2 * sum(len(piece) > 1 for piece in chain(*pieces)) > sum(map(len, pieces))
    joiner = " " if are_syllables and not written_without_spaces(map("".join, pieces)) else ""
    return [
        [joiner.join(own[start:end]) for _, start, end in spans_of(places)]
        for own, places in zip(pieces, tags, strict=True)
    ]


def _tidied(data: Dataset, options: ReadOptions) -> Dataset:
    """Each text split in its notation, and plain spaces within the words of each list."""
    given, sentences = options.word_separator, data["words"]
    if lines := [one for one in sentences if isinstance(one, str)]:
        notation = Notation.of(lines, given, data.origin)
    else:
        notation = Notation(joiner="_" if given is None and are_joined(list(chain(*sentences))) else None)
    words = [
        notation.split(one, given) if isinstance(one, str) else notation.spaced(one) for one in sentences
    ]
    return without_empty(data.with_columns(words=words).with_info(notation=notation))


_SEGMENTED = Format(always, _read_segmented)


class Segmented(Sentences):
    """Sentences divided into "words", which may hold spaces. `info["notation"]` is how they were written."""

    options = (*Sentences.options, "word_separator")
    formats = (JSON, WORD_TABLE, _SEGMENTED)
    named_formats: ClassVar[Mapping[str, Format | None]] = dict.fromkeys(FORMAT_NAMES, _SEGMENTED)

    def from_memory(self, data: Any, options: ReadOptions) -> Rows:
        if has_columns(data):
            return table_from_memory(data)
        if not is_collection(data):
            raise InputError(f"cannot read {reprlib.repr(data)}. Give paths, texts or lists of words.")
        items = [text_or_words(item, "the data", "item", number) for number, item in enumerate(data, 1)]
        return _tidied(Dataset.of("the data", words=items), options)

    def from_table(self, table: Table, options: ReadOptions) -> Dataset:
        if table.rows:
            (column,) = self.find_columns(table, options)["words"]
            lines = as_texts(table.values(column))
            if lines and not written_lists(lines):
                notation = Notation.of(lines, options.word_separator, table.origin)
                if notation.separator != " ":
                    return _tidied(Dataset({"words": lines}, table.lines, table.origin, table.unit), options)
        return _tidied(self.sentences_in(table, options), options)


def refuse_unsegmented(data: Dataset) -> None:
    """Stop if what was read as words seems to be sentences or clauses."""
    remedy = "Put spaces between the words, or name what separates them with --word-separator."
    if all(len(words) == 1 for words in data["words"]):
        raise InputError(f"every sentence is one word. {remedy}", data.origin)
    inner = Counter(character for word in chain(*data["words"]) for character in set(word[1:-1]))
    total = sum(map(len, data["words"]))
    for character in (character for character, count in inner.items() if 2 * count > total):
        if unicodedata.category(character)[0] in "PS" and not is_separator(character):
            raise InputError(f"most words hold {character!r}, as if it parted them. {remedy}", data.origin)


class Unsegmented(TextInputs):
    """Each "text" to divide into words."""

    columns = (Column("text", "text", "source_column", TEXT_NAMES),)


SEGMENTED, UNSEGMENTED = Segmented(), Unsegmented()
