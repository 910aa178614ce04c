"""Telling new words that are made of known ones, which a model may understand, from others."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from seqsmith.text.scripts import Casing
from seqsmith.text.word_parts import WordParts

_COMMON = 20  # occurrences, without which a part of three letters is a coincidence
_PRODUCTIVE = 4  # known compounds that end in a word, from which new ones are to be expected


class Relative(NamedTuple):
    word: str
    is_likely: bool  # whether it commonly makes new words in this way


class Relatives:
    """`words` has the count of each known word."""

    def __init__(self, words: Mapping[str, int], casing: Casing, capitalises_nouns: bool) -> None:
        self._words, self._casing, self._capitalises_nouns = words, casing, capitalises_nouns
        self._parts = WordParts(words)
        self.of = lru_cache(maxsize=2**14)(self._find)

    @cached_property
    def endings(self) -> frozenset[str]:
        """The endings that commonly make one known word of another."""
        counts = Counter(
            word[-cut:]
            for word in self._words
            for cut in (1, 2, 3)
            if len(word) > cut + 3 and word[:-cut] in self._words
        )
        return frozenset(ending for ending, count in counts.items() if count >= counts.total() / 50)

    @cached_property
    def _last_parts(self) -> Counter[str]:
        """How many known words end in each other one."""
        nouns = {word.lower() for word in self._words if word[0].isupper()}
        return Counter(word[at:] for word in nouns for at in range(3, len(word) - 2) if word[at:] in nouns)

    def resembles_known(self, word: str) -> bool:
        """Whether any known word is near it, however unlikely a relative."""
        return bool(self._parts.other_form(word) or self._parts.split(word) or self._parts.relative(word))

    def _find(self, word: str) -> Relative | None:
        """The known word that this one is a compound or an inflection of."""
        lower = self._casing.lower(word)
        for form in (self._casing.capitalise(lower), lower) if self._capitalises_nouns else (lower,):
            parts = self._parts.split(form)
            if parts and all(len(part) > 3 or self._words[part] > _COMMON for part in parts):
                last = parts[-1]
                return Relative(last, last.islower() or self._last_parts[last.lower()] >= _PRODUCTIVE)
            if relative := self._parts.relative(form):
                stem = Prefix.similarity(form, relative)
                if {form[stem:], relative[stem:]} - {""} <= self.endings:
                    return Relative(relative, relative.islower())
        return None
