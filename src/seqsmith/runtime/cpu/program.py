"""A network as data: lists of kernel calls over columns of a few matrices.

Builders make the calls with the functions of `operations.py`. `lay_out` then gives every value its columns,
and `Program.code` writes the calls as the interpreter reads them.
"""

import struct
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.kernels.cpu import LANES
from seqsmith.runtime.cpu import arguments
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, ZERO, Batch, padded
from seqsmith.runtime.cpu.kernels import LIBRARY


class Space(IntEnum):
    """The matrices that values lie in, and what each has a row for."""

    SCRATCH = 0  # each row of the running program; its columns are used again and again
    SOURCE = 1  # each source token, for what outlives the encoder
    SUMMARY = 2  # each sequence, likewise
    STATE = 3  # each cell of the decoder
    SCORES = 4  # each row, with a column for each symbol
    POSITIONS = 5  # each position, with its sines and cosines
    WORDS = 6  # each distinct word, for what does not depend on its neighbours


@dataclass(frozen=True)
class Register:
    """An argument that is known only when the program runs."""

    number: int


_numbers = count(arguments.SEQUENCES + 1)
ROWS, SEQUENCES = Register(arguments.ROWS), Register(arguments.SEQUENCES)
REGISTERS, ARGUMENTS, SYMBOLS, LISTS = (Register(next(_numbers)) for _ in range(4))
CODE, ALL_LENGTHS, MOST_ROWS = (Register(next(_numbers)) for _ in range(3))  # for `control.read`
EVERY_SEQUENCE = Register(next(_numbers))  # 0, 1, 2 and so on
BATCH: Any = Batch._make(Register(next(_numbers)) for _ in Batch._fields)
ADDRESSES, STRIDES = ([Register(next(_numbers)) for _ in Space] for _ in range(2))
REGISTER_COUNT = next(_numbers)

MAIN = "main"


@dataclass(eq=False)
class Block:
    """Columns that are allotted together."""

    program: "Program"
    width: int
    per_sequence: bool
    space: Space
    column: int = 0

    @property
    def room(self) -> int:
        """Kernels may overrun any part of it by less than a vector."""
        return padded(self.width) + LANES


@dataclass(frozen=True)
class Value:
    """Some columns of a block: a vector for each row, or for each sequence."""

    block: Block
    start: int
    width: int

    @property
    def program(self) -> "Program":
        return self.block.program

    @property
    def columns(self) -> slice:
        """Its place in its space, once that is laid out."""
        return slice(self.block.column + self.start, self.block.column + self.start + self.width)

    def part(self, start: int, width: int) -> "Value":
        if not 0 <= start <= self.width - width:
            raise ValueError("the columns are not part of the value")
        return Value(self.block, self.start + start, width)

    def split(self, parts: int) -> list["Value"]:
        width = self.width // parts
        return [self.part(index * width, width) for index in range(parts)]


class Constant(NamedTuple):
    """A `Matrix` whose numbers are known beforehand."""

    array: NDArray
    stride: int
    width: int


class Part(NamedTuple):
    """As an argument, the code of some of a program's calls."""

    program: "Program"
    name: str


class Call(NamedTuple):
    kernel: str
    arguments: tuple[Any, ...]
    part: str
    blocks: list[Block]  # that must be intact until it is done


