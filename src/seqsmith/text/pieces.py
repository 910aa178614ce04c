"""Sentences of words to the pieces of a pretrained model's tokenizer, in windows that the model can read."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.extras import require
from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.windows import Spans, Windows
from seqsmith.text.lexicon import Sentence
from seqsmith.text.scripts import is_unspaced

_CLOSING, _OPENING = frozenset(".,;:!?%)]}。，、！？；：）」』،؟।"), frozenset("([{¿¡。，、！？；：（「『")
_APOSTROPHES = ("'", "’")
_CLITICS = frozenset(("s", "t", "m", "d", "ll", "ve", "re"))


class SplitSentence(NamedTuple):
    """A sentence's pieces. Each word has at least one, and neighbours may share one."""

    ids: NDArray[np.int32]
    starts: Indices  # of each word
    ends: Indices


@dataclass(frozen=True)
class Pieces:
    """Windows of pieces, each between the model's own marks, and where each word lies in them."""

    windows: Sequences
    window_of: Indices  # [words]
    places: Spans  # of each word, within its window


class PieceSplitter:
    """`definition` is a `tokenizer.json`. A window has at most `longest` pieces, its marks included."""

    def __init__(self, definition: bytes, longest: int) -> None:
        self.definition, tokenizers = definition, require("tokenizers")
        try:
            self._tokenizer = tokenizer = tokenizers.Tokenizer.from_buffer(definition)
            tokenizer.no_truncation()
            tokenizer.no_padding()
            marked = tokenizer.encode("a")
        except Exception as error:  # the library raises nothing more exact
            raise ValueError(str(error)) from None
        tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is text
        own = [at for at, is_mark in enumerate(marked.special_tokens_mask) if not is_mark] or [1]
        self._before, self._after = marked.ids[: own[0]], marked.ids[own[-1] + 1 :]
        self._room = longest - len(self._before) - len(self._after)
        if self._room < 2:
            raise ValueError(f"it reads only {longest} pieces at once")
        self.unknown: int | None = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", "") or "<unk>")
        self.size: int = tokenizer.get_vocab_size()

    def split(self, words: Sentence) -> SplitSentence:
        """The words are read as running text, which is what the model was trained on."""
        spaced = [" " * _follows_space(words, at) + word for at, word in enumerate(words)]
        found = self._tokenizer.encode("".join(spaced), add_special_tokens=False)
        word_ends = np.fromiter(accumulate(map(len, spaced)), np.int64, len(words))
        word_starts = word_ends - np.fromiter(map(len, words), np.int64, len(words))
        ids = np.array(found.ids or [self.unknown or 0], np.int32)
        piece_starts, piece_ends = np.maximum.accumulate(np.array(found.offsets or [(0, 0)])).T
        starts = np.minimum(piece_ends.searchsorted(word_starts, "right"), len(ids) - 1)
        return SplitSentence(ids, starts, np.maximum(starts + 1, piece_starts.searchsorted(word_ends)))

    def in_windows(self, sentences: Iterable[SplitSentence]) -> Pieces:
        """Each word is read in the window that has its first piece in the core, away from the edges."""
        split = list(sentences)
        lengths = np.array([len(one.ids) for one in split], np.int64)
        offsets = np.repeat(np.cumsum(lengths) - lengths, [len(one.starts) for one in split])
        ids, starts, ends = map(np.concatenate, zip(*split, strict=True))
        spans, cores, _ = Windows.over(lengths, self._room, self._room, self._room // 8)
        window_of = cores.starts.searchsorted(starts + offsets, "right") - 1
        first = starts + offsets - spans.starts[window_of]
        counts = np.minimum(ends - starts, spans.lengths[window_of] - first)
        windows = Sequences.pack(
            [*self._before, *ids[start : start + length].tolist(), *self._after]
            for start, length in zip(*spans, strict=True)
        )
        return Pieces(windows, window_of, Spans(first + len(self._before), counts))

    def pieces_of(self, word: str) -> list[int]:
        """As they are after a space, where some tokenizers have other pieces than at the start of a text."""
        ids, starts, ends = self.split(("a", word))
        return ids[starts[1] : ends[1]].tolist()

    def whole_words(self) -> Iterable[str]:
        """The words that the vocabulary spells out, roughly the commonest first."""
        spelled = (self._tokenizer.decode([id_]).strip() for id_ in range(self.size))
        return dict.fromkeys(filter(str.isalpha, spelled))


def _follows_space(words: Sentence, at: int) -> bool:
    """Whether running text has a space before this word."""
    if not (at and words[at] and words[at - 1]):
        return False
    before, word, after = words[at - 1], words[at], "".join(words[at + 1 : at + 2])
    if word in _CLOSING or before in _OPENING or word.lower() in ("n't", "n’t"):
        return False
    if word.startswith(_APOSTROPHES) and (word[1:] or after).lower() in _CLITICS:
        return False
    if before in _APOSTROPHES and word.lower() in _CLITICS:
        return False
    return word.isascii() or not (is_unspaced(before[-1]) and is_unspaced(word[0]))
