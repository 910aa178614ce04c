"""From files and pipes to text. Every reader comes through here, so that all give the same text."""

import codecs
import io
import os
import re
import select
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import webencodings
from xopen import xopen

from seqsmith.core.errors import InputError
from seqsmith.core.nesting import parse_toml
from seqsmith.data.limits import check_expansion, with_checked_lines
from seqsmith.data.normalising import BOM, CR_BEFORE_LF
from seqsmith.data.normalising import clean as clean

FilePath = str | os.PathLike[str]
STANDARD_INPUT = "-"
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
BLOCK_BYTES = 2**19
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")
_BOM_AT_LINE_START = re.compile(f"^{BOM}+", re.MULTILINE)  # files joined with `cat` have several


class DataFile:
    """A file that is read and decoded once, so that standard input too can be examined before parsing."""

    def __init__(self, path: FilePath, encoding: str | None = None) -> None:
        self.name, self.suffix, self.content = display_name(path), format_suffix(path), read_bytes(path)
        self._encoding = encoding

    @classmethod
    def of_text(cls, text: str, path: FilePath) -> Self:
        """A part of the file at `path`, decoded already."""
        file = cls.__new__(cls)
        file.name, file.suffix, file.content, file.text = display_name(path), format_suffix(path), b"", text
        return file

    @cached_property
    def text(self) -> str:
        """As written. The reader normalises last, since NFC could make a delimiter or break an escape."""
        starts = range(0, len(self.content), BLOCK_BYTES)
        return "".join(
            decode((self.content[at : at + BLOCK_BYTES] for at in starts), self.name, self._encoding)
        )

    @property
    def normal_text(self) -> str:
        """In NFC."""
        return unicodedata.normalize("NFC", self.text)


class NumberedLines(list[str]):
    """A run of a file's lines, which messages name by their place in it."""

    def __init__(self, lines: list[str], origin: str, first: int) -> None:
        super().__init__(lines)
        self.origin, self.first = origin, first

    @property
    def numbers(self) -> list[int]:
        return list(range(self.first, self.first + len(self)))

    def as_file(self) -> DataFile:
        return DataFile.of_text("".join(f"{line}\n" for line in self), self.origin)


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """A whole file in NFC, with `\\n` line ends. The path `-` is standard input."""
    return DataFile(path, encoding).normal_text


def read_lines(path: FilePath, encoding: str | None = None) -> list[str]:
    """The lines of a file without their ends, empty ones included."""
    return split_lines(read_text(path, encoding))


def read_toml(path: FilePath) -> dict[str, Any]:
    """A file of settings. TOML is always UTF-8, so `--encoding` does not apply to it."""
    try:
        return parse_toml(read_text(path), path)
    except InputError as error:
        if "--encoding" not in error.cause:
            raise
        raise InputError(
            "this is not UTF-8 text, as TOML must be. Save it as UTF-8.", path, error.line
        ) from None
    except ValueError as error:
        remedy = "A text needs quotes, as in arch = 'lstm', and one with backslashes single ones."
        raise InputError(f"not valid TOML: {error}. {remedy}", path) from None


def read_bytes(path: FilePath) -> bytes:
    """The content of a file, decompressed if need be."""
    return b"".join(byte_blocks(path, 2**24, limited=True))


def line_parts(
    path: FilePath, encoding: str | None = None, size: int = BLOCK_BYTES
) -> Iterator[NumberedLines]:
    """The lines as written, in one or more parts of about `size` bytes. A pipe's part ends when it pauses."""
    first = 1
    for text in text_blocks(path, encoding, size):
        lines = split_lines(text)
        yield NumberedLines(lines, display_name(path), first)
        first += len(lines)


def text_blocks(path: FilePath, encoding: str | None, size: int = BLOCK_BYTES) -> Iterator[str]:
    """The text of a file of any size, in one or more runs of whole lines."""
    return decode(byte_blocks(path, size), display_name(path), encoding)


def byte_blocks(path: FilePath, size: int = BLOCK_BYTES, limited: bool = False) -> Iterator[bytes]:
    """The content, decompressed if need be, in blocks that are not empty. `limited` refuses zip bombs."""
    name = display_name(path)
    with ExitStack() as scope:
        try:
            is_piped = os.fspath(path) == STANDARD_INPUT
            file = sys.stdin.buffer if is_piped else scope.enter_context(Path(path).open("rb"))
            raw = _Arriving(file)
            buffered = io.BufferedReader(raw, max(size, io.DEFAULT_BUFFER_SIZE))
            stream: Any = scope.enter_context(xopen(buffered, "rb", threads=0))
            read, unpacked = buffered.read1 if stream is buffered else stream.read, 0
            while block := read(size):
                unpacked += len(block)
                if limited:
                    check_expansion(raw.taken, unpacked, name, "unpack it first")
                yield block
        except InputError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            if isinstance(error, OSError) and error.strerror:
                raise unreadable(error, name) from None
            raise InputError("the compressed file is cut off or damaged. Copy it again.", name) from None


