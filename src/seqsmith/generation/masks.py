"""Steppers that forbid tokens: length limits, a forced prefix, repeated n-grams and the tree grammar."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, END
from seqsmith.data.trees import closing_action, opens, takes_word
from seqsmith.generation.settings import SearchSettings
from seqsmith.generation.stepper import Constraint, Scores, Stepper


def length_limits(
    settings: SearchSettings, source_tokens: NDArray[np.int64], room: NDArray[np.int64] | int, most: int
) -> NDArray[np.int64]:
    """The most tokens in each output. `room` is added for what it must hold, unless `max_length` is set."""
    if settings.max_length is not None:
        return np.full(len(source_tokens), min(settings.max_length, most))
    scaled = np.minimum(np.ceil(settings.max_length_ratio * source_tokens), most).astype(np.int64)
    limits = np.maximum(scaled, settings.min_length - 1) + min(settings.max_length_extra, most) + room
    return np.minimum(limits, most)


class MinLength(Constraint):
    def __init__(self, inner: Stepper, batch: int, length: int) -> None:
        super().__init__(inner, batch)
        self._length = length

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        if position < self._length:
            scores[:, :, END] = -np.inf


class Prefix(NamedTuple):
    tokens: Sequence[int] = ()
    not_next: NDArray[np.int64] | None = None  # symbols that would spoil it by following
    other_last: int | None = None  # a symbol that spells the last token too


class ForcePrefix(Constraint):
    def __init__(self, inner: Stepper, prefixes: Sequence[Prefix]) -> None:
        super().__init__(inner, len(prefixes))
        self._prefixes = prefixes

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        for row, sequence in enumerate(self.rows.tolist()):
            forced, not_next, other_last = self._prefixes[sequence]
            if position < len(forced):
                wanted = [forced[position]]
                if other_last is not None and position == len(forced) - 1:
                    wanted.append(other_last)
                kept = scores[row][:, wanted]
                scores[row] = -np.inf
                scores[row][:, wanted] = kept
            elif position == len(forced) and not_next is not None:
                scores[row][:, not_next] = -np.inf


class NoRepeat(Constraint):
    """No run of `size` tokens is written twice. Each sequence's first `exempt` tokens may repeat."""

    def __init__(self, inner: Stepper, size: int, exempt: NDArray[np.int64]) -> None:
        super().__init__(inner, len(exempt))
        self._size, self._exempt = size, exempt

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        if position:
            self.states = np.concatenate([self.states, tokens[:, :, None]], 2)
        if position < self._size:
            return
        ngrams = sliding_window_view(self.states, self._size, axis=2)  # [batch, beam, start, size]
        latest = self.states[:, :, None, position - self._size + 1 :]
        repeats = (ngrams[..., :-1] == latest).all(3) & (ngrams[..., -1] != END)
        repeats[self._exempt[self.rows] > position] = False
        rows, beams, starts = np.nonzero(repeats)
        scores[rows, beams, ngrams[rows, beams, starts, -1]] = -np.inf


_TAKEN, _DEPTH, _STACK = 0, 1, 2  # a state's columns; the stack holds the ids that close what is open


class TreeActions:
    """What each symbol of a vocabulary of tree actions does."""

    def __init__(self, pieces: Sequence[str]) -> None:
        ids = {piece: id_ for id_, piece in enumerate(pieces, CONTROL_SYMBOLS)}
        closers = [ids.get(closing_action(piece), 0) if opens(piece) else 0 for piece in pieces]
        self.closer = np.array([0] * CONTROL_SYMBOLS + closers)
        self.opens = self.closer > 0
        self.closes = np.isin(np.arange(len(self.closer)), self.closer[self.opens])
        self.takes = np.array([False] * CONTROL_SYMBOLS + [takes_word(piece) for piece in pieces])
        self.stands_alone = self.takes & np.array(
            [False] * CONTROL_SYMBOLS + [len(one) > 2 for one in pieces]
        )


def smallest_trees(words: NDArray[np.int64]) -> NDArray[np.int64]:
    """The actions in one constituent over that many words."""
    return words + 2


class TreeGrammar(Constraint):
    """No constituent is empty, and none is opened unless the tree can still end within its limit."""

    def __init__(
        self, inner: Stepper, actions: TreeActions, words: NDArray[np.int64], limits: NDArray[np.int64]
    ) -> None:
        super().__init__(inner, len(words))
        self._actions, self._words, self._limits = actions, words, limits
        self.states = np.zeros((len(words), 1, _STACK + 1), np.int64)

    def _take_in(self, tokens: NDArray[np.int64]) -> None:
        actions, states = self._actions, self.states
        if _STACK + states[:, :, _DEPTH].max() + 2 > states.shape[2]:
            states = self.states = np.pad(states, ((0, 0), (0, 0), (0, states.shape[2])))
        states[:, :, _TAKEN] += actions.takes[tokens]
        depth = np.maximum(0, states[:, :, _DEPTH] + actions.opens[tokens] - actions.closes[tokens])
        states[:, :, _DEPTH] = depth
        rows, beams = np.nonzero(actions.opens[tokens])
        states[rows, beams, _STACK + depth[rows, beams]] = actions.closer[tokens[rows, beams]]

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        self._take_in(tokens)
        actions, depth = self._actions, self.states[:, :, _DEPTH]
        words_left = self._words[self.rows, None] - self.states[:, :, _TAKEN]
        spare = self._limits[self.rows, None] - position - words_left - depth
        inside = depth > 0
        may_open = (inside | (position == 0)) & (words_left > 0) & (spare >= 2)
        may_close = inside & ~actions.opens[tokens] & ((depth > 1) | (words_left == 0))

        allowed = may_open[:, :, None] & actions.opens
        allowed |= (inside & (words_left > 0))[:, :, None] & actions.takes
        if position == 0:
            allowed |= (words_left == 1)[:, :, None] & actions.stands_alone
        rows, beams = np.nonzero(may_close)
        allowed[rows, beams, self.states[rows, beams, _STACK + depth[rows, beams]]] = True
        allowed[:, :, END] = ~inside & (words_left == 0)
        scores[~allowed] = -np.inf
