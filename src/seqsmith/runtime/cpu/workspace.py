"""A network that is ready to run, and the memory in which one thread runs it."""

import sys
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import Runner, choose_threads
from seqsmith.data.batching import Indices
from seqsmith.kernels.cpu import LANES
from seqsmith.runtime.cpu.arguments import HEADS_AT_ONCE, MOST_ARGUMENTS, SCORES_AT_ONCE, Matrix, padded
from seqsmith.runtime.cpu.kernels import LIBRARY
from seqsmith.runtime.cpu.program import (
    ADDRESSES,
    ALL_LENGTHS,
    ARGUMENTS,
    BATCH,
    CODE,
    EVERY_SEQUENCE,
    MAIN,
    MOST_ROWS,
    REGISTER_COUNT,
    REGISTERS,
    ROWS,
    SEQUENCES,
    STRIDES,
    SYMBOLS,
    Program,
    Register,
    Space,
    Value,
    aligned,
    as_words,
    lay_out,
)

ALL_SCORES = (ADDRESSES[Space.SCORES], STRIDES[Space.SCORES], SYMBOLS)  # as a `Matrix`

TOKENS_AT_ONCE = 288  # in a pass over whole sequences: about what stays in the cache
_SEQUENCES_IN_A_LOOP = 6  # at least, so that each step fills a tile

_READING = Program()
_READING.call(
    "control.read",
    SEQUENCES,
    ALL_LENGTHS,
    MOST_ROWS,
    *((ADDRESSES[space].number, STRIDES[space]) for space in (Space.SOURCE, Space.SUMMARY)),
    EVERY_SEQUENCE,
    BATCH,
    CODE,
    REGISTERS,
    ARGUMENTS,
)


def _stride(width: int) -> int:
    """An odd number of cache lines, so that rows spread over the whole cache."""
    return padded(width) | LANES


def new_rows(count: int, width: int) -> tuple[NDArray[np.float32], Matrix]:
    """Unfilled rows with room for a kernel to overrun them: as an array, and as an argument."""
    rows = aligned(count, padded(width))
    return rows[:, :width], Matrix(rows.ctypes.data, rows.strides[0], width)


def call_kernel(kernel: str, *arguments: Any, registers: Sequence[int] = (0,)) -> None:
    """Run one kernel. Without `registers`, its arguments are numbers, arrays and tuples of those."""
    words = iter(as_words(arguments))
    resolved = array("q", [registers[number] + offset for number, offset in zip(words, words, strict=True)])
    LIBRARY.entry(kernel)(resolved.buffer_info()[0])


class Layout:
    """Programs that share their spaces."""

    def __init__(self, *programs: Program) -> None:
        self.widths = lay_out(*programs)
        self.strides = list(map(_stride, self.widths))
        self._fills = {block: fill for program in programs for block, fill in program.by_position.items()}
        self._positions = aligned(0, self.strides[Space.POSITIONS])

    def position_table(self, length: int) -> NDArray[np.float32]:
        """The space POSITIONS, with at least this many rows."""
        table = self._positions
        if len(table) < length:
            table = aligned(2 * length, table.shape[1])
            positions = np.arange(len(table), dtype=np.float32)[:, None]
            for block, fill in self._fills.items():
                table[:, block.column : block.column + block.width] = fill(positions)
            self._positions = table
        return table


class CompiledNetwork(Runner):
    """The base of the engine's networks. A subclass passes on its arguments, to build copies from."""

    def __init__(self, threads: int | None, *arguments: Any) -> None:
        self._arguments, self._threads = arguments, threads

    @property
    def threads(self) -> int:  # type: ignore[override]
        """Those asked for; or else PyTorch's, if the program uses that too."""
        pytorch_threads = getattr(sys.modules.get("torch"), "get_num_threads", None)
        return choose_threads(self._threads or (pytorch_threads and pytorch_threads()))

    def __reduce__(self) -> tuple[Any, ...]:
        """Its code holds addresses, which mean nothing in a copy."""
        return type(self), (*self._arguments, self._threads)