class _Arriving(io.RawIOBase):
    """A file or a pipe without its name. A read waits for some bytes, and takes as many as have arrived."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.taken = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto1(buffer)
        with suppress(OSError, ValueError):  # not everything can be asked, such as a pipe on Windows
            while 0 < count < len(buffer) and select.select([self._stream], [], [], 0)[0]:
                if not (more := self._stream.readinto1(buffer[count:])):
                    break
                count += more
        self.taken += count
        return count


def decode(
    blocks: Iterable[bytes], name: str, encoding: str | None = None, longest: int = 0
) -> Iterator[str]:
    """One or more runs of whole lines, with `\\n` line ends and no byte-order marks, not yet in NFC."""
    pending, has_lf = list[str](), False
    for text in with_checked_lines(decode_exactly(blocks, name, encoding), name, longest):
        whole, end, rest = text.rpartition("\n")
        if end:
            yield _tidy("".join([*pending, whole, end]))
            pending, has_lf = [], True
        pending.append(rest)
    last = _tidy("".join(pending) if has_lf else "".join(pending).replace("\r", "\n"))
    if last or not has_lf:
        yield last


def decode_exactly(blocks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The text in pieces, with its line ends as they are."""
    decoder, line = _decoder(encoding or "utf-8", name), 1
    for number, block in enumerate(chain(blocks, [b""])):
        # The decoder would hold a pipe's very short first line back, in case it starts a byte-order mark.
        is_whole = not block or (not number and len(block) < 3 and block.endswith(b"\n"))
        try:
            text = decoder.decode(block, is_whole)
        except UnicodeError as error:
            what, codec = "it", str(getattr(error, "encoding", encoding))
            if isinstance(error, UnicodeDecodeError):
                line += (
                    error.object[: error.start]
                    .decode(codec.replace("charmap", "latin-1"), "replace")
                    .count("\n")
                )
                what = f"byte 0x{error.object[error.start]:02X}"
            remedy = "Name the file's encoding with --encoding, such as cp1252, cp1251 or shift_jis."
            raise InputError(f"{what} is not valid {encoding or codec}. {remedy}", name, line) from None
        # A stray NUL, as fixed-width exports leave, does not make a file binary.
        head = "" if number or encoding else text[:4096]
        if "\0" in head and len(_CONTROL.findall(head)) > 1 + len(head) / 8:
            raise InputError("this is a binary file, not text. If it is text, name its --encoding.", name)
        line += text.count("\n")
        yield text


def _decoder(encoding: str, name: str) -> Any:
    """An incremental decoder for `encoding`, which a UTF-8 or UTF-16 byte-order mark overrules."""
    try:
        b"\0\0\0\0".decode(encoding, "replace")  # it refuses the codecs that are not for text
    except (LookupError, ValueError):
        cause = f"unknown encoding '{encoding}'. Give --encoding a name such as utf-8, cp1252 or shift_jis."
        raise InputError(cause, name) from None
    codec = codecs.lookup(encoding)
    if codec.name in ("utf-16", "utf-32"):  # these would insist on a mark
        codec = codecs.lookup(f"{codec.name}-le")
    if codec.name.startswith("utf-32"):  # whose mark starts like that of UTF-16
        return codec.incrementaldecoder()
    return webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), "strict")


def _tidy(text: str) -> str:
    text = CR_BEFORE_LF.sub("", text) if "\r" in text else text
    return _BOM_AT_LINE_START.sub("", text) if BOM in text else text


def as_paths(data: object) -> list[str] | None:
    """The files that a path or a list of paths names, or None for data in memory."""
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple) and paths and all(isinstance(one, str | os.PathLike) for one in paths):
        return [os.fspath(path) for path in paths]
    return None


def display_name(path: FilePath) -> str:
    """What messages call a file."""
    return "standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def error_at(cause: str, origin: str, unit: str, number: int) -> InputError:
    """An error at a line, row or item."""
    if unit == "line":
        return InputError(cause, origin, number)
    return InputError(cause, f"{origin}, {unit} {number}")


def unreadable(error: OSError, place: str | os.PathLike[str]) -> InputError:
    """What to tell the user about a file that could not be opened."""
    if isinstance(error, FileNotFoundError):
        return InputError("no such file. Check the path.", place)
    path = error.filename or ""  # Windows calls opening a folder a matter of permission
    if os.path.isdir(path) and os.access(path, os.R_OK):  # noqa: PTH112 (Path raises on a long name)
        return InputError("cannot be read: this is a folder. Name a file in it.", place)
    return InputError(f"cannot be read: {error.strerror or error}.", place)


def format_suffix(path: FilePath) -> str:
    """The extension that tells a file's format: `.csv` for `Train.CSV.gz`."""
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED_SUFFIXES else name).suffix


def split_lines(text: str) -> list[str]:
    """Split at `\\n` only: `str.splitlines` also splits at form feeds, U+2028 and more."""
    return text.removesuffix("\n").split("\n") if text else []


def first_lines(text: str, count: int = 200) -> list[str]:
    """The first lines that are not blank, stripped: a sample to judge a format by."""
    return [line[0].rstrip() for line in islice(re.finditer(r"[^\s\ufeff].*", text), count)]
