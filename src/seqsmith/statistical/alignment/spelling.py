"""What the letters of words tell: their stems, and which pairs look alike."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.compiling import compiled
from seqsmith.statistical.alignment.grid import Entries

_ACCENTS = re.compile("[\u0300-\u036f]")
_COMPARED = 63  # letters of a word, one for each bit of a mask
_CHANCE = 0.4  # the share of letters that unrelated words often have in common


def bare(word: str) -> str:
    """In lower case and without accents."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold())))


def stem_ids(words: Sequence[str], length: int) -> NDArray[np.int64]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(word[:length], len(numbers)) for word in words], np.int64)


def likeness(entries: Entries, sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.float32]:
    """For each entry, from 0 to 1 for equal words, by the longest subsequence that its words share."""
    spellings = [word[:_COMPARED] for word in (*sources, *targets)]
    letters = np.frombuffer("".join(spellings).encode("utf-32-le", "surrogatepass"), np.uint32)
    starts = np.cumsum([0, *map(len, spellings)])
    places, result = (
        np.zeros(letters.max(initial=0) + 1, np.uint64),
        np.empty(len(entries.targets), np.float32),
    )
    _compare(*entries, letters, starts, places, result)
    return result


@compiled
def _compare(
    entry_starts: NDArray,
    targets: NDArray,
    letters: NDArray,
    starts: NDArray,
    places: NDArray,
    result: NDArray,
) -> None:
    """Bit-parallel: `places` holds, for each letter, where the source word has it."""
    sources, one = len(entry_starts) - 1, np.uint64(1)
    for word in range(sources):
        length = starts[word + 1] - starts[word]
        for place in range(length):
            places[letters[starts[word] + place]] |= one << np.uint64(place)
        for entry in range(entry_starts[word], entry_starts[word + 1]):
            first, last = starts[sources + targets[entry]], starts[sources + targets[entry] + 1]
            unmatched = ~np.uint64(0)
            for place in range(first, last):
                matches = unmatched & places[letters[place]]
                unmatched = (unmatched + matches) | (unmatched - matches)
            shared, matched = 0, ~unmatched
            while matched:
                shared, matched = shared + 1, matched & (matched - one)
            longer = max(length, last - first)
            beyond_chance = max(shared / (longer + 1) - _CHANCE, 0.0) / (1 - _CHANCE)
            result[entry] = 1.0 if shared == longer else beyond_chance * beyond_chance
        for place in range(length):
            places[letters[starts[word] + place]] = 0
