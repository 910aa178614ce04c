"""Pairs of a tagged word and its form, and more with made-up stems (Anastasopoulos and Neubig 2019).

From a few hundred pairs, a network learns the stems by heart. Made-up stems teach it to copy them.
"""

import random
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import cycle, groupby, islice

from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.statistical.transducer.edits import KEEP, NOTHING, Edit, find_edits, find_vowels, mostly_copies
from seqsmith.text.choice import choose_columns, choose_token_kind, should_decompose
from seqsmith.text.columns import TEXT, without_tags
from seqsmith.text.tokenizer import sample

_ENOUGH_PAIRS, _MOST_FOR_EACH = 5000, 5
_KEPT_EDGE = 2  # letters at the end of a stem, on which an affix may depend


def is_inflection(train: Dataset) -> bool:
    """Whether a source is one word and tags, and its target keeps most of the word's letters."""
    columns = choose_columns(train["source"])
    if columns.count(TEXT) != 1:
        return False
    words, forms = without_tags(sample(train["source"], 2000), columns), sample(first_targets(train), 2000)
    return choose_token_kind(words) == "character" and mostly_copies(_decomposed(words), _decomposed(forms))


def _decomposed(texts: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFD", text) for text in texts]


def with_made_up_stems(train: Dataset, seed: int) -> list[tuple[str, str]]:
    """Copies of the pairs, in which each letter inside a stem is another, a vowel for a vowel."""
    count = min(_ENOUGH_PAIRS - len(train), _MOST_FOR_EACH * len(train))
    if count <= 0 or not is_inflection(train):
        return []
    columns, draw = choose_columns(train["source"]), random.Random(seed)
    sides = [without_tags(train["source"], columns), list(first_targets(train))]
    sides = list(map(_decomposed, sides)) if should_decompose(sides[1]) else sides
    letters = ["", *sorted(set("".join(sides[0] + sides[1])))]
    numbers = {letter: number for number, letter in enumerate(letters)}
    words, forms = ([[numbers[letter] for letter in text] for text in side] for side in sides)
    is_vowel = find_vowels(words + forms, len(letters))
    # Only what stands beside the same letter in some word takes a letter's place, so syllables stay possible.
    followers: dict[tuple[int, bool], list[int]] = {}
    for word in words:
        for before, letter in zip([0, *word], word, strict=False):
            followers.setdefault((before, is_vowel[letter]), []).append(letter)

    made, pairs = [], zip(train["source"], words, find_edits(words, forms, len(letters), True), strict=True)
    for source, word, edits in islice(cycle(pairs), count):
        new = list(word)
        for at in _inside_stems(edits):
            if letters[word[at]] != " " and not (is_vowel[word[at]] and sum(is_vowel[word[at + 1 :]]) < 2):
                new[at] = draw.choice(
                    followers.get((new[at - 1] if at else 0, is_vowel[word[at]]), [word[at]])
                )
        if new != word:
            cells = source.split("\t")
            cells[columns.index(TEXT)], form = (
                unicodedata.normalize("NFC", "".join(map(letters.__getitem__, own)))
                for own in (new, _edited(new, edits))
            )
            made.append(("\t".join(cells), form))
    return made


def _inside_stems(edits: Sequence[Edit]) -> Iterator[int]:
    """The positions in the word that are copied, but for the last ones before each change."""
    position = 0
    for edit, group in groupby(edits):
        length = len(list(group)) * edit[0]
        if edit == KEEP:
            yield from range(position, position + length - _KEPT_EDGE)
        position += length


def _edited(word: Sequence[int], edits: Sequence[Edit]) -> Iterator[int]:
    letters = iter(word)
    for edit in edits:
        read = next(letters) if edit[0] else NOTHING
        if edit[1] != NOTHING:
            yield read if edit == KEEP else edit[1]
