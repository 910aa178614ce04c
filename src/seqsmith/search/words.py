"""Where words end, and finding phrases as whole words in a text that arrives piece by piece."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han: any two characters may belong to different words.
_UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)


@cache
def joins(character: str) -> bool:
    """Whether this is a letter, mark or digit of a script that separates its words."""
    return unicodedata.category(character)[0] in "LMN" and not _UNSPACED_SCRIPT.match(character)


def is_mark(character: str) -> bool:
    """Whether this changes the character before it: an accent, or a Hangul syllable's later letter."""
    if "\ufe00" <= character <= "\ufe0f":  # variation selectors change only the look
        return False
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"


@cache
def is_boundary(before: str, after: str) -> bool:
    return not (is_mark(after) or (joins(before) and joins(after)))


def single_spaced(text: str) -> str:
    return " ".join(filter(None, text.split(" ")))


class Reading(NamedTuple):
    """All that matters of a text so far."""

    last: str = " "  # stands for its last character: a space, "a" for one that joins, or "."
    begun: tuple[str, ...] = ()  # its endings that start a phrase, or are one
    pending: bytes = b""  # an unfinished character


class PhraseMatcher:
    """A phrase is found once what follows shows that its last word has ended. Runs of spaces count as one."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = frozenset(phrases)
        self.continuations: dict[str, set[str]] = {phrase: set() for phrase in self.phrases}
        for phrase in self.phrases:
            for end in range(1, len(phrase)):
                self.continuations.setdefault(phrase[:end], set()).add(phrase[end])

    def read(self, reading: Reading, piece: bytes) -> tuple[Reading, list[str]]:
        """The reading after some more UTF-8, and the phrases found on the way."""
        last, begun, pending = reading
        text, used = codecs.utf_8_decode(pending + piece, "replace", False)
        found: list[str] = []
        for character in text:
            if character == last == " ":
                continue
            if is_boundary(last, character):
                found += [start for start in begun if start in self.phrases]
                begun = (*begun, "")
            if begun:
                begun = tuple(start + character for start in begun if start + character in self.continuations)
            last = " " if character == " " else "a" if joins(character) else "."
        return Reading(last, begun, (pending + piece)[used:]), found

    def at_end(self, reading: Reading) -> list[str]:
        """The phrases that would be found if the text ended here."""
        return self.read(reading, b" ")[1]

    def find(self, text: str) -> list[str]:
        return self.read(Reading(), f"{text} ".encode())[1]
