"""A network that is ready to run, and the memory in which one thread runs it."""

import sys
from array import array
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import Runner, choose_threads
from seqsmith.data.batching import Indices
from seqsmith.kernels.cpu import LANES
from seqsmith.runtime.cpu.arguments import MOST_ARGUMENTS, SCORES_AT_ONCE, padded
from seqsmith.runtime.cpu.kernels import LIBRARY
from seqsmith.runtime.cpu.program import (
    ADDRESSES,
    ARGUMENTS,
    BATCH,
    EVERY_SEQUENCE,
    MAIN,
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


def _stride(width: int) -> int:
    """An odd number of cache lines, so that rows spread over the whole cache."""
    return padded(width) | LANES


class Layout:
    """Programs that share their spaces."""

    def __init__(self, *programs: Program) -> None:
        self.widths = lay_out(*programs)
        self._fills = {block: fill for program in programs for block, fill in program.by_position.items()}
        self._positions = aligned(0, _stride(self.widths[Space.POSITIONS]))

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

    def describe(self, **fields: NDArray[np.integer]) -> None:
        """Set these fields of the `Batch`."""
        for name, values in fields.items():
            self.point(getattr(BATCH, name), np.ascontiguousarray(values, np.int64))

    def _use(self, space: Space, matrix: NDArray[np.float32]) -> None:
        self.point(ADDRESSES[space], matrix)
        self[STRIDES[space]] = matrix.shape[1] * matrix.itemsize

    def _start_at(self, space: Space, row: int) -> None:
        self.point(ADDRESSES[space], self.spaces[space][row:] if row else self.spaces[space])

    def reserve(self, space: Space, rows: int) -> None:
        """Make a space hold at least so many rows. If it has to grow, what it held is lost."""
        stride = _stride(
            self[SYMBOLS] + SCORES_AT_ONCE if space == Space.SCORES else self._layout.widths[space]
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
            self.point(BATCH.weights, np.empty(self._longest + LANES, np.float32))

    def call(self, kernel: str, *arguments: Any) -> None:
        words, registers = iter(as_words(arguments)), self.registers.tolist()
        resolved = array(
            "q", [registers[number] + offset for number, offset in zip(words, words, strict=True)]
        )
        LIBRARY.entry(kernel)(resolved.buffer_info()[0])

    def run(self, program: Program, rows: int, parts: Sequence[str] = (MAIN,)) -> None:
        self.reserve(Space.SCRATCH, rows)
        self[ROWS] = rows
        self.call("control.run", program.code(*parts), REGISTERS, ARGUMENTS)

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
        if (
            not len(lengths)
            or lengths[-1] < 1
            or (lengths[1:] > lengths[:-1]).any()
            or lengths.sum() != len(ids)
        ):
            raise ValueError("the sequences are empty, out of order, or not as long as they are said to be")
        self.allow_length(int(lengths[0]))
        self.reserve(Space.SOURCE, len(ids))
        self.reserve(Space.SUMMARY, len(lengths))
        for value, numbers in (given or {}).items():
            self.view(value, len(lengths) if value.block.per_sequence else len(ids))[:] = numbers
        everyone = np.arange(len(lengths), dtype=np.int64)
        self.point(EVERY_SEQUENCE, everyone)
        starts, owners = lengths.cumsum() - lengths, everyone.repeat(lengths)
        positions = np.arange(len(ids)) - starts[owners]
        at_once = max(TOKENS_AT_ONCE, _SEQUENCES_IN_A_LOOP * int(lengths[0]) * program.loops)
        cuts = dict.fromkeys([*owners[::at_once].tolist(), len(lengths)])
        for first, end in reversed(list(pairwise(cuts))):  # which leaves the spaces at their first rows
            rows = slice(starts[first], starts[end - 1] + lengths[end - 1])
            self.describe(tokens=ids[rows], positions=positions[rows], owners=owners[rows] - first)
            self.describe(starts=starts[first:end] - rows.start, lengths=lengths[first:end])
            self._start_at(Space.SOURCE, rows.start)
            self._start_at(Space.SUMMARY, first)
            self[SEQUENCES] = end - first
            self.run(program, rows.stop - rows.start)
        self.describe(starts=starts, lengths=lengths, source=ids)
        self[SEQUENCES] = len(lengths)
