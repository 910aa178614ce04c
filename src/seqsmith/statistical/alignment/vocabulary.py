"""The words of one side, as a model knows them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Sequences


class Vocabulary(NamedTuple):
    words: list[str]  # most frequent first
    frequencies: NDArray[np.int64]  # in the training text


def learn_vocabulary(text: Sequences, words: Sequence[str], lowercase: bool) -> tuple[Vocabulary, Sequences]:
    """The vocabulary of a text, and the text in its ids. Neither depends on how `words` were numbered."""
    nothing = Vocabulary([], np.zeros(0, np.int64))
    (distinct, _), text = extend_vocabulary(nothing, text, words, lowercase)
    frequencies = np.bincount(text.ids, minlength=len(distinct))
    alphabetical = np.array(sorted(range(len(distinct)), key=distinct.__getitem__), np.int64)
    order = alphabetical[np.argsort(-frequencies[alphabetical], kind="stable")]
    ids, used = np.argsort(order).astype(np.int32), order[: np.count_nonzero(frequencies)]
    vocabulary = Vocabulary([distinct[word] for word in used], frequencies[used])
    return vocabulary, Sequences(ids[text.ids], text.lengths)


def extend_vocabulary(
    known: Vocabulary, text: Sequences, words: Sequence[str], lowercase: bool
) -> tuple[Vocabulary, Sequences]:
    """`known` followed by the text's new words, whose frequency is 0; and the text in these ids."""
    numbers = {word: number for number, word in enumerate(known.words)}
    forms = map(str.lower, words) if lowercase else words
    ids = np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int32)
    frequencies = np.pad(known.frequencies, (0, len(numbers) - len(known.words)))
    return Vocabulary(list(numbers), frequencies), Sequences(ids[text.ids], text.lengths)
