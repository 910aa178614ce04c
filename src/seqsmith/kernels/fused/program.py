"""Lists of kernel calls, whose sizes and addresses are filled in for each batch."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.kernels.cpu.arguments import FLOAT_BYTES, padded
from seqsmith.kernels.cpu.training import LIBRARIES

TOKENS = "tokens"  # the rows that a loop takes step by step
NOTHING = (0, 0, 0)  # in place of a matrix


class Section(IntEnum):
    """The calls of the loop are made once for each step. To the others, all tokens are one step."""

    BEFORE, LOOP, AFTER = range(3)


class Step(IntEnum):
    """What is known of each step: the first row and the number of rows, of this step and of the next."""

    NONE, START, SIZE, NEXT_START, NEXT_SIZE = range(5)


class Word(NamedTuple):
    """An argument: `numbers[name] + offset + step * factor`."""

    name: str = ""
    offset: int = 0
    step: Step = Step.NONE
    factor: int = 1


@dataclass(frozen=True)
class Value:
    """A matrix, or some of its columns. As an argument, it is a `Matrix` of the step's rows."""

    name: str  # of its address
    rows: str | int  # their number, or its name
    width: int
    stride: int  # in floats
    column: int = 0

    @property
    def count(self) -> Word:
        """The number of its rows in a step."""
        if isinstance(self.rows, int):
            return Word(offset=self.rows)
        return Word(step=Step.SIZE) if self.rows == TOKENS else Word(self.rows)

    def part(self, column: int, width: int) -> "Value":
        if not 0 <= column <= self.width - width:
            raise ValueError("the columns are not part of the matrix")
        return replace(self, column=self.column + column, width=width)

    def matrix(self, start: Step = Step.START) -> tuple[Word, int, int]:
        stride, step = FLOAT_BYTES * self.stride, start if self.rows == TOKENS else Step.NONE
        return Word(self.name, FLOAT_BYTES * self.column, step, stride), stride, self.width


def _words(arguments: Sequence[Any]) -> Iterator[Word]:
    for one in arguments:
        if isinstance(one, Word):
            yield one
        elif isinstance(one, str):
            yield Word(one)
        elif isinstance(one, int):
            yield Word(offset=int(one))
        elif isinstance(one, float):
            yield Word(offset=struct.unpack("q", struct.pack("d", one))[0])
        else:
            yield from _words(one.matrix() if isinstance(one, Value) else one)


def _address_of(kernel: str) -> int:
    return LIBRARIES[kernel.partition(".")[0]].address_of(kernel)


def launch(kernel: str, *arguments: Any) -> None:
    """Call one kernel with numbers, and tuples of them."""
    words = np.array([word.offset for word in _words(arguments)], np.int64)
    LIBRARIES[kernel.partition(".")[0]].entry(kernel)(words.ctypes.data)


class Program:
    """Make its calls, `finish` it, and then `run` it any number of times."""

    def __init__(self, name: str, backwards: bool = False) -> None:
        self.section = Section.BEFORE  # where the next call goes
        self._name, self._backwards = name, backwards
        self._calls: list[list[list[Word]]] = [[] for _ in Section]
        self._buffers: dict[str, Value] = {}

    def new(self, rows: str | int, width: int) -> Value:
        """Return a matrix that the program finds room for."""
        # Rows a large power of two apart would compete for a few sets of the cache.
        stride = width + padded(1) if width % 128 == 0 else width
        value = Value(f"{self._name} {len(self._buffers)}", rows, width, stride)
        self._buffers[value.name] = value
        return value

    def call(self, kernel: str, *arguments: Any, section: Section | None = None) -> None:
        """Add a call. An argument is a number, a number's name, a `Word`, a `Value` or a tuple of those."""
        words = list(_words(arguments))
        call = [Word(offset=_address_of(kernel)), Word(offset=len(words)), *words]
        self._calls[self.section if section is None else section].append(call)

    def names(self) -> set[str]:
        """Return the names of the numbers that its calls use."""
        return {word.name for calls in self._calls for call in calls for word in call}

    def finish(self, kept: set[str]) -> None:
        """Lay out the calls and the matrices. Those that `kept` names outlast a run."""
        self._rooms = self._share_rooms(kept)
        self.own_names = [value.name for room in self._rooms for value in room]
        self._names = sorted(self.names())
        numbered = {name: index for index, name in enumerate(self._names)}
        self._code = {
            section: np.array([(numbered[word.name], *word[1:]) for call in calls for word in call]).T.copy()
            for section, calls in zip(Section, self._calls, strict=True)
            if calls
        }
        self._enter = LIBRARIES["rows"].entry("rows.run")

    def _share_rooms(self, kept: set[str]) -> list[list[Value]]:
        """Group matrices of one shape that are never needed at the same time. That spares the cache."""
        before, loop, after = self._calls
        moments = [*before, [word for call in loop for word in call], *after]
        uses = defaultdict(list)
        for moment, words in enumerate(moments):
            for name in dict.fromkeys(word.name for word in words if word.name in self._buffers):
                uses[name] += [moment, len(moments)] if name in kept else [moment]
        rooms: list[list[Value]] = []
        for name in list(uses):
            value = self._buffers[name]
            free = (
                room
                for room in rooms
                if (room[0].rows, room[0].stride) == (value.rows, value.stride)
                and max(uses[room[-1].name]) < uses[name][0]
            )
            if room := next(free, None):
                room.append(value)
            else:
                rooms.append([value])
        return rooms

    def run(self, numbers: dict[str, int], steps: NDArray[np.int64] | None = None) -> Tensor:
        """Run with the sizes and addresses in `numbers`, and a result of `steps_of` if there is a loop.

        The addresses of its own matrices are added to `numbers`. They lie in the tensor that is returned.
        """
        floats = [padded(room[0].stride * _rows_of(room[0], numbers)) for room in self._rooms]
        arena = torch.empty(sum(floats), dtype=torch.float32, device="cpu")
        address = arena.data_ptr()
        for room, size in zip(self._rooms, floats, strict=True):
            for value in room:
                numbers[value.name] = address
            address += FLOAT_BYTES * size
        numbers[""] = 0
        given, pieces = np.array([numbers[name] for name in self._names], np.int64), []
        for section, (names, offsets, columns, factors) in self._code.items():
            if section == Section.LOOP:
                assert steps is not None
                table = steps[::-1] if self._backwards else steps
            else:
                table = np.array([[0, 0, numbers.get(TOKENS, 0), 0, 0]], np.int64)
            pieces.append((given[names] + offsets + table[:, columns] * factors).ravel())
        code = np.concatenate(pieces)
        arguments = np.array([code.ctypes.data, len(code)], np.int64)
        self._enter(arguments.ctypes.data)
        return arena


def _rows_of(value: Value, numbers: Mapping[str, int]) -> int:
    return value.rows if isinstance(value.rows, int) else numbers[value.rows]


def steps_of(sizes: Sequence[int]) -> NDArray[np.int64]:
    """Return `[steps, len(Step)]` for a loop whose steps have these numbers of rows."""
    steps = np.zeros((len(sizes), len(Step)), np.int64)
    steps[:, Step.SIZE], steps[:-1, Step.NEXT_SIZE] = sizes, sizes[1:]
    steps[:, Step.NEXT_START] = np.cumsum(steps[:, Step.SIZE])
    steps[1:, Step.START] = steps[:-1, Step.NEXT_START]
    return steps
