"""Writing a model's output, which is in NFC, with the code points that its training targets used."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

import regex
from pydantic import BaseModel, ConfigDict

from seqsmith.data.dataset import Dataset
from seqsmith.data.remembered import noting

_SAMPLE = 2000  # rows
_CLUSTER = regex.compile(r"[\p{L}&&\P{hst=V}&&\P{hst=T}][\p{M}\p{hst=V}\p{hst=T}]*", regex.V1)


class NormalForm(BaseModel):
    """Texts that look the same can differ in how letters are composed, and in the order of their marks."""

    model_config = ConfigDict(frozen=True)

    decomposed: bool = False  # for letters that are not listed
    letters: dict[str, str] = {}  # a letter with its marks, from NFC to the usual spelling
    marks: dict[str, str] = {}  # a run of marks, from its canonical order to the usual one

    @classmethod
    def learn(cls, texts: Iterable[str]) -> Self:
        written = Counter(_CLUSTER.findall("\n".join(texts)))
        usual = _commonest((_composed(one), one, count) for one, count in written.items())
        decomposable = [letter for letter in usual if _decomposed(letter) != letter]
        decomposed = 2 * sum(usual[letter] == _decomposed(letter) for letter in decomposable) > len(
            decomposable
        )
        runs = _commonest((_decomposed(one[1:]), one[1:], count) for one, count in written.items())
        general = cls(decomposed=decomposed, marks={run: one for run, one in runs.items() if run != one})
        letters = {letter: one for letter, one in usual.items() if general._spell(letter) != one}
        return general.model_copy(update={"letters": letters})

    def apply(self, text: str) -> str:
        if text.isascii() or not (self.decomposed or self.letters or self.marks):
            return text
        return _CLUSTER.sub(lambda letter: self._spell(letter[0]), text)

    def _spell(self, letter: str) -> str:
        if letter in self.letters:
            return self.letters[letter]
        letter = _decomposed(letter) if self.decomposed else letter
        return letter[0] + self.marks.get(letter[1:], letter[1:])


def noting_form(train: Dataset, role: str) -> Dataset:
    """Note the form of a column that is not in NFC, so that a model of it writes the same one."""
    if role not in train.originals:
        return train
    cells = (train.original(role)[row] for row in range(0, len(train), 1 + len(train) // _SAMPLE))
    form = NormalForm.learn(cell if isinstance(cell, str) else "\n".join(cell) for cell in cells)
    return noting(train, normal_form=form.model_dump()) if form != NormalForm() else train


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def _commonest(spellings: Iterator[tuple[str, str, int]]) -> dict[str, str]:
    """From keys with a spelling and its count: the commonest spelling of each key."""
    counts: Counter[tuple[str, str]] = Counter()
    for key, spelling, count in spellings:
        counts[key, spelling] += count
    return dict(pair for pair, _ in reversed(counts.most_common()))
