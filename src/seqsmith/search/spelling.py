"""A vocabulary seen as text, for constraints that are about words and not about tokens."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seqsmith.search.words import is_boundary, is_mark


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
