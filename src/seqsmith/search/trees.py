"""The grammar under which every output is one well-formed tree over exactly its input's words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, END
from seqsmith.core.trees import closing_action, opens, takes_word
from seqsmith.search.stepper import Constraint, Stepper
from seqsmith.search.top_k import Scores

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
