"""Sentences with a tag for each word, from files or memory."""

import re
from itertools import chain, islice
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.conll import UPOS, cell_pattern, is_conllu, parse_columns
from seqsmith.data.json_records import parse_records
from seqsmith.data.spans import detect_scheme
from seqsmith.data.tables import Table
from seqsmith.data.tag_formats import has_slashed_tags, paths_in
from seqsmith.data.tag_records import (
    checked_sentences,
    tagged_from_memory,
    tagged_from_records,
    tagged_from_table,
)
from seqsmith.data.tag_tables import is_json, split_at_spaces, word_table
from seqsmith.data.tagged_types import Tagged, TagReadSettings, join_tagged
from seqsmith.data.text import DataFile, first_lines, split_lines
from seqsmith.data.untagged import Untagged, read_untagged

__all__ = ["TagReadSettings", "Tagged", "Untagged", "read_tagged", "read_untagged", "tagged_from_file"]

_DETECT = TagReadSettings()
_SAMPLE_ROWS = 200


def read_tagged(data: Any, settings: TagReadSettings = _DETECT) -> Tagged:
    """Read one or more files, which are joined, or data in memory. `Tagged` passes as it is."""
    if isinstance(data, Tagged):
        return data
    parts = [tagged_from_file(DataFile(path, settings.encoding), settings) for path in paths_in(data)]
    return join_tagged(parts or [tagged_from_memory(data, settings.column)])


def tagged_from_file(file: DataFile, settings: TagReadSettings) -> Tagged:
    """As `read_tagged`, for one file that has been read."""
    chosen = settings.format
    if not chosen and is_json(file):
        records, lines, unit = parse_records(file.text, file.name, file.suffix)
        return tagged_from_records(records, lines, file.name, unit, settings.column)
    if not chosen and (table := word_table(file)):
        return tagged_from_table(table, settings.column)
    chosen = chosen or ("conllu" if is_conllu(file) else "lines" if has_slashed_tags(file) else "conll")
    return _from_lines(file) if chosen == "lines" else _from_columns(file, chosen, settings.column)


def _from_lines(file: DataFile) -> Tagged:
    sentences = []
    for number, line in enumerate(split_lines(file.normal_text), 1):
        pieces = [piece.rpartition("/") for piece in split_at_spaces(line)]
        for word, slash, tag in pieces:
            if not word or not tag:
                shown = f"{word}{slash}{tag}"[:40]
                raise InputError(f"'{shown}' has no tag. Write it as word/TAG.", file.name, number)
        sentences.append([[word for word, _, _ in pieces], [tag for _, _, tag in pieces]])
    return checked_sentences(sentences, list(range(1, len(sentences) + 1)), file.name, "line")


def _from_columns(file: DataFile, chosen: str, choice: str | None) -> Tagged:
    _refuse_csv(file)
    parsed = parse_columns(file, chosen == "conllu")
    if not parsed.sentences:
        return Tagged([], [], [], file.name)
    index = parsed.tag_column(choice)
    if choice is None and parsed.names and not parsed.is_conllu and index > parsed.word_column + 1:
        logger.info("%s: the tags are the last column, %s; --column chooses.", file.name, parsed.names[index])
    blank = [row.line for rows in parsed.sentences for row in rows if row.cells[index] == "_"]
    if len(blank) == sum(map(len, parsed.sentences)):
        name = parsed.names[index] if parsed.names else index + 1
        cause = f"column {name} holds only '_', so there are no tags. Choose another with data.column."
        raise InputError(cause, file.name, blank[0])
    if blank and parsed.is_conllu and index == UPOS:
        raise InputError("the word has '_' in place of its UPOS tag. Fill it in.", file.name, blank[0])
    words, tags = parsed.column(parsed.word_column), parsed.column(index)
    sample = list(islice(zip(chain(*words), chain(*tags), strict=True), _SAMPLE_ROWS))
    if (
        sum(0 < tag.count(" ") == word.count(" ") for word, tag in sample) > len(sample) / 2
    ):  # whole sentences
        pairs = [list(pair) for pair in zip(chain(*words), chain(*tags), strict=True)]
        lines = [row.line for rows in parsed.sentences for row in rows]
        return tagged_from_table(Table(file.name, ["words", "tags"], pairs, lines), None)
    if any(word.startswith(("B-", "I-")) for word in chain(*words)) and detect_scheme(words):
        raise InputError("the first column holds tags. Put the words first.", file.name, parsed.starts()[0])
    if parsed.width > 2 and not parsed.names and all(map(str.isdecimal, chain(*words))):
        remedy = "If they are no words, name the columns in a first line such as: sentence_id word tag."
        logger.warning("%s: column %d holds only numbers. %s", file.name, parsed.word_column + 1, remedy)
    return Tagged(words, tags, parsed.starts(), file.name, columns=parsed.width)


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
