"""A vocabulary seen as text, for constraints that are about words and not about tokens."""

import codecs
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.text.scripts import is_unspaced


@cache
def joins(character: str) -> bool:
    """Whether this is a letter, mark or digit of a script that separates its words."""
    return unicodedata.category(character)[0] in "LMN" and not is_unspaced(character)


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


class Spelling:
    """`pieces[symbol]` is the UTF-8 that a symbol adds to the text, and empty for a control symbol.

    With `whole_words`, every piece starts with a space, so that no later one can lengthen its word.
    """

    def __init__(self, pieces: Sequence[bytes], whole_words: bool = False) -> None:
        self.pieces, self.whole_words = pieces, whole_words
        self._symbols = {piece: symbol for symbol, piece in enumerate(pieces) if piece}
        self._longest = max(map(len, pieces))
        self._costs: dict[bytes, float] = {b"": 0}
        self.by_first_byte: dict[int, list[int]] = {}
        for piece, symbol in self._symbols.items():
            self.by_first_byte.setdefault(piece[0], []).append(symbol)

    def first_pieces(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """Each symbol with which `text` starts, and the rest of the text."""
        for end in range(1, min(len(text), self._longest) + 1):
            if text[:end] in self._symbols:
                yield self._symbols[text[:end]], text[end:]

    def cost(self, text: bytes) -> float:
        """The fewest tokens that spell `text`; infinite if none do."""
        if text not in self._costs:
            for start in reversed(range(len(text))):
                rests = (self._costs[rest] for _, rest in self.first_pieces(text[start:]))
                self._costs[text[start:]] = 1 + min(rests, default=math.inf)
        return self._costs[text]

    def word_enders(self, last: str) -> NDArray[np.bool_]:
        """`[symbols]`: those that start a new word after the character `last`."""
        return self._after_letter if last == "a" else self._after_other

    @cached_property
    def _after_letter(self) -> NDArray[np.bool_]:
        return self._starting_with(lambda first: is_boundary("a", first))

    @cached_property
    def _after_other(self) -> NDArray[np.bool_]:
        return self._starting_with(lambda first: is_boundary(".", first))

    @cached_property
    def marks(self) -> NDArray[np.int64]:
        """The symbols that would change the character before them."""
        return np.flatnonzero(self._starting_with(is_mark))

    @cached_property
    def unspaced(self) -> NDArray[np.int64]:
        """The symbols, END among them, that do not start with a space."""
        return np.flatnonzero(~self._starting_with(" ".__eq__))

    def _starting_with(self, test: Callable[[str], bool]) -> NDArray[np.bool_]:
        firsts = (piece.decode(errors="ignore")[:1] for piece in self.pieces)
        return np.array([bool(first) and test(first) for first in firsts])
