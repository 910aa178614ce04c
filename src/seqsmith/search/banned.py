"""Keeping phrases out of the text, however they are spelled."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.search.spelling import Spelling
from seqsmith.search.stepper import Constraint, Stepper
from seqsmith.search.top_k import Scores
from seqsmith.search.words import PhraseMatcher, Reading, joins

_FIRST_HAN = "\u3400"


class BannedPhrases:
    """Which symbols may not follow a text. What it works out is kept for all batches."""

    def __init__(self, phrases: Iterable[str], spelling: Spelling) -> None:
        self._matcher, self._spelling = PhraseMatcher(phrases), spelling
        self._forbidden: dict[tuple[Reading, bool], NDArray[np.int64]] = {}

    def after(self, reading: Reading, symbol: int) -> Reading:
        return self._matcher.read(reading, self._spelling.pieces[symbol])[0]

    def lengthened_in(self, tokens: Iterable[int]) -> bool:
        """Whether an output wrote a banned phrase on the way to a longer word."""
        return any(map(self._matcher.at_end, accumulate(tokens, self.after, initial=Reading())))

    def forbidden(self, reading: Reading, final: bool) -> NDArray[np.int64]:
        """`final` says that the next symbol is the last, so that its word cannot grow into another."""
        key = (reading, final or self._spelling.whole_words)
        if key not in self._forbidden:
            self._forbidden[key] = np.flatnonzero(self._mask(*key))
        return self._forbidden[key]

    def _mask(self, reading: Reading, final: bool) -> NDArray[np.bool_]:
        spelling = self._spelling
        mask = np.zeros(len(spelling.pieces), bool)
        suspects: Iterable[int] = range(len(mask))
        if reading.begun and not reading.pending:
            # Only the symbols that go on with a begun phrase need a look of their own.
            mask[self.forbidden(Reading(reading.last), final)] = True
            following = (self._matcher.continuations[start] for start in reading.begun)
            firsts = {character.encode()[0] for characters in following for character in characters}
            if reading.last == " ":
                firsts.add(ord(" "))
            if self._matcher.at_end(reading):
                mask |= spelling.word_enders(reading.last)
                firsts.update(range(0x80, 0x100))  # a stray byte ends a word too
            suspects = [symbol for first in firsts for symbol in spelling.by_first_byte.get(first, ())]
        for symbol in suspects:
            after, found = self._matcher.read(reading, spelling.pieces[symbol])
            written = self._matcher.at_end(after) if after.begun else []
            mask[symbol] = bool(found) or any(final or not self._can_grow(phrase) for phrase in written)
        mask[END] = bool(self._matcher.at_end(reading))
        return mask

    def _can_grow(self, phrase: str) -> bool:
        """Whether more text could make another word of it. Thai and kana take marks; Han does not."""
        last = phrase[-1]
        return joins(last) or (last.isalpha() and last < _FIRST_HAN and len(self._spelling.marks) > 0)


class Ban(Constraint):
    """A banned word may be written only as the start of a longer one."""

    def __init__(self, inner: Stepper, banned: BannedPhrases, limits: NDArray[np.int64]) -> None:
        super().__init__(inner, len(limits))
        self._banned, self._limits = banned, limits
        self.states = np.empty((len(limits), 1), object)
        self.states.fill(Reading())

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        final = (self._limits[self.rows] == position + 1).tolist()
        forbidden = []
        for row, (states, written) in enumerate(zip(self.states.tolist(), tokens.tolist(), strict=True)):
            for beam, reading in enumerate(map(self._banned.after, states, written)):
                self.states[row, beam] = reading
                forbidden.append(self._banned.forbidden(reading, final[row]))
        owners = np.repeat(np.arange(tokens.size), [len(symbols) for symbols in forbidden])
        rows, beams = np.divmod(owners, tokens.shape[1])
        scores[rows, beams, np.concatenate(forbidden)] = -np.inf
