"""Word vectors from GloVe, word2vec and fastText text files, read as a stream."""

import codecs
import io
import lzma
import os
import re
import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger, name_lines
from seqsmith.data.limits import long_line
from seqsmith.data.text import STANDARD_INPUT, FilePath, decompressor, display_name, wide_encoding
from seqsmith.data.workbook import ZIP_MAGIC

_HEAD_BYTES = 1 << 16
_SAMPLE_ROWS = 9
_LONGEST_ROW = 2**22  # characters
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_SPACES = re.compile(" +")


def read_vectors(
    path: FilePath, wanted: Collection[str], most: int, encoding: str | None = None
) -> tuple[list[str], NDArray[np.float32]]:
    """The words and vectors of the first `most` rows and of the later ones whose word is `wanted`."""
    path = os.fspath(path)
    name = display_name(path)
    try:
        with ExitStack() as stack:
            lines = _numbered_lines(_open(path, stack), name, encoding)
            return _read_rows(lines, name, frozenset(wanted), most, encoding)
    except FileNotFoundError:
        raise InputError("no such file. Check the path.", name) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot be read: {reason}.", name) from None
        raise InputError("the compressed file is cut off or damaged. Copy it again.", name) from None
    except UnicodeError:
        raise InputError("the text cannot be decoded. Name the right --encoding.", name) from None


def _open(path: str, stack: ExitStack) -> io.BufferedReader:
    raw: Any = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    stream = io.BufferedReader(raw, _HEAD_BYTES)
    if opener := decompressor(stream.peek()):
        return io.BufferedReader(stack.enter_context(opener(stream)), _HEAD_BYTES)
    return stream


def _numbered_lines(stream: io.BufferedReader, name: str, encoding: str | None) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with spaces for tabs. Invalid bytes are kept as surrogates."""
    head = stream.peek()
    if head.startswith(ZIP_MAGIC):
        raise InputError("this is a zip archive. Unpack it and name one of its files.", name)
    encoding = encoding or wide_encoding(head) or "utf-8"
    try:
        sample = codecs.getincrementaldecoder(encoding)("replace").decode(head)
    except LookupError:
        raise InputError(f"unknown encoding '{encoding}'. Give a name such as utf-8.", name) from None
    controls = list(_CONTROL.finditer(sample))
    if len(controls) > len(sample) / 50:
        cause = "this is a binary file, such as word2vec's .bin. Give the vectors as text: .txt or .vec."
        raise InputError(cause, name, sample.count("\n", 0, controls[0].start()) + 1)
    newline = "\r" if "\r" in sample and "\n" not in sample else "\n"
    text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline)
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_ROW + 1), ""), 1):
        if len(line) > _LONGEST_ROW:
            raise long_line(_LONGEST_ROW, "characters", name, number)
        if line := line.rstrip(" \t\r\n\x1a").lstrip("\ufeff"):
            yield number, line.replace("\t", " ")


def _read_rows(
    lines: Iterator[tuple[int, str]], name: str, wanted: frozenset[str], most: int, encoding: str | None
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
    repeated, miscoded, rows = [], [], 0
    for rows, (number, line) in enumerate(chain(sample, lines), 1):
        word, numbers = _split_row(line, width, name, number)
        if not word.isascii():
            if _STRAY_BYTE.search(word):
                if encoding:
                    raise InputError(f"not valid {encoding}. Name the right --encoding.", name, number)
                word = word.encode(errors="surrogateescape").decode("cp1252", "replace")
                miscoded.append(number)
            word = unicodedata.normalize("NFC", word)
        if word in words:
            repeated.append(number)
        elif rows <= most or word in wanted:
            words[word] = None
            values += _parse_vector(numbers, name, number).tobytes()
    if miscoded:
        logger.warning("%s, %s: not valid UTF-8; read as Windows-1252.", name, name_lines(miscoded))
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
