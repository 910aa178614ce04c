"""From a prompt to its tokens, and from the tokens that follow it back to text."""

import codecs
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.generation import Scores, Stepper
from seqsmith.generation.spelling import is_boundary, joins
from seqsmith.generation.stepper import Constraint
from seqsmith.text.splitters import JOINER
from seqsmith.text.tokenizer import Tokenizer


class Spelling:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.pieces = tokenizer, tokenizer.utf8_pieces()
        self.spaced = tokenizer.settings.tokens in ("word", "subword")  # each word brings its space along
        self.detached = tokenizer.settings.detach

    def encode(self, prompt: str) -> tuple[list[int], str | None]:
        """A prompt's tokens, with END for each line break, and its first symbol that the model never saw."""
        encoded, unseen = self._tokenizer.encode(prompt.split("\n"), approximate=True)
        return encoded.ids[:-1].tolist(), next(iter(unseen.values()), None)

    @cached_property
    def _barred(self) -> dict[str, NDArray[np.int64]]:
        """After a space, a letter, and any other character."""
        starts = self._tokenizer.word_starts()
        firsts = {
            at: self.pieces[at].decode()[:1] for at, new in enumerate(starts) if self.spaced and not new
        }
        barred = {
            last: [
                at for at, first in firsts.items() if last == " " or not (first and is_boundary(last, first))
            ]
            for last in " a."
        }
        return {last: np.array(ids, np.int64) for last, ids in barred.items()}

    def barred_after(self, prompt: str) -> NDArray[np.int64]:
        """The symbols that would lengthen its last word. Punctuation does not, nor does a Chinese word."""
        last = prompt[-1:]
        return self._barred[" " if last in " \n" else "a" if joins(last) else "."]

    def text(self, ids: Iterable[int]) -> str:
        writer = Writer(self, "")
        return unicodedata.normalize("NFC", "".join(map(writer.add, ids)) + writer.finish())


class Writer:
    """Turns tokens into text one at a time, after `prompt`. A character may take several bytes' tokens."""

    def __init__(self, spelling: Spelling, prompt: str) -> None:
        self._spelling, self._decoder = spelling, codecs.getincrementaldecoder("utf-8")("replace")
        self._wants_space = bool(prompt) and not prompt.endswith((" ", "\n"))

    def add(self, id_: int) -> str:
        text = self.finish() + "\n" if id_ == END else self._decoder.decode(self._spelling.pieces[id_])
        if self._spelling.spaced and not self._wants_space:
            text = text.removeprefix(" ")
        joins = self._spelling.detached and text.endswith(JOINER)
        self._wants_space = id_ != END and not joins
        return text.replace(JOINER, "") if self._spelling.detached else text

    def finish(self) -> str:
        return self._decoder.decode(b"", final=True)


class NewWord(Constraint):
    """The first token does not lengthen the prompt's last word."""

    def __init__(self, inner: Stepper, barred: Sequence[NDArray[np.int64]]) -> None:
        super().__init__(inner, len(barred))
        self._barred = barred

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        for row, barred in enumerate(self._barred if position == 0 else ()):
            scores[row, :, barred] = -np.inf
