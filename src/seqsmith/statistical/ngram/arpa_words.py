"""How words are spelled in an ARPA file, which has reserved words and no quoting of its own."""

import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote

from seqsmith.core.symbols import END, START, UNKNOWN

CONTROL_WORDS = {START: "<s>", END: "</s>", UNKNOWN: "<unk>"}
OTHER_UNKNOWN = "<UNK>"
# Only a file that has this line above `\data\` is unescaped, so the `%20` in another tool's file stays.
ESCAPE_MARK = "# seqsmith: words are percent-escaped"

_RESERVED = {*CONTROL_WORDS.values(), OTHER_UNKNOWN}
_UNWRITABLE = re.compile(r"[\x00-\x20]")
_TO_ESCAPE = re.compile(r"[\x00-\x20]|%(?=[0-9A-Fa-f]{2})")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def needs_escape(word: str) -> bool:
    return word in _RESERVED or bool(_UNWRITABLE.search(word)) or not unicodedata.is_normalized("NFC", word)


def escape(word: str) -> str:
    if word in _RESERVED:
        return f"%3C{word[1:]}"
    escaped = _TO_ESCAPE.sub(_as_percent_codes, word)
    return escaped if unicodedata.is_normalized("NFC", word) else _NOT_ASCII.sub(_as_percent_codes, escaped)


def _as_percent_codes(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def read_words(spellings: Sequence[str], escaped: bool) -> list[str]:
    """In NFC like all text that is read, unless that would make two of them equal."""
    taken = set(spellings)
    words = []
    for spelling in spellings:
        normal = unicodedata.normalize("NFC", spelling)
        word = spelling if normal in taken else normal
        taken.add(word)
        words.append(unquote(word) if escaped else word)
    return words
