"""The step function that a search sees, and the base of the wrappers that constrain it."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.search.top_k import Scores


class Stepper(Protocol):
    """A model in the middle of decoding a batch. It starts with one beam for each sequence."""

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        """Feed `[batch, beam]` tokens; get log-probabilities, `[batch, beam, symbols]`, to use up."""

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        """Go on with `sequences` (`[batch]`), and for each with its `beams` (`[batch, beam]`).

        The sequences keep their order unless some have left.
        """


class Constraint(ABC):
    """A stepper that rules out some of another's tokens. The others keep the model's own probabilities.

    `states` is `[batch, beam, ...]` and follows the beams; `rows` tells which of the batch's original
    sequences each row is. A search may go on feeding a beam that it has given up, with any token.
    """

    def __init__(self, inner: Stepper, batch: int) -> None:
        self._inner = inner
        self.rows = np.arange(batch)
        self.states: NDArray = np.zeros((batch, 1, 0), np.int64)

    @abstractmethod
    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        """Take in the `tokens` just written (START at position 0), and set forbidden `scores` to -inf."""

    def step(self, tokens: NDArray[np.int64], position: int) -> Scores:
        scores = self._inner.step(tokens, position)
        self.restrict(scores, tokens, position)
        return scores

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self.rows, self.states = self.rows[sequences], self.states[sequences[:, None], beams]
        self._inner.select(sequences, beams)
