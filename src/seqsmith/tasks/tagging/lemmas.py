"""A column of lemmas. Its tags are edit scripts, so that a word that training lacks gets its own lemma."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.batching import Indices
from seqsmith.data.dataset import Dataset
from seqsmith.data.formats.conll import BLANK
from seqsmith.data.spans import detect_scheme
from seqsmith.tasks.tagging.tagset import TagSet, column_facts
from seqsmith.tasks.words import Labels
from seqsmith.text.edit_scripts import EditScript, are_lemmas
from seqsmith.text.lexicon import Sentence
from seqsmith.text.scripts import Casing

_LEMMA_NAMES = ("lemma", "lemmas")
_FEWEST_SCRIPTS, _MOST_SCRIPTS = 256, 4096  # between these, only the scripts that recur are kept
_CACHED = 2**17


def is_missing(word: str, lemma: str) -> bool:
    return lemma == BLANK != word


def _pairs(data: Dataset) -> Counter[tuple[str, str]]:
    pairs = zip(chain.from_iterable(data["words"]), chain.from_iterable(data["tags"]), strict=True)
    return Counter(pair for pair in pairs if not is_missing(*pair))


def holds_lemmas(data: Dataset) -> bool:
    """Whether the column's name says so, or its tags are spelled much as their words are."""
    if not (pairs := _pairs(data)):
        return False
    return data.info.get("name") in _LEMMA_NAMES or (are_lemmas(pairs) and not detect_scheme(data["tags"]))


def learn_lemmas(train: Dataset, known: Labels | None) -> Labels:
    """As `learn_tags`."""
    casing = Casing(known["casing"]) if known else Casing.learn(map(" ".join, train["words"]))
    counts: Counter[str] = Counter()
    for pair, count in _pairs(train).items():
        counts[EditScript.between(*pair, casing).name] += count
    ranked = enumerate(counts.most_common(_MOST_SCRIPTS))
    kept = [name for rank, (name, count) in ranked if count > 1 or rank < _FEWEST_SCRIPTS]
    # The script that changes nothing fits every word.
    names = list(dict.fromkeys([*(known["names"] if known else ()), EditScript().name, *sorted(kept)]))
    return {"names": names, "scheme": None, "casing": casing.rules, **column_facts(train)}


class LemmaSet(TagSet):
    """Its `names` are those of edit scripts."""

    is_lemma = True

    def __init__(self, stored: Labels) -> None:
        super().__init__(stored)
        casing, scripts = Casing(stored["casing"]), list(map(EditScript.named, self.names))
        self.lemma = lru_cache(_CACHED)(lambda word, id_: scripts[id_].apply(word, casing))
        self._id = lru_cache(_CACHED)(
            lambda word, lemma: self._ids.get(EditScript.between(word, lemma, casing).name, -1)
        )

    def encode(self, tags: Sequence[str], words: Sentence) -> list[int]:
        return [-1 if is_missing(*pair) else self._id(*pair) for pair in zip(words, tags, strict=True)]

    def decode(self, ids: Sequence[int], words: Sentence, scheme: str | None = None) -> list[str]:
        return [self.lemma(word, id_) or word for word, id_ in zip(words, ids, strict=True)]

    def fitting(self, ids: Indices, scores: NDArray[np.floating], words: Sentence) -> Indices:
        for token, (word, id_) in enumerate(zip(words, ids.tolist(), strict=True)):
            if not self.lemma(word, id_):
                ranked = np.argsort(-scores[token], kind="stable").tolist()
                ids[token] = next((other for other in ranked if self.lemma(word, other)), id_)
        return ids
