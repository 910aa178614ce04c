"""Lists of kernel calls, whose sizes and addresses are filled in for each batch."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES
from seqsmith.kernels.cpu.training import LIBRARIES
from seqsmith.kernels.cpu.training import Step as Step

TOKENS = "tokens"  # the rows that a loop takes step by step
NOTHING = (0, 0, 0)  # in place of a matrix
_MOST_ARGUMENTS = 48


class Section(IntEnum):
    """The calls of the loop are made once for each step. To the others, all tokens are one step."""

    BEFORE, LOOP, AFTER = range(3)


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


def as_word(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


def _words(arguments: Sequence[Any]) -> Iterator[Word]:
    for one in arguments:
        if isinstance(one, Word):
            yield one
        elif isinstance(one, str):
            yield Word(one)
        elif isinstance(one, int):
            yield Word(offset=int(one))
        elif isinstance(one, float):
            yield Word(offset=as_word(one))
        else:
            yield from _words(one.matrix() if isinstance(one, Value) else one)


def _address_of(kernel: str) -> int:
    return LIBRARIES[kernel.partition(".")[0]].address_of(kernel)


def launch(kernel: str, *words: int) -> None:
    """Call one kernel."""
    arguments = array("q", words)
    LIBRARIES[kernel.partition(".")[0]].entry(kernel)(arguments.buffer_info()[0])


class Numbers:
    """Gives each named size or address of some programs its place in one array."""

    def __init__(self) -> None:
        self._places, self._count = {"": int(Step.NONE)}, len(Step) + _MOST_ARGUMENTS

    def place(self, name: str, *aliases: str) -> int:
        if name not in self._places:
            self._places |= dict.fromkeys((name, *aliases), self._count)
            self._count += 1
        return self._places[name]

    def places(self, names: Iterable[str]) -> NDArray[np.int64]:
        return np.array([self.place(name) for name in names], np.int64)

    def filled(self, places: NDArray[np.int64], values: Sequence[int]) -> NDArray[np.int64]:
        """Return the array for one batch."""
        numbers = np.zeros(self._count, np.int64)
        numbers[places] = values
        return numbers


class Program:
    """Make its calls, `finish` it, and then `run` it any number of times."""

    def __init__(self, name: str, numbers: Numbers, backwards: bool = False) -> None:
        self.section = Section.BEFORE  # where the next call goes
        self._name, self._numbers, self._backwards = name, numbers, backwards
        self._calls: list[list[tuple[int, list[Word]]]] = [[] for _ in Section]
        self._buffers: dict[str, Value] = {}

    def new(self, rows: str | int, width: int) -> Value:
        """Return a matrix that the program finds room for."""
        # Rows a large power of two apart would compete for a few sets of the cache.
        stride = width + LANES if width % 128 == 0 else width
        value = Value(f"{self._name} {len(self._buffers)}", rows, width, stride)
        self._buffers[value.name] = value
        return value

    def call(self, kernel: str, *arguments: Any, section: Section | None = None) -> None:
        """Add a call. An argument is a number, a number's name, a `Word`, a `Value` or a tuple of those."""
        words = list(_words(arguments))
        assert len(words) <= _MOST_ARGUMENTS
        self._calls[self.section if section is None else section].append((_address_of(kernel), words))

    def names(self) -> set[str]:
        """Return the names of the numbers that its calls use."""
        return {word.name for calls in self._calls for _, words in calls for word in words}

    def finish(self, kept: set[str]) -> None:
        """Lay out the calls and the matrices. Those that `kept` names outlast a run."""
        place, rooms = self._numbers.place, self._share_rooms(kept)
        self._addresses = np.array([place(*(value.name for value in room)) for room in rooms], np.int64)
        # A room has as many rows as a number says, or a fixed number of them.
        rows = [room[0].rows for room in rooms]
        self._rows = self._numbers.places(one if isinstance(one, str) else "" for one in rows)
        self._fixed_rows = np.array([one if isinstance(one, int) else 0 for one in rows], np.int64)
        self._strides = np.array([FLOAT_BYTES * room[0].stride for room in rooms], np.int64)
        self._tokens, code = place(TOKENS), [len(Section) + 1] * (len(Section) + 1)
        for section, calls in enumerate(self._calls):
            for kernel, words in calls:
                code += (
                    kernel,
                    len(words),
                    *(part for word in words for part in (place(word.name), *word[1:])),
                )
            code[section + 1] = len(code)
        self._code, self._enter = array("q", code), LIBRARIES["rows"].entry("rows.run")

    def _share_rooms(self, kept: set[str]) -> list[list[Value]]:
        """Group matrices of one shape that are never needed at the same time. That spares the cache."""
        before, loop, after = ([words for _, words in calls] for calls in self._calls)
        moments = [*before, [word for call in loop for word in call], *after]
        uses: dict[str, list[int]] = defaultdict(list)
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

    def find_room(self, numbers: NDArray[np.int64], arena: Tensor | None = None) -> Tensor:
        """Put the addresses of its own matrices in `numbers`, and return the tensor that they lie in."""
        line = FLOAT_BYTES * LANES
        sizes = (numbers[self._rows] + self._fixed_rows) * self._strides + (line - 1) & -line
        ends = sizes.cumsum()
        if arena is None:
            arena = torch.empty(int(ends[-1]) if len(ends) else 0, dtype=torch.uint8, device="cpu")
        numbers[self._addresses] = ends - sizes + arena.data_ptr()
        return arena

    def run(self, numbers: NDArray[np.int64], sizes: Sequence[int] = ()) -> None:
        """Make the calls. `sizes` are the rows of each step of its loop."""
        starts = array("q", accumulate((*sizes, 0), initial=0))
        arrays = (
            self._code.buffer_info()[0],
            numbers.ctypes.data,
            numbers[self._tokens],
            starts.buffer_info()[0],
        )
        arguments = array("q", (*arrays, len(sizes), self._backwards))
        self._enter(arguments.buffer_info()[0])