class Workspace:
    """The registers of one run, and the arrays that they point to."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.registers = np.zeros(REGISTER_COUNT + MOST_ARGUMENTS, np.int64)
        self._arrays: dict[int, NDArray] = {}  # by register, to keep them alive
        self._longest = 0
        self.spaces: dict[Space, NDArray[np.float32]] = {}
        self.point(REGISTERS, self.registers)
        self.point(ARGUMENTS, self.registers[REGISTER_COUNT:])

    def __getitem__(self, register: Register) -> int:
        return self.registers.item(register.number)

    def __setitem__(self, register: Register, number: int) -> None:
        self.registers[register.number] = number

    def point(self, register: Register, to: NDArray) -> None:
        if self._arrays.get(register.number) is not to:
            self._arrays[register.number], self.registers[register.number] = to, to.ctypes.data

    def allot(self, size: int, *registers: Register) -> None:
        """Point each register to at least so many integers. If it has to move, what it held is lost."""
        for register in registers:
            if len(self._arrays.get(register.number, ())) < size:
                self.point(register, np.zeros(size, np.int64))

    def fill(self, register: Register, values: NDArray[np.integer]) -> None:
        """Point the register to a copy of these integers."""
        self.allot(values.size, register)
        self._arrays[register.number][: values.size] = values.ravel()

    def describe(self, **fields: NDArray[np.integer]) -> None:
        """Set these fields of the `Batch`."""
        for name, values in fields.items():
            self.fill(getattr(BATCH, name), values)

    def _use(self, space: Space, matrix: NDArray[np.float32]) -> None:
        self.point(ADDRESSES[space], matrix)
        self[STRIDES[space]] = matrix.shape[1] * matrix.itemsize

    def _start_at(self, space: Space, row: int) -> None:
        self.point(ADDRESSES[space], self.spaces[space][row:] if row else self.spaces[space])

    def reserve(self, space: Space, rows: int) -> None:
        """Make a space hold at least so many rows. If it has to grow, what it held is lost."""
        stride = (
            _stride(self[SYMBOLS] + SCORES_AT_ONCE) if space is Space.SCORES else self._layout.strides[space]
        )
        held = self.spaces.get(space)
        if held is None or len(held) < rows or held.shape[1] < stride:
            self.spaces[space] = aligned(rows, stride)
            self._use(space, self.spaces[space])

    def view(self, value: Value, rows: int) -> NDArray[np.float32]:
        """The first rows of a value, to read or to fill."""
        return self.spaces[value.block.space][:rows, value.columns]

    def allow_length(self, length: int) -> None:
        """Make room for sources and outputs of so many tokens."""
        if length > self._longest:
            self._longest = max(length, 2 * self._longest, 64)
            self._use(Space.POSITIONS, self._layout.position_table(self._longest))
            self.point(BATCH.visible, np.empty(self._longest + LANES, np.int64))
            self.point(BATCH.weights, np.empty(HEADS_AT_ONCE * (self._longest + 2 * LANES), np.float32))

    def call(self, kernel: str, *arguments: Any) -> None:
        call_kernel(kernel, *arguments, registers=self.registers.tolist())

    def run(self, program: Program, rows: int, parts: Sequence[str] = (MAIN,)) -> None:
        self.reserve(Space.SCRATCH, rows)
        self[ROWS] = rows
        self.enter(program.code(*parts))

    def enter(self, code: int) -> None:
        """Run code on the registers as they are."""
        words = array("q", (code, self[REGISTERS], self[ARGUMENTS]))
        LIBRARY.entry("control.run")(words.buffer_info()[0])

    def read_words(self, inputs: Value, vectors: NDArray[np.float32]) -> None:
        """Run the program of `inputs`, a value in WORDS, on a vector for each word."""
        self.reserve(Space.WORDS, len(vectors))
        self.view(inputs, len(vectors))[:] = vectors
        for start in reversed(range(0, len(vectors), TOKENS_AT_ONCE)):  # which ends at the first row
            self._start_at(Space.WORDS, start)
            self.run(inputs.program, min(TOKENS_AT_ONCE, len(vectors) - start))

    def read_sequences(
        self,
        program: Program,
        ids: NDArray[np.integer],
        lengths: Indices,
        given: Mapping[Value, NDArray] | None = None,
    ) -> None:
        """Run a program over packed sequences, the longest first, and make them the source of later steps.

        `given` fills values that `outlast` the program, with a row for each token or sequence.
        """
        sizes, count = lengths.tolist(), len(lengths)
        if not count or sizes[-1] < 1 or sizes != sorted(sizes, reverse=True) or sum(sizes) != len(ids):
            raise ValueError("the sequences are empty, out of order, or not as long as they are said to be")
        rows = min(len(ids), max(TOKENS_AT_ONCE, sizes[0] * (_SEQUENCES_IN_A_LOOP if program.loops else 1)))
        self.allow_length(sizes[0])
        for space, size in ((Space.SCRATCH, rows), (Space.SOURCE, len(ids)), (Space.SUMMARY, count)):
            self.reserve(space, size)
        for value, numbers in (given or {}).items():
            self.view(value, count if value.block.per_sequence else len(ids))[:] = numbers
        self.allot(rows, BATCH.tokens, BATCH.positions, BATCH.owners)
        self.allot(count, BATCH.starts, BATCH.lengths, EVERY_SEQUENCE)
        self.fill(BATCH.source, ids)
        self.fill(ALL_LENGTHS, lengths)
        self[SEQUENCES], self[MOST_ROWS], self[CODE] = count, rows, program.code(MAIN)
        self.enter(_READING.code(MAIN))
