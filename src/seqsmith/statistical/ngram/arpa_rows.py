"""The rows of an ARPA file: a compiled parser for them, and the escaping of words that they cannot hold."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.core.threads import compiled
from seqsmith.statistical.ngram.trie import Ids, Weights

Bytes = NDArray[np.uint8]

# Why parsing stopped.
SECTION_ENDED, NO_ROOM, BAD_NUMBER, ABOVE_ONE, FEW_FIELDS, MANY_FIELDS, NEW_WORD, REPEATED = range(8)

_TAB, _NEWLINE, _RETURN, _SPACE, _BACKSLASH, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\t\n\r \\+-.0e"
_MINUS_INFINITY = tuple(b"-infinity")
_LOWER_CASE = 0x20
_ROUNDING = 1e-3  # by which some tools' logarithms of 1 exceed 0
_POWERS_OF_TEN = 10.0 ** np.arange(-300, 301)

CONTROL_WORDS = {START: "<s>", END: "</s>", UNKNOWN: "<unk>"}
OTHER_UNKNOWN = "<UNK>"
# Only a file that has this line above `\data\` is unescaped, so the `%20` in another tool's file stays.
ESCAPE_MARK = "# seqsmith: words are percent-escaped"

_RESERVED = {*CONTROL_WORDS.values(), OTHER_UNKNOWN}
_UNWRITABLE = re.compile(r"[\x00-\x20]")
_TO_ESCAPE = re.compile(r"[\x00-\x20]|%(?=[0-9A-Fa-f]{2})")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


class Rows(NamedTuple):
    """Words are numbered in the order of the 1-grams. Weights are natural logarithms."""

    words: Ids  # [rows, order]
    log_probs: Weights
    backoffs: Weights


class Spellings(NamedTuple):
    """A hash table of the 1-grams, as places in the file."""

    slots: Ids  # a power of two of them, each a word's number or -1
    spans: NDArray[np.int64]  # [words, 2]


@compiled
def parse_rows(content: Bytes, at: int, known: Spellings, rows: Rows) -> tuple[int, int, int, int]:
    """Fill `rows` from position `at` of a file that ends in a newline. 1-grams are added to `known`.

    Returns the reason for stopping, the rows read, and the begin and end of the last field seen.
    """
    room, order = rows.words.shape
    slots, spans, mask = known.slots, known.spans, len(known.slots) - 1
    row = field = 0
    while at < len(content):
        byte = content[at]
        if byte == _NEWLINE and field:
            if field <= order:
                return FEW_FIELDS, row, at, at
            row, field = row + 1, 0
        if _separates(byte):
            at += 1
            continue
        begin, code = at, 0
        while not _separates(content[at]):
            code = (code ^ content[at]) * 0x01000193 & 0xFFFFFFFF
            at += 1
        if field == 0 and byte == _BACKSLASH:
            return SECTION_ENDED, row, begin, at
        if row == room:
            return NO_ROOM, row, begin, at
        if field > order + 1:
            return MANY_FIELDS, row, begin, at
        if field == 0 or field > order:
            value = _parse_number(content, begin, at)
            if not abs(value) < 1e30:
                return BAD_NUMBER, row, begin, at
            if field:
                rows.backoffs[row] = value * math.log(10)
            elif value > _ROUNDING:
                return ABOVE_ONE, row, begin, at
            else:
                rows.log_probs[row] = value * math.log(10) if value < 0 else 0.0
        else:
            slot = (code ^ code >> 15) & mask
            while slots[slot] >= 0:
                other, same = spans[slots[slot], 0], 0
                if spans[slots[slot], 1] - other == at - begin:
                    while begin + same < at and content[begin + same] == content[other + same]:
                        same += 1
                    if begin + same == at:
                        break
                slot = (slot + 1) & mask
            if order == 1:
                if slots[slot] >= 0:
                    return REPEATED, row, begin, at
                slots[slot], spans[row, 0], spans[row, 1] = row, begin, at
            elif slots[slot] < 0:
                return NEW_WORD, row, begin, at
            rows.words[row, field - 1] = slots[slot]
        field += 1
    return SECTION_ENDED, row, at, at


@compiled
def _separates(byte: int) -> bool:
    return byte <= _SPACE and (byte == _SPACE or byte == _TAB or byte == _NEWLINE or byte == _RETURN)  # noqa: SIM109


@compiled
def _parse_number(content: Bytes, at: int, end: int) -> float:
    """Return a decimal number, or NaN. Minus infinity becomes -99, as most tools write it."""
    negative = content[at] == _MINUS
    if end - at == 4 or end - at == len(_MINUS_INFINITY):
        same = 0
        while at + same < end and content[at + same] | _LOWER_CASE == _MINUS_INFINITY[same]:
            same += 1
        if at + same == end:
            return -99.0
    at += negative or content[at] == _PLUS
    value, digits, whole_digits = 0.0, 0, -1
    while at < end:
        if 0 <= content[at] - _ZERO <= 9:
            value, digits = value * 10 + (content[at] - _ZERO), digits + 1
        elif content[at] == _POINT and whole_digits < 0:
            whole_digits = digits
        else:
            break
        at += 1
    exponent = 0
    if at < end and content[at] | _LOWER_CASE == _E:
        downwards = content[at + 1] == _MINUS
        at += 2 if downwards or content[at + 1] == _PLUS else 1
        if at == end:
            return math.nan
        while at < end and 0 <= content[at] - _ZERO <= 9 and exponent < 1000:
            exponent, at = exponent * 10 + (content[at] - _ZERO), at + 1
        exponent = -exponent if downwards else exponent
    if at < end or not digits:
        return math.nan
    exponent -= digits - whole_digits if whole_digits >= 0 else 0
    value *= _POWERS_OF_TEN[600 if exponent > 300 else 0 if exponent < -300 else exponent + 300]
    return -value if negative else value


def needs_escape(word: str) -> bool:
    """Return whether a word is reserved, holds spaces or control characters, or is not in NFC."""
    return word in _RESERVED or bool(_UNWRITABLE.search(word)) or not unicodedata.is_normalized("NFC", word)


def escape(word: str) -> str:
    """Return the word with percent codes for whatever an ARPA file cannot hold."""
    if word in _RESERVED:
        return f"%3C{word[1:]}"
    escaped = _TO_ESCAPE.sub(_as_percent_codes, word)
    return escaped if unicodedata.is_normalized("NFC", word) else _NOT_ASCII.sub(_as_percent_codes, escaped)


def _as_percent_codes(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def read_words(spellings: Sequence[str], escaped: bool) -> list[str]:
    """Return the words, unescaped if need be, and in NFC unless that would make two of them equal."""
    taken = set(spellings)
    words = []
    for spelling in spellings:
        normal = unicodedata.normalize("NFC", spelling)
        word = spelling if normal in taken else normal
        taken.add(word)
        words.append(unquote(word) if escaped else word)
    return words
