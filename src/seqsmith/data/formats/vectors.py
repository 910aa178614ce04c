"""Word vectors from GloVe, word2vec and fastText text files, read as a stream."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.formats.excel import ZIP_MAGIC
from seqsmith.data.io import FilePath, byte_blocks, decode, display_name, split_lines

_SAMPLE_ROWS = 9
_LONGEST_ROW = 2**22  # characters
_BINARY_WORD2VEC = re.compile(rb"\d+ \d+\n[^\0]{0,4096}\0")  # a line of text, then raw floats
_SPACES = re.compile(" +")


def read_vectors(
    path: FilePath, wanted: Collection[str], most: int, encoding: str | None = None
) -> tuple[list[str], NDArray[np.float32]]:
    """The words and vectors of the first `most` rows and of the later ones whose word is `wanted`."""
    name = display_name(path)
    return _read_rows(_numbered_lines(path, name, encoding), name, frozenset(wanted), most)


def _numbered_lines(path: FilePath, name: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with spaces for tabs."""
    blocks = byte_blocks(path)
    head = next(blocks, b"")
    if head.startswith(ZIP_MAGIC):
        raise InputError("this is a zip archive. Unpack it and name one of its files.", name)
    if _BINARY_WORD2VEC.match(head):
        raise InputError("this is word2vec's binary format. Give the vectors as text: .txt or .vec.", name)
    lines = chain.from_iterable(map(split_lines, decode(chain([head], blocks), name, encoding, _LONGEST_ROW)))
    for number, line in enumerate(lines, 1):
        if line := line.rstrip(" \t\x1a"):
            yield number, line.replace("\t", " ")


def _read_rows(
    lines: Iterator[tuple[int, str]], name: str, wanted: frozenset[str], most: int
) -> tuple[list[str], NDArray[np.float32]]:
    sample = list(islice(lines, _SAMPLE_ROWS))
    header = re.fullmatch(r" *(\d{1,12}) +(\d{1,9})", sample[0][1]) if sample else None
    if header:
        del sample[0]
    if not sample:
        raise InputError("there are no vectors in it.", name)
    width = int(header[2]) if header else Counter(_count_values(row) for _, row in sample).most_common()[0][0]
    if not width:
        raise InputError("expected a word and its numbers, with spaces between.", name, sample[0][0])
    words: dict[str, None] = {}
    values = bytearray()
    repeated, rows = [], 0
    for rows, (number, line) in enumerate(chain(sample, lines), 1):
        word, numbers = _split_row(line, width, name, number)
        if not word.isascii():
            word = unicodedata.normalize("NFC", word)
        if word in words:
            repeated.append(number)
        elif rows <= most or word in wanted:
            words[word] = None
            values += _parse_vector(numbers, name, number).tobytes()
    if repeated:
        logger.info("%s: skipped words that came before (%s).", name, name_lines(repeated))
    if header and int(header[1]) != rows:
        logger.warning("%s: the header announces %s vectors, but there are %d.", name, header[1], rows)
    return list(words), np.frombuffer(values, np.float32).reshape(len(words), width)


def _count_values(line: str) -> int:
    """The fields from the first number on, so that a bad value further right is reported as one."""
    fields = _SPACES.split(line.lstrip(" "))
    return next((len(fields) - index for index in range(1, len(fields)) if _is_number(fields[index])), 0)


def _split_row(line: str, width: int, name: str, number: int) -> tuple[str, str]:
    """The word and its numbers, still as text."""
    if line.count(" ") == width and "  " not in line and line[0] != " ":
        word, _, numbers = line.partition(" ")
        return word, numbers
    fields = _SPACES.split(line.lstrip(" "))
    word_parts, values = fields[:-width], fields[-width:]
    if len(fields) == width and line.startswith("  "):
        return " ", " ".join(values)
    # The 66 in `route 66 0.1 0.2` belongs to the word, since it is not written like the values.
    last = word_parts[-1] if len(word_parts) > 1 else ""
    too_many = _is_number(last) and ("." in last or not any("." in value for value in values))
    if not word_parts or too_many:
        cause = f"{len(fields) - 1} values where the vectors have {width}. Correct or remove the line."
        raise InputError(cause, name, number)
    return " ".join(word_parts), " ".join(values)


def _parse_vector(numbers: str, name: str, line: int) -> NDArray[np.float32]:
    fields = numbers.split(" ")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(list(map(float, fields)), np.float32)
    except ValueError:
        bad = next(field for field in fields if not _is_number(field))
        raise InputError(f"{bad[:40]!r} is not a number. Correct or remove the line.", name, line) from None
    if not (finite := np.isfinite(vector)).all():
        cause = f"{fields[finite.argmin()]!r} is not a finite 32-bit number. Correct or remove the line."
        raise InputError(cause, name, line)
    return vector


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
