"""Reading a rare word as known ones: in another case, as a compound, or with another ending."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property

_SHORTEST_PART = 3
_SHORTEST_STEM = 4
_LONGEST_ENDING = 3
_LONGEST_JOINT = 1  # letters between two parts, such as the s of Arbeitsplatz
_LONGEST_WORD = 64
_PART_COST = 2.0  # in log counts, for each part after the first, and half of it for a joint


class WordParts:
    """`counts` says how often each known word was seen."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts = counts

    @cached_property
    def _commonest_form(self) -> dict[str, str]:
        return {word.lower(): word for word in sorted(self._counts, key=self._counts.__getitem__)}

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._counts)

    def other_form(self, word: str) -> str | None:
        """The commonest known word that differs at most in letter case."""
        return self._commonest_form.get(word.lower())

    def split(self, word: str) -> list[str]:
        """The parts of a compound, if their mean log count beats the word's own (Koehn and Knight 2003).

        The last part must be known with the word's own case, which spares most names.
        """
        if not word.isalpha() or not 2 * _SHORTEST_PART <= len(word) <= _LONGEST_WORD:
            return []
        best, best_merit = [], math.log(self._counts.get(word, 0) + 0.1)
        for parts, total in self._splits(word):
            merit = total / len(parts)
            if merit > best_merit:
                best, best_merit = parts, merit
        return best

    def _splits(self, word: str) -> list[tuple[list[str], float]]:
        """For each possible last part, the best way to make up the letters before it."""
        lowered = word.lower()
        beginnings: dict[int, tuple[list[str], float]] = {0: ([], 0.0)}
        found = []
        for start in range(len(word) - _SHORTEST_PART + 1):
            if start not in beginnings:
                continue
            parts, total = beginnings[start]
            last = word[start:].capitalize() if word[0].isupper() else word[start:]
            if start and last in self._counts:
                found.append(([*parts, last], total + math.log(self._counts[last])))
            for end in range(start + _SHORTEST_PART, len(word) - _SHORTEST_PART + 1):
                if (part := self._commonest_form.get(lowered[start:end])) is None:
                    continue
                for joint in range(_LONGEST_JOINT + 1):
                    longer = (
                        [*parts, part],
                        total + math.log(self._counts[part]) - _PART_COST * (1 + joint / 2),
                    )
                    rival = beginnings.get(end + joint)
                    if rival is None or (-len(longer[0]), longer[1]) > (-len(rival[0]), rival[1]):
                        beginnings[end + joint] = longer
        return found

    def relative(self, word: str) -> str | None:
        """The commonest known word with the longest shared start, if only a short ending differs."""
        if not word.isalpha():
            return None
        for cut in range(len(word), max(_SHORTEST_STEM, len(word) - _LONGEST_ENDING) - 1, -1):
            stem, words = word[:cut], self._sorted
            family = words[bisect_left(words, stem) : bisect_left(words, stem + "\U0010ffff")]
            room = _LONGEST_ENDING - (len(word) - cut) // 2
            if close := [one for one in family if len(one) - cut <= min(room, cut - 2)]:
                return max(close, key=self._counts.__getitem__)
        return None
