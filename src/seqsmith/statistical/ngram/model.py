"""A back-off n-gram model, with checked queries for scores, states and distributions."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqsmith.core.symbols import START
from seqsmith.core.threads import map_in_threads
from seqsmith.data.batching import Sequences
from seqsmith.statistical.ngram import automaton
from seqsmith.statistical.ngram.trie import Trie, Weights

_SEQUENCES_AT_ONCE = 4096


class NgramModel:
    """Scores tokens. A state is an integer for the shortest context that matters; 0 is the empty one."""

    def __init__(self, trie: Trie) -> None:
        self.trie = trie
        self.order, self.symbols = len(trie.sizes), int(trie.sizes[0])
        self.counts: list[int] = [self.symbols - 1, *trie.sizes[1:].tolist()]  # PAD is no unigram

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the model that gave these `arrays`. Raise `ValueError` if they are damaged."""
        return cls(Trie.checked(arrays))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.trie._asdict()

    @cached_property
    def tables(self) -> automaton.Tables:
        """What `advance` takes. Built on first use, since storing or exporting a model needs none."""
        return automaton.build_tables(self.trie)

    @property
    def start(self) -> int:
        """The state after START."""
        return int(self.tables.rows[1 + START]["target"])

    def token_log_probs(self, text: Sequences, threads: int = 1) -> Weights:
        """Return the natural log-probability of each of `text.ids`, starting each sequence afresh."""
        self._check_tokens(text.ids)
        tables, start = self.tables, self.start
        bounds = np.concatenate([[0], np.cumsum(text.lengths)])
        out = np.empty(len(text.ids), np.float32)
        parts = [bounds[at : at + _SEQUENCES_AT_ONCE + 1] for at in range(0, len(text), _SEQUENCES_AT_ONCE)]
        map_in_threads(
            lambda part: automaton.score_sequences(tables, start, text.ids, part, out), parts, threads
        )
        return out

    def advance_all(self, states: ArrayLike, tokens: ArrayLike) -> NDArray[np.int64]:
        """Return the state that each token leads to from its own state."""
        following, words = self._checked_states(states), np.array(tokens, np.int64)
        if words.shape != following.shape:
            raise ValueError(f"states of shape {following.shape} were given tokens of shape {words.shape}")
        self._check_tokens(words)
        automaton.advance_in_place(self.tables, following.reshape(-1), words.reshape(-1))
        return following

    def distributions(self, states: ArrayLike) -> Weights:
        """Return natural log-probabilities, `[states, symbols]`. PAD and START have minus infinity."""
        headers = self._checked_states(states).reshape(-1)
        out = np.empty((len(headers), self.symbols), np.float32)
        automaton.fill_distributions(self.tables, headers, np.empty(self.order, np.int32), out)
        return out

    def _checked_states(self, states: ArrayLike) -> NDArray[np.int64]:
        copy = np.array(states, np.int64, order="C")
        if not automaton.are_states(self.tables, copy):
            raise ValueError("these are not states of this model")
        return copy

    def _check_tokens(self, tokens: NDArray[Any]) -> None:
        if tokens.min(initial=0) < 0 or tokens.max(initial=0) >= self.symbols:
            raise ValueError(f"a token is outside the model's {self.symbols:,} symbols")