@dataclass(eq=False)
class Program:
    """The calls of a pass over whole sequences or, if `stepwise`, of one step of a decoder."""

    stepwise: bool = False
    integers: bool = False  # whether its products are in int8
    calls: list[Call] = field(default_factory=list)
    # How to fill each of its blocks in POSITIONS, from `[positions, 1]`.
    by_position: dict[Block, Callable[[NDArray[np.float32]], NDArray]] = field(default_factory=dict)
    spread_from: dict[Value, Value] = field(default_factory=dict)  # from its values to their rows in WORDS
    reach: float = 0  # the most steps that it looks back
    loops: bool = False  # whether it runs over positions one by one
    _part: str = MAIN
    _code: dict[tuple[str, ...], array] = field(default_factory=dict)

    def new(self, width: int, per_sequence: bool = False, space: Space = Space.SCRATCH) -> Value:
        return Value(Block(self, width, per_sequence, space), 0, width)

    def call(self, kernel: str, *arguments: Any) -> None:
        blocks = [one.block for one in arguments if isinstance(one, Value)]
        for part in (one.name for one in arguments if isinstance(one, Part)):  # a loop goes back to them
            blocks += [block for call in self.calls if call.part == part for block in call.blocks]
        self.calls.append(Call(kernel, arguments, self._part, blocks))

    @contextmanager
    def part(self, name: str) -> Iterator[Part]:
        """The calls made inside are run only where `name` is asked for."""
        outer, self._part = self._part, name
        yield Part(self, name)
        self._part = outer

    def code(self, *parts: str) -> int:
        """Where the interpreter finds these parts' calls. The first use of any code loads the kernels."""
        if parts not in self._code:
            words: list[int] = []
            for call in (call for call in self.calls if call.part in parts):
                own = as_words(call.arguments)
                words += [LIBRARY.address_of(call.kernel), len(own) // 2, *own]
            self._code.setdefault(parts, array("q", [*words, 0]))  # another thread's may be in use
        return self._code[parts].buffer_info()[0]


def outlast(value: Value) -> Value:
    """Keep a value after its program has run, for a decoder or for Python to read."""
    value.block.space = Space.SUMMARY if value.block.per_sequence else Space.SOURCE
    return value


def as_words(given: tuple[Any, ...]) -> list[int]:
    """A register and an offset for each word of these arguments. Their arrays must outlive their use."""
    words: list[int] = []
    for one in given:
        if isinstance(one, Register):
            words += one.number, 0
        elif isinstance(one, np.ndarray):
            words += ZERO, one.ctypes.data
        elif isinstance(one, int):
            words += ZERO, one
        elif isinstance(one, float):
            words += ZERO, *struct.unpack("q", struct.pack("d", one))
        elif isinstance(one, Value):
            space, offset = one.block.space, FLOAT_BYTES * one.columns.start
            words += ADDRESSES[space].number, offset, STRIDES[space].number, 0, ZERO, one.width
        elif isinstance(one, Part):
            words += ZERO, one.program.code(one.name)
        else:
            words += as_words(tuple(one))
    return words


def lay_out(*programs: Program) -> list[int]:
    """Give every block its columns, and return the width of each space."""
    for program in programs:
        _drop_unread_spreads(program)
        for block in (block for call in program.calls for block in call.blocks):
            if block.program is not program and block.space != Space.WORDS:
                outlast(Value(block, 0, block.width))
    widths = [0] * len(Space)
    for block in dict.fromkeys(block for one in programs for call in one.calls for block in call.blocks):
        if block.space not in (Space.SCRATCH, Space.SCORES):
            block.column = widths[block.space]
            widths[block.space] += block.room
    widths[Space.SCRATCH] = max(map(_share_scratch, programs), default=0)
    return widths


def _drop_unread_spreads(program: Program) -> None:
    """Those whose readers went to the rows of words instead. Only the call that writes one has its block."""
    uses = Counter(block for call in program.calls for block in call.blocks)
    unread = {
        one.block for one in program.spread_from if uses[one.block] == 1 and one.block.space == Space.SCRATCH
    }
    program.calls = [call for call in program.calls if unread.isdisjoint(call.blocks)]


def _share_scratch(program: Program) -> int:
    """Put each block in the first gap among those still needed, so that a whole pass stays in the cache."""
    last_uses = {block: index for index, call in enumerate(program.calls) for block in call.blocks}
    live: list[Block] = []
    width = 0
    for index, call in enumerate(program.calls):
        live = [block for block in live if last_uses[block] >= index]
        for block in call.blocks:
            if block.space == Space.SCRATCH and block not in live:
                block.column = 0
                for other in sorted(live, key=lambda other: other.column):
                    if block.column + block.room > other.column:
                        block.column = other.column + other.room
                live.append(block)
                width = max(width, block.column + block.room)
    return width


def aligned(rows: int, width: int) -> NDArray[np.float32]:
    """An unfilled matrix that starts at a cache line."""
    floats = np.empty(rows * width + LANES, np.float32)
    start = -floats.ctypes.data // FLOAT_BYTES % LANES
    return floats[start : start + rows * width].reshape(rows, width)
