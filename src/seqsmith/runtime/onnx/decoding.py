"""A batch in the middle of decoding."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from seqsmith.runtime.onnx.format import CACHE, NEXT, STATE
from seqsmith.runtime.onnx.session import Session


class Decoding:
    """Holds the context, whose arrays start with `[batch]`, and the state, with `[batch, beam]`."""

    def __init__(self, step: Session, started: Mapping[str, NDArray], batch: int) -> None:
        self._step, self.beams = step, (batch, 1)
        self._state = {name: array for name, array in started.items() if name.startswith(STATE)}
        self._context = {name: array for name, array in started.items() if name not in self._state}
        self.arrays: dict[str, NDArray] = {}  # after a step, all that an output layer may read

    def feed(self, symbols: NDArray, position: int) -> NDArray[np.float32]:
        """From `[batch, beam, ...]` to `[batch * beam, 1, width]`."""
        fed = symbols.astype(np.bool_ if symbols.ndim > 2 else np.int64)
        self.arrays = self._context | {"fed": fed, "position": np.array([position], np.int32)}
        results = self._run()
        hidden = self.arrays["hidden"] = results.pop("hidden")
        self._state = {name.removeprefix(NEXT): array for name, array in results.items()}
        return hidden.reshape(-1, 1, hidden.shape[2])

    def _run(self) -> dict[str, NDArray]:
        return self._step.run(self.arrays | self._state)

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        if len(sequences) < self.beams[0]:
            self._context = {name: array[sequences] for name, array in self._context.items()}
        if beams.shape != self.beams or beams.shape[1] > 1:  # a greedy step usually moves nothing
            self._state = {name: array[sequences[:, None], beams] for name, array in self._state.items()}
        self.beams = (len(sequences), beams.shape[1])


class _RowDecoding(Decoding):
    """For version 1, whose steps have one axis of rows for `[batch, beam]`.

    Its Transformers write into caches, `[rows, heads, capacity, width]`, which must have room already.
    `origins` tells in which beam's row each entry lies: always its own, as caches move with the state.
    """

    def __init__(self, step: Session, started: Mapping[str, NDArray], batch: int) -> None:
        super().__init__(step, started, batch)
        self._state = {name: array[:, None] for name, array in self._state.items()}
        for name, shape in step.inputs.items():
            if name.startswith(CACHE):
                self._state[name] = np.zeros((batch, 1, shape[1], 0, shape[3]), np.float32)

    def _run(self) -> dict[str, NDArray]:
        (batch, beam), fed, capacity = self.beams, self.arrays["fed"], self.arrays["position"][0] + 1
        self.arrays |= {
            "fed": fed.reshape(batch * beam, 1, *fed.shape[2:]),
            "beam": np.array([beam], np.int32),
        }
        given = {"origins": np.tile(np.arange(beam, dtype=np.int32)[:, None], (batch, 1, capacity))}
        for name, array in self._state.items():
            rows = given[name] = array.reshape(batch * beam, *array.shape[2:])
            if name.startswith(CACHE):
                room = np.zeros((*rows.shape[:2], 1, rows.shape[3]), np.float32)
                given[name] = np.concatenate([rows, room], 2)
        results = self._step.run(self.arrays | given)
        states = {name: array for name, array in results.items() if name != "hidden"}
        return results | {
            name: array.reshape(batch, beam, *array.shape[1:]) for name, array in states.items()
        }


def start_decoding(step: Session, started: Mapping[str, NDArray], batch: int) -> Decoding:
    """`started` has the results of the graphs that start a batch."""
    has_rows = step.inputs.get("fed", [])[:1] == ["rows"]
    return (_RowDecoding if has_rows else Decoding)(step, started, batch)
