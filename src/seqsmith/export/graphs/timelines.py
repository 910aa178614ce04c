"""The two ways in which a graph sees sequences: padded and whole, or a step at a time.

Vectors are `[batch, length, width]` in the first, and `[batch * beam, 1, width]` in the second.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from seqsmith.export.graphs.values import Type, Value, concat, named, op, vector
from seqsmith.runtime.onnx.format import CACHE, CONTEXT, NEXT, STATE


class Padded:
    def __init__(self, lengths: Value) -> None:
        self.lengths = lengths  # [batch]
        self.longest = lengths.reduce("Max", 0)
        self.positions = op("Range", 0, self.longest, 1)  # [longest]
        self.mask = op("Less", self.positions, lengths.unsqueeze(1))  # [batch, longest]
        self.bias = op("Where", self.mask, 0.0, -np.inf)
        self.head_bias = self.bias.unsqueeze(1, 2)
        self.last = (lengths - 1).unsqueeze(1)  # [batch, 1]
        self._real = self.mask.cast(np.float32).unsqueeze(2).within(1)

    @classmethod
    def of_input(cls, name: str = "lengths", axis: str = "batch") -> "Padded":
        return cls(named(name, axis, dtype=np.int64))

    @cached_property
    def float_lengths(self) -> Value:
        """`[batch, 1, 1]`."""
        return self.lengths.cast(np.float32).unsqueeze(1, 2)

    def zeroed(self, vectors: Value) -> Value:
        """With zeros as padding, which otherwise holds any finite numbers."""
        return vectors * self._real

    def at(self, vectors: Value, positions: Value) -> Value:
        """The vectors at `[batch, count]` positions; past a sequence's end, its last."""
        return op("GatherND", vectors, op("Min", positions, self.last).unsqueeze(2), batch_dims=1)

    def reversed(self, vectors: Value) -> Value:
        return op("ReverseSequence", vectors, self.lengths, batch_axis=0, time_axis=1)

    def mean(self, vectors: Value) -> Value:
        return self.zeroed(vectors).reduce("Sum", 1, keep=True) / self.float_lengths

    def zeros(self, *sizes: int) -> Value:
        return op("ConstantOfShape", vector(op("Shape", self.lengths), *sizes))


class Memory(NamedTuple):
    """As `core.memory.Memory`. The final state has `[batch, 1, width]` for each part of each layer."""

    values: Value
    layout: Padded
    final_state: list[list[Value]] | None = None
    embeddings: Value | None = None

    def at_tokens(self, source: Padded) -> Value:
        if self.layout is source:
            return self.values
        lost = op("Max", source.lengths - self.layout.lengths, 0) / 2
        return self.layout.at(self.values, op("Max", source.positions - lost.unsqueeze(1), 0))


class Steps:
    """Collects what the graph that starts a batch hands to the step, and what each step hands to the next."""

    def __init__(self, batch: Padded) -> None:
        self.batch = batch
        self.started: dict[str, tuple[Value, Type]] = {}
        self.stepped: dict[str, tuple[Value, Type]] = {}
        self.position32, self.beam32 = (named(name, 1, dtype=np.int32) for name in ("position", "beam"))
        self.position, self.beam = self.position32.cast(np.int64), self.beam32.cast(np.int64)
        self.origins = named("origins", "batch", "beam", "capacity", dtype=np.int32)
        self._shapes: dict[tuple[int, ...], Value] = {}
        self._contexts: dict[Value, Value] = {}

    def _hand_over(self, prefix: str, value: Value, axis: str, kind: Type) -> Value:
        name = f"{prefix}{len(self.started)}"
        self.started[name] = value, kind._replace(shape=("batch", *kind.shape))
        return named(name, axis, *kind.shape, dtype=kind.dtype).within(value.bound)

    def context(self, value: Value, *shape: int | str, dtype: DTypeLike = np.float32) -> Value:
        """The step's view of a `[batch, *shape]` value that never changes."""
        if value not in self._contexts:
            self._contexts[value] = self._hand_over(CONTEXT, value, "batch", Type(shape, dtype))
        return self._contexts[value]

    def state(self, first: Value, *shape: int, dtype: DTypeLike = np.float32) -> Value:
        """`[batch * beam, *shape]`, which follows the beams. It must be given to `update`."""
        return self._hand_over(STATE, first, "rows", Type(shape, dtype))

    def update(self, state: Value, value: Value) -> None:
        assert isinstance(state.source, tuple)
        self.stepped[NEXT + state.source[0]] = value, state.source[1]

    def cache(self, heads: int, width: int) -> Value:
        """Keys or values that stay where they were written; `origins` tells in which beam's row that was."""
        count = sum(name.startswith(NEXT + CACHE) for name in self.stepped)
        cache = named(f"{CACHE}{count}", "rows", heads, "capacity", width)
        self.update(cache, cache)
        return cache

    def by_sequence(self, rows: Value, *sizes: int) -> Value:
        """To `[batch, beam, *sizes]`."""
        if sizes not in self._shapes:
            self._shapes[sizes] = vector(-1, self.beam, *sizes)
        return op("Reshape", rows, self._shapes[sizes])

    def for_each_beam(self, vectors: Value, width: int) -> Value:
        """From `[batch, 1, width]`."""
        return op("Expand", vectors, vector(1, self.beam, 1)).reshape(-1, 1, width)


Timeline = Padded | Steps


def padded_by(vectors: Value, axis: int, before: int, after: int | Value, filler: float = 0.0) -> Value:
    return op("Pad", vectors, vector(before, after), filler, [axis]).within(None if filler else vectors.bound)


def windows(inputs: Value, timeline: Timeline, shifts: tuple[int, ...], width: int) -> Value:
    """Each token's neighbours at `shifts`, side by side."""
    if isinstance(timeline, Padded):
        padded = padded_by(timeline.zeroed(inputs), 1, -shifts[0], shifts[-1])
        return concat([padded.slice(1, shift - shifts[0], shift - shifts[-1] or None) for shift in shifts])
    history = timeline.state(timeline.batch.zeros(-shifts[0], width), -shifts[0], width)
    span, dilation = concat([history.within(inputs.bound), inputs], 1), shifts[1] - shifts[0]
    timeline.update(history, span.slice(1, 1))
    return (span if dilation == 1 else span.slice(1, 0, step=dilation)).reshape(0, 1, -1)
