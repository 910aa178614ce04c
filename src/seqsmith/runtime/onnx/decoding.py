"""A batch in the middle of decoding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.generation.stepper import keep_in_place
from seqsmith.runtime.onnx.format import CACHE, NEXT, STATE
from seqsmith.runtime.onnx.session import Session

_FIRST_CAPACITY = 24


class Caches:
    """Each beam writes to its own row. Choosing among beams moves only `origins`, which tells for each beam
    and position in which of the sequence's rows the entry lies.
    """

    def __init__(self, count: int, batch: int, heads: int, width: int) -> None:
        self.entries = np.empty((count, batch, 1, heads, _FIRST_CAPACITY, width), np.float32)
        self.origins = np.zeros((batch, 1, _FIRST_CAPACITY), np.int32)
        self._length = 0

    def add_position(self) -> bool:
        """Before a step. Says whether the arrays are new ones."""
        is_full = self._length == self.origins.shape[2]
        if is_full:
            self.entries = np.concatenate([self.entries, np.empty_like(self.entries)], 4)
            self.origins = np.concatenate([self.origins, np.zeros_like(self.origins)], 2)
        self.origins[:, :, self._length] = np.arange(self.origins.shape[1])
        self._length += 1
        return is_full

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64], all_stay: bool) -> None:
        origins = np.ascontiguousarray(self.origins[sequences[:, None], beams])
        (batch, beam), length = beams.shape, self._length
        if beam != self.origins.shape[1]:  # every beam gets a row, and its own copy
            held = self.entries[:, sequences[:, None, None], origins[:, :, :length], :, np.arange(length)]
            self.entries = np.empty((len(self.entries), batch, beam, *self.entries.shape[3:]), np.float32)
            self.entries[..., :length, :] = held.transpose(3, 0, 1, 4, 2, 5)
            origins[:, :, :length] = np.arange(beam)[:, None]
            self.origins = origins
        elif all_stay:
            self.origins[...] = origins
        else:
            keep_in_place([self.entries[..., :length, :].swapaxes(0, 1)], sequences)
            self.entries, self.origins = self.entries[:, :batch], origins


class Decoding:
    """The step reads and writes the arrays that are held here, so it is told of them only when sizes change.

    `started` has the context and the first state, each with a row for every sequence.
    """

    def __init__(self, step: Session, started: Mapping[str, NDArray], batch: int) -> None:
        self._step, self._engine, self._binding = step, step.engine, None
        self._states = {name: array for name, array in started.items() if name.startswith(STATE)}
        self._context = {name: array for name, array in started.items() if name not in self._states}
        self._next: dict[str, NDArray] = {}  # the states after a step, until the beams are chosen
        self._has_stepped, self.beams = False, (batch, 1)
        self._cache_names = [name for name in step.inputs if name.startswith(CACHE)]
        self._caches = None
        if self._cache_names:
            _, heads, _, width = step.inputs[self._cache_names[0]]
            self._caches = Caches(len(self._cache_names), batch, heads, width)
        self.arrays: dict[str, NDArray] = {}  # all that the step and the output layer may read

    def _bind(self, symbols: NDArray) -> Any:
        rows, binding = self.beams[0] * self.beams[1], self._engine.io_binding()
        self.arrays = self._context | self._states
        self.arrays |= {
            "fed": np.empty((rows, 1, *symbols.shape[2:]), np.bool_ if symbols.ndim > 2 else np.int64),
            "position": np.empty(1, np.int32),
            "beam": np.array(self.beams[1:], np.int32),
            "hidden": np.empty((rows, *self._step.outputs["hidden"][1:]), np.float32),
        }
        self._next = {name: np.empty_like(state) for name, state in self._states.items()}
        written = dict(self._next)
        if self._caches is not None:
            for name, entries in zip(self._cache_names, self._caches.entries, strict=True):
                self.arrays[name] = written[name] = entries.reshape(rows, *entries.shape[2:])
            self.arrays["origins"] = self._caches.origins
        for name in self._step.inputs:  # only a contiguous array is shared, so that later writes are seen
            binding.bind_cpu_input(name, self.arrays[name])
        binding.bind_output("hidden", *_place(self.arrays["hidden"]))
        for name, array in written.items():
            binding.bind_output(NEXT + name, *_place(array))
        return binding

    def feed(self, symbols: NDArray, position: int) -> NDArray[np.float32]:
        """From `[batch, beam, ...]` to `[batch * beam, 1, width]`, which the next step overwrites."""
        if self._has_stepped:
            for name, state in self._states.items():
                state[...] = self._next[name]
        if self._caches is not None and self._caches.add_position():
            self._binding = None
        try:
            self._binding = self._binding or self._bind(symbols)
            self.arrays["fed"].reshape(symbols.shape)[...], self.arrays["position"][0] = symbols, position
            self._engine.run_with_iobinding(self._binding)
        except Exception as error:
            raise self._step.failure(error) from None
        self._has_stepped = True
        return self.arrays["hidden"]

    def select(self, sequences: NDArray[np.int64], beams: NDArray[np.int64]) -> None:
        all_stay = len(sequences) == self.beams[0]
        if all_stay and beams.shape[1] == self.beams[1] == 1:
            return
        same_sizes = beams.shape == self.beams
        if self._states:
            rows = (sequences[:, None] * self.beams[1] + beams).ravel()
            for name, state in (self._next if self._has_stepped else self._states).items():
                self._states[name] = state.take(rows, 0, self._states[name] if same_sizes else None, "clip")
        if self._caches is not None:
            self._caches.select(sequences, beams, all_stay)
        if not all_stay:
            self._context = dict(
                zip(self._context, keep_in_place(self._context.values(), sequences), strict=True)
            )
        self._binding = self._binding if same_sizes else None
        self._has_stepped, self.beams = False, (len(sequences), beams.shape[1])


def _place(array: NDArray) -> tuple[Any, ...]:
    assert array.flags.c_contiguous
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data
