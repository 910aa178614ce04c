"""Cutting long sequences into stretches, so that a network's memory does not grow with its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Indices, Sequences


class Spans(NamedTuple):
    starts: Indices
    lengths: Indices

    def take(self, indices: Indices) -> "Spans":
        return Spans(self.starts[indices], self.lengths[indices])

    def rows(self) -> Indices:
        """The index of every position that the spans cover, in order."""
        offsets = np.cumsum(self.lengths) - self.lengths
        return np.arange(self.lengths.sum()) + np.repeat(self.starts - offsets, self.lengths)


class Windows(NamedTuple):
    """Overlapping runs of packed tokens. Each token lies in the core of exactly one."""

    spans: Spans
    cores: Spans  # the spans without their margins
    owners: Indices  # the sentence of each

    @classmethod
    def over(cls, lengths: Indices, longest: int, size: int, margin: int) -> Self:
        """A sentence of up to `longest` tokens is one window. A longer one gets several of at most `size`."""
        counts = np.where(lengths > longest, -(-lengths // (size - 2 * margin)), 1)
        owners = np.repeat(np.arange(len(lengths)), counts)
        places = Spans(np.zeros_like(counts), counts).rows()
        offsets, length, count = (np.cumsum(lengths) - lengths)[owners], lengths[owners], counts[owners]
        first, after = length * places // count, length * (places + 1) // count
        start, end = np.maximum(0, first - margin), np.minimum(length, after + margin)
        return cls(Spans(offsets + start, end - start), Spans(offsets + first, after - first), owners)


@dataclass(frozen=True)
class _IdsBefore:
    """The inputs of lines whose ids are on disk, looked up by rows and never copied whole."""

    ids: NDArray
    first_input: int

    def __getitem__(self, rows: Indices) -> NDArray:
        before = self.ids[rows - 1]
        before[before == END] = self.first_input
        return before


@dataclass(frozen=True)
class Corpus:
    """Sequences of ids or frames laid end to end. Each target is predicted after the input in its place."""

    inputs: NDArray | _IdsBefore
    targets: NDArray
    lengths: Indices

    @classmethod
    def of_text(cls, lines: Sequences, first_input: int = START, joined: bool = False) -> Self:
        """Each line follows `first_input`. Lines that are `joined` make one sequence, with END between."""
        lengths = lines.lengths.sum(keepdims=True) if joined else lines.lengths
        if isinstance(lines.ids, np.memmap):
            return cls(_IdsBefore(lines.ids, END if joined else first_input), lines.ids, lengths)
        inputs = np.roll(lines.ids, 1)
        inputs[np.cumsum(lines.lengths) - lines.lengths] = END if joined else first_input
        return cls(inputs, lines.ids, lengths)

    @classmethod
    def of_frames(cls, sequences: Sequence[NDArray[np.bool_]]) -> Self:
        inputs = np.concatenate([frame_inputs(frames)[:-1] for frames in sequences])
        return cls(inputs, np.concatenate(sequences), np.array([len(frames) for frames in sequences]))

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def spans(self) -> Spans:
        return Spans(np.cumsum(self.lengths) - self.lengths, self.lengths)


def frame_inputs(frames: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`[length, channels]` to `[1 + length, channels + 1]`: first a frame with only the added channel on."""
    inputs = np.pad(frames, ((1, 0), (0, 1)))
    inputs[0, -1] = True
    return inputs


def window_stride(window: int) -> int:
    return window // 2


def cut(spans: Spans, window: int, stride: int) -> tuple[Spans, Indices]:
    """Windows that start `stride` apart and cover each span; and how much of each an earlier one covers."""
    counts = 1 + np.maximum(0, -(-(spans.lengths - window) // stride))
    owners = np.repeat(np.arange(len(counts)), counts)
    offsets = stride * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    lengths = np.minimum(window, spans.lengths[owners] - offsets)
    return Spans(spans.starts[owners] + offsets, lengths), np.where(offsets > 0, window - stride, 0)


def stream_batches(total: int, rows: int, window: int, random: np.random.Generator) -> list[Spans]:
    """One epoch of a stream, from a random offset. Each row of a batch continues that row of the one before.

    Positions past `total` wrap around.
    """
    row_length = -(-total // rows)
    starts = int(random.integers(total)) + row_length * np.arange(rows)
    cuts = np.linspace(0, row_length, -(-row_length // window) + 1).round().astype(np.int64)
    return [
        Spans(starts + start, np.full(rows, length))
        for start, length in zip(cuts[:-1], np.diff(cuts), strict=True)
    ]
