"""Sentences with a tag for each word, from files or memory."""

import re
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.spans import detect_scheme
from seqsmith.data.conll import CONLLU_COLUMNS, UPOS, cell_pattern, is_conllu, parse_columns
from seqsmith.data.json_records import JSON_SUFFIXES, looks_like_json, parse_records
from seqsmith.data.tables import is_workbook
from seqsmith.data.tag_formats import paths_in
from seqsmith.data.tag_records import (
    checked_sentences,
    split_at_spaces,
    tagged_from_memory,
    tagged_from_records,
)
from seqsmith.data.tagged_types import Tagged, TagReadSettings, join_tagged
from seqsmith.data.text import DataFile, first_lines, split_lines
from seqsmith.data.untagged import Untagged, read_untagged

__all__ = ["TagReadSettings", "Tagged", "Untagged", "read_tagged", "read_untagged", "tagged_from_file"]

_DETECT = TagReadSettings()


def read_tagged(data: Any, settings: TagReadSettings = _DETECT) -> Tagged:
    """Read one or more files, which are joined, or data in memory. `Tagged` passes as it is."""
    if isinstance(data, Tagged):
        return data
    parts = [tagged_from_file(DataFile(path, settings.encoding), settings) for path in paths_in(data)]
    return join_tagged(parts or [tagged_from_memory(data, settings.column)])


def tagged_from_file(file: DataFile, settings: TagReadSettings) -> Tagged:
    """As `read_tagged`, for one file that has been read."""
    if is_workbook(file):
        raise InputError("tags cannot be read from a workbook. Save it as tab-separated text.", file.name)
    if not settings.format and (file.suffix in JSON_SUFFIXES or looks_like_json(file.text)):
        records, lines, unit = parse_records(file.text, file.name, file.suffix)
        return tagged_from_records(records, lines, file.name, unit, settings.column)
    chosen = settings.format or ("conllu" if is_conllu(file) else "lines" if _has_slashes(file) else "conll")
    return _from_lines(file) if chosen == "lines" else _from_columns(file, chosen, settings.column)


def _has_slashes(file: DataFile) -> bool:
    pieces = [piece for line in first_lines(file.text) for piece in split_at_spaces(line)]
    return sum("/" in piece[1:-1] for piece in pieces) > 0.7 * len(pieces)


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
    blank = [row.line for rows in parsed.sentences for row in rows if row.cells[index] == "_"]
    if len(blank) == sum(map(len, parsed.sentences)):
        name = CONLLU_COLUMNS[index] if parsed.is_conllu else index + 1
        cause = f"column {name} holds only '_', so there are no tags. Choose another with data.column."
        raise InputError(cause, file.name, blank[0])
    if blank and parsed.is_conllu and index == UPOS:
        raise InputError("the word has '_' in place of its UPOS tag. Fill it in.", file.name, blank[0])
    words = parsed.column(parsed.word_column)
    tags = parsed.column(index)
    if any(word.startswith(("B-", "I-")) for sentence in words for word in sentence) and detect_scheme(words):
        raise InputError("the first column holds tags. Put the words first.", file.name, parsed.starts()[0])
    return Tagged(words, tags, parsed.starts(), file.name, columns=parsed.width)


def _refuse_csv(file: DataFile) -> None:
    lines = first_lines(file.text)
    rows = list(map(cell_pattern(lines).findall, lines))
    delimited = sum(len(row) == 1 and bool(re.search(".[,;].", row[0])) for row in rows) > len(rows) / 2
    quoted = bool(rows) and all(re.fullmatch('".*"', cell) for row in rows for cell in row)
    if delimited or quoted:
        cause = "this is CSV, with commas, semicolons or quotes. Save it with tabs between unquoted columns."
        raise InputError(cause, file.name)
