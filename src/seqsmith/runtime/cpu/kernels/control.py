"""The kernels that run programs: once, over some sequences at a time, or over their positions.

Code is a list of calls, ended by a zero. A call is a kernel's address, the number of its arguments, and for
each of them a register and an offset, which add up to it.
"""

from seqsmith.kernels.cpu.lanes import inlined
from seqsmith.kernels.cpu.primitives import (
    address_of,
    copy_row,
    enter,
    row_of,
)
from seqsmith.runtime.cpu.arguments import (
    ROWS,
    SEQUENCES,
    Advancing,
    Batch,
    Integers,
    Matrix,
)

__all__ = ["read", "run", "scan"]


@inlined
def interpret(code: Integers, registers: Integers, arguments: Integers) -> None:
    at = 0
    while code[at]:
        count = code[at + 1]
        for index in range(count):
            arguments[index] = registers[code[at + 2 + 2 * index]] + code[at + 3 + 2 * index]
        enter(code[at], address_of(arguments))
        at += 2 + 2 * count


def run(code: Integers, registers: Integers, arguments: Integers) -> None:
    interpret(code, registers, arguments)


def read(
    sequences: int,
    lengths: Integers,
    most_rows: int,
    by_token: Advancing,
    by_sequence: Advancing,
    every_sequence: Integers,
    batch: Batch,
    code: Integers,
    registers: Integers,
    arguments: Integers,
) -> None:
    """Run code over the tokens of `batch.source`, for as many whole sequences at a time as fit in the rows.

    Afterwards, the batch has the starts and the lengths of them all.
    """
    first = token = 0
    while first < sequences:
        count = rows = 0
        while first + count < sequences and rows + lengths[first + count] <= most_rows:
            batch.starts[count], batch.lengths[count] = rows, lengths[first + count]
            for position in range(batch.lengths[count]):
                batch.tokens[rows] = batch.source[token + rows]
                batch.positions[rows], batch.owners[rows] = position, count
                rows += 1
            every_sequence[count] = count
            count += 1
        registers[ROWS], registers[SEQUENCES] = rows, count
        interpret(code, registers, arguments)
        registers[by_token.register] += rows * by_token.stride
        registers[by_sequence.register] += count * by_sequence.stride
        first, token = first + count, token + rows
    registers[by_token.register] -= token * by_token.stride
    registers[by_sequence.register] -= sequences * by_sequence.stride
    registers[SEQUENCES], start = sequences, 0
    for sequence in range(sequences):
        batch.starts[sequence], batch.lengths[sequence] = start, lengths[sequence]
        start += lengths[sequence]


def scan(
    sequences: int,
    out: Matrix,
    inputs: Matrix,
    by_word: int,
    step_inputs: Matrix,
    step_out: Matrix,
    backward: int,
    batch: Batch,
    first_code: Integers,
    code: Integers,
    registers: Integers,
    arguments: Integers,
) -> None:
    """Run code for each position, with a row for each sequence that reaches it. The longest are first.

    `inputs` has a row for each token or, if `by_word`, for each token's id.
    """
    running, starts, lengths = sequences, batch.starts, batch.lengths
    for step in range(lengths[0]):
        while lengths[running - 1] <= step:
            running -= 1
        for row in range(running):
            token = starts[row] + (lengths[row] - 1 - step if backward else step)
            origin = row_of(inputs, batch.tokens[token] if by_word else token)
            copy_row(row_of(step_inputs, row), origin, inputs.width)
        registers[SEQUENCES] = running
        interpret(code if step else first_code, registers, arguments)
        for row in range(running):
            token = starts[row] + (lengths[row] - 1 - step if backward else step)
            copy_row(row_of(out, token), row_of(step_out, row), out.width)
    registers[SEQUENCES] = sequences
