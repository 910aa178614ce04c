"""A language model's steps after a prompt, whatever runs its network."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seqsmith.data.windows import window_stride
from seqsmith.generation import Scores


class Feeder(Protocol):
    """A decoder with no source, and its state."""

    def restart(self, batch: int, beam: int) -> None:
        """Forget all inputs."""

    def feed(self, symbols: NDArray, position: int) -> Any:
        """From `[batch, beam, ...]` to the vectors that `predict` takes."""

    def predict(self, hidden: Any) -> Scores: ...

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None: ...


class PromptedStepper:
    """Cached steps after `prompts`, `[batch, length, ...]`, whose last entries stand in for the first input.

    When its `window` is full, a model without recurrence starts again from the later half. Scoring cuts its
    windows at the same places, so both give the same probabilities.
    """

    def __init__(self, feeder: Feeder, prompts: NDArray, window: int | None) -> None:
        self._feeder, self._window = feeder, window
        inputs = prompts[:, None]  # [batch, beam, length, ...]
        self._first, skipped = inputs[:, :, -1], 0
        if window is not None:
            stride = window_stride(window)
            skipped = max(0, -(-(prompts.shape[1] - window) // stride)) * stride
        self._restart(inputs[:, :, skipped:-1])

    def _restart(self, inputs: NDArray) -> None:
        self._feeder.restart(*inputs.shape[:2])
        self._seen: NDArray = inputs[:, :, :0]
        self._position = 0
        for at in range(inputs.shape[2]):
            self._feed(inputs[:, :, at])

    def _feed(self, symbols: NDArray) -> Any:
        if self._window is not None:
            if self._position == self._window:
                self._restart(self._seen[:, :, window_stride(self._window) :])
            self._seen = np.concatenate([self._seen, symbols[:, :, None]], 2)
        self._position += 1
        return self._feeder.feed(symbols, self._position - 1)

    def step(self, tokens: NDArray, position: int) -> Scores:
        return self._feeder.predict(self._feed(tokens if position else self._first))

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        self._seen = self._seen[sequences[:, None], beams]
        self._feeder.select(sequences, beams)
