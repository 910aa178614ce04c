"""Pairs of a tagged word and its form, and more with made-up stems (Anastasopoulos and Neubig 2019).

From a few hundred pairs, a network learns the stems by heart. Made-up stems teach it to copy them.
"""

import random
import unicodedata
from collections.abc import Sequence
from itertools import cycle, islice

from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.text.choice import choose_columns, choose_token_kind, should_decompose
from seqsmith.text.columns import TEXT, without_tags
from seqsmith.text.tokenizer import sample

_ENOUGH_PAIRS, _MOST_FOR_EACH = 10_000, 5
_LONGEST = 200  # letters; a longer text is no word
_KEPT_EDGE = 2  # letters at the end of a stem, on which an affix may depend


def is_inflection(train: Dataset) -> bool:
    """Whether a source is one word and tags, and its target keeps most of the word's letters."""
    columns = choose_columns(train["source"])
    if columns.count(TEXT) != 1:
        return False
    words, forms = without_tags(sample(train["source"], 2000), columns), sample(first_targets(train), 2000)
    pairs = list(zip(_decomposed(words), _decomposed(forms), strict=True))
    kept = sum(letter in form for word, form in pairs for letter in word)
    return choose_token_kind(words) == "character" and kept > 0.7 * sum(len(word) for word, _ in pairs)


def _decomposed(texts: Sequence[str]) -> list[str]:
    return [unicodedata.normalize("NFD", text) for text in texts]


def with_made_up_stems(train: Dataset, seed: int) -> list[tuple[str, str]]:
    """Copies of the pairs, in which each letter inside a stem is another, a vowel for a vowel."""
    count = min(_ENOUGH_PAIRS - len(train), _MOST_FOR_EACH * len(train))
    if count <= 0 or not is_inflection(train):
        return []
    from seqsmith.statistical.stems import find_copies, find_vowels  # Numba is slow to import

    columns, draw = choose_columns(train["source"]), random.Random(seed)
    train = train.select(
        row
        for row, (source, form) in enumerate(zip(train["source"], first_targets(train), strict=True))
        if source.count("\t") + 1 == len(columns) and max(len(source), len(form)) <= _LONGEST
    )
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

    made, pairs = [], zip(train["source"], words, forms, find_copies(words, forms), strict=True)
    for source, word, form, copies in islice(cycle(pairs), count):
        new_word, new_form = list(word), list(form)
        for at in _inside_stems(copies.tolist()):
            # The last two vowels stay, for vowel harmony.
            if letters[word[at]] != " " and not (is_vowel[word[at]] and sum(is_vowel[word[at + 1 :]]) < 2):
                choices = followers.get((new_word[at - 1] if at else 0, is_vowel[word[at]]), [word[at]])
                new_word[at] = new_form[copies[at]] = draw.choice(choices)
        if new_word != word:
            cells = source.split("\t")
            cells[columns.index(TEXT)], written = (
                unicodedata.normalize("NFC", "".join(map(letters.__getitem__, own)))
                for own in (new_word, new_form)
            )
            made.append(("\t".join(cells), written))
    return made


def _inside_stems(places: list[int]) -> list[int]:
    """The positions in a word that are copied, but for the last ones before each change."""
    return [
        at
        for at, place in enumerate(places)
        if place >= 0 and places[at : at + _KEPT_EDGE + 1] == [*range(place, place + _KEPT_EDGE + 1)]
    ]
