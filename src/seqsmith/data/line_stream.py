"""The lines of a file or a pipe of any size, in parts, with the same text as reading it whole would give."""

import codecs
import io
import lzma
import re
import select
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.limits import with_checked_lines
from seqsmith.data.text import (
    DECOMPRESSORS,
    STANDARD_INPUT,
    FilePath,
    NumberedLines,
    decode_leniently,
    display_name,
    read_bytes,
    refuse_binary,
    wide_encoding,
)

_PART_BYTES = 2**19
_TELLING_BYTES = 10  # that show a compression or an encoding
_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_UNMARKED = {"utf16": "utf-16-le", "utf32": "utf-32-le"}  # an incremental decoder would insist on a mark


def line_parts(
    path: FilePath, encoding: str | None = None, size: int = _PART_BYTES
) -> Iterator[NumberedLines]:
    """One or more parts of about `size` bytes. From a pipe, a part ends when nothing more is waiting."""
    name, done, rest = display_name(path), 0, list[str]()
    for text in decoded_blocks(with_checked_lines(byte_blocks(path, size), name), name, encoding):
        *ended, last = text.split("\n")
        if ended:
            ended[0], rest = "".join(rest) + ended[0], []
            yield NumberedLines([_tidy(line) for line in ended], name, done + 1)
            done += len(ended)
        rest.append(last)
    # Only in a file without any LF does CR end a line.
    lines = [_tidy(line) for line in (["".join(rest)] if done else "".join(rest).split("\r"))]
    if not lines[-1]:
        lines.pop()
    if lines or not done:
        yield NumberedLines(lines, name, done + 1)


def _tidy(line: str) -> str:
    line = line.rstrip("\r")
    return line if line.isascii() else unicodedata.normalize("NFC", line.lstrip("\ufeff"))


def decoded_blocks(blocks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    head = next(blocks, b"")
    chosen = encoding or wide_encoding(head[: len(head) // 2 * 2])
    if not encoding:
        refuse_binary(head, chosen, name)
    elif (unmarked := _UNMARKED.get(encoding.lower().replace("-", "").replace("_", ""))) and not (
        head.startswith(_MARKS)
    ):
        chosen = unmarked
    blocks = chain([head], blocks)
    return _in_encoding(blocks, name, chosen) if chosen else _in_utf8_or_windows_1252(blocks, name)


def _in_encoding(blocks: Iterable[bytes], name: str, encoding: str) -> Iterator[str]:
    try:
        b"\0\0\0\0".decode(encoding, "replace")  # it refuses the codecs that are not for text
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    except (LookupError, ValueError):
        cause = f"unknown encoding '{encoding}'. Give --encoding a name such as utf-8, cp1252 or shift_jis."
        raise InputError(cause, name) from None
    for block in chain(blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
            cause = (
                f"byte 0x{error.object[error.start]:02X} is not valid {encoding}. Name the right --encoding."
            )
            raise InputError(cause, name, line) from None
        except UnicodeError:
            raise InputError(f"it is not valid {encoding}. Name the right --encoding.", name, line) from None
        line += text.count("\n")
        yield text


def _in_utf8_or_windows_1252(blocks: Iterable[bytes], name: str) -> Iterator[str]:
    line, warned, held = 1, False, list[bytes]()
    for block in chain(blocks, [b""]):
        whole, end, rest = block.rpartition(b"\n")
        if end or not block:
            text, is_utf8 = decode_leniently(b"".join([*held, whole, end]), None if warned else name, line)
            line, warned, held = line + text.count("\n"), warned or not is_utf8, []
            yield text
        held.append(rest)


def byte_blocks(path: FilePath, size: int) -> Iterator[bytes]:
    """The content, decompressed if need be. No block is empty."""
    with ExitStack() as scope:
        try:
            stream: Any = (
                sys.stdin.buffer if path == STANDARD_INPUT else scope.enter_context(Path(path).open("rb"))
            )
        except OSError:
            yield from filter(None, [read_bytes(path)])  # which words the cause
            return
        head = _waiting(stream, size)
        while 0 < len(head) < _TELLING_BYTES and b"\n" not in head and (more := _waiting(stream, size)):
            head += more
        opener = next((opener for magic, opener in DECOMPRESSORS.items() if re.match(magic, head)), None)
        if opener is None:
            yield from chain(
                [head] if head else [], iter(lambda: _waiting(stream, size), b"") if head else []
            )
            return
        unpacked = scope.enter_context(opener(io.BufferedReader(_Resumed(head, stream))))
        try:
            yield from iter(lambda: unpacked.read(size), b"")
        except (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError):
            raise InputError(
                "the compressed file is cut off or damaged. Copy it again.", display_name(path)
            ) from None


def _waiting(stream: Any, size: int) -> bytes:
    """Wait for some bytes, and then take as many as are there."""
    block = stream.read1(size)
    with suppress(OSError, ValueError):  # not everything can be asked, such as a pipe on Windows
        while block and len(block) < size and select.select([stream], [], [], 0)[0]:
            if not (more := stream.read1(size - len(block))):
                break
            block += more
    return bytes(block)


class _Resumed(io.RawIOBase):
    """A stream, with the bytes that were already taken from it."""

    def __init__(self, head: bytes, stream: Any) -> None:
        self._head, self._stream = io.BytesIO(head), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._stream.readinto(buffer)
