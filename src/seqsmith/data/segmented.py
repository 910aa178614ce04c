"""Sentences divided into words, from files or memory."""

import reprlib
from collections.abc import Mapping
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.data.conll import parse_columns
from seqsmith.data.tables import error_at, is_collection
from seqsmith.data.tag_formats import guess_format, paths_in
from seqsmith.data.tag_records import as_texts, split_at_spaces, without_empty
from seqsmith.data.tagged_types import Tagged, TagReadSettings, join_tagged
from seqsmith.data.text import DataFile, clean, split_lines

_DETECT = TagReadSettings()


def read_segmented(data: Any, settings: TagReadSettings = _DETECT) -> Tagged:
    """Read one or more files, which are joined, or texts or lists of words. `Tagged` passes as it is."""
    if isinstance(data, Tagged):
        return data
    parts = [_from_file(DataFile(path, settings.encoding), settings.format) for path in paths_in(data)]
    joined = join_tagged(parts or [_from_memory(data)])
    if all(len(words) == 1 for words in joined.words):
        logger.warning("%s: every sentence is one word. Put spaces between the words.", joined.origin)
    return joined


def _from_file(file: DataFile, chosen: str | None) -> Tagged:
    if chosen is None:
        guess = guess_format(file)
        chosen = "lines" if guess.in_doubt else guess.format
    if chosen == "lines":
        return _numbered(list(map(split_at_spaces, split_lines(file.normal_text))), file.name, "line")
    parsed = parse_columns(file, chosen == "conllu")
    if not parsed.is_conllu:
        logger.info("%s: read as CoNLL, a word a line; data.format=lines reads a sentence a line.", file.name)
    words = parsed.column(parsed.word_column)
    return Tagged(words, [[] for _ in words], parsed.starts(), file.name, columns=parsed.width)


def _from_memory(data: Any) -> Tagged:
    if not is_collection(data) or isinstance(data, Mapping) or hasattr(data, "columns"):
        raise InputError(f"cannot read {reprlib.repr(data)}. Give paths, texts or lists of words.")
    sentences = []
    for number, item in enumerate(data, 1):
        words = split_at_spaces(clean(item)) if isinstance(item, str) else as_texts(item)
        if words is None or not all(words):
            cause = f"found {reprlib.repr(item)}. Give a text or a list of non-empty words."
            raise error_at(cause, "the data", "item", number)
        sentences.append(words)
    return _numbered(sentences, "the data", "item")


def _numbered(sentences: list[list[str]], origin: str, unit: str) -> Tagged:
    numbers = list(range(1, len(sentences) + 1))
    return without_empty(Tagged(sentences, [[] for _ in sentences], numbers, origin, unit))
