"""The kernels that run programs: once, over the positions of a batch, or under beam search.

Code is a list of calls, ended by a zero. A call is a kernel's address, the number of its arguments, and for
each of them a register and an offset, which add up to it.
"""

from math import inf

from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import fill, inlined, larger, load, read, write
from seqsmith.kernels.cpu.primitives import (
    address_of,
    copy_row,
    enter,
    lanes_above,
    lowest_bit,
    row_of,
)
from seqsmith.runtime.cpu.arguments import (
    ROWS,
    SCORES_AT_ONCE,
    SEQUENCES,
    Batch,
    Candidates,
    Found,
    Integers,
    Matrix,
    Rules,
    Slots,
)

__all__ = ["run", "scan", "search"]

_STEPS_IN_A_CALL = 64  # Python can be interrupted between calls
_ROUNDING = 1e-6


@inlined
def _interpret(code: Integers, registers: Integers, arguments: Integers) -> None:
    at = 0
    while code[at]:
        count = code[at + 1]
        for index in range(count):
            arguments[index] = registers[code[at + 2 + 2 * index]] + code[at + 3 + 2 * index]
        enter(code[at], address_of(arguments))
        at += 2 + 2 * count


def run(code: Integers, registers: Integers, arguments: Integers) -> None:
    _interpret(code, registers, arguments)


def scan(
    sequences: int,
    out: Matrix,
    inputs: Matrix,
    step_inputs: Matrix,
    step_out: Matrix,
    backward: int,
    starts: Integers,
    lengths: Integers,
    code: Integers,
    registers: Integers,
    arguments: Integers,
) -> None:
    """Run code for each position, with a row for each sequence that reaches it. The longest are first."""
    running = sequences
    for step in range(lengths[0]):
        while lengths[running - 1] <= step:
            running -= 1
        for row in range(running):
            token = starts[row] + (lengths[row] - 1 - step if backward else step)
            copy_row(row_of(step_inputs, row), row_of(inputs, token), inputs.width)
        registers[SEQUENCES] = running
        _interpret(code, registers, arguments)
        for row in range(running):
            token = starts[row] + (lengths[row] - 1 - step if backward else step)
            copy_row(row_of(out, token), row_of(step_out, row), out.width)
    registers[SEQUENCES] = sequences


@inlined
def _offer(best: Candidates, count: int, log_probs: int, symbols: int, total: float, parent: int) -> None:
    """Put one hypothesis's continuations among the `count` best, where they beat those already there."""
    worst = best.totals[count - 1]
    bar = fill(worst - total - _ROUNDING * (1 - worst))
    for start in range(0, symbols, SCORES_AT_ONCE):
        peaks, contenders = fill(-inf), 0
        for offset in range(0, SCORES_AT_ONCE, LANES):
            peaks = larger(load(log_probs, start + offset), peaks)
        if lanes_above(peaks, bar):
            for offset in range(0, SCORES_AT_ONCE, LANES):
                contenders |= lanes_above(load(log_probs, start + offset), bar) << offset
        while contenders:
            symbol = start + lowest_bit(contenders)
            contenders &= contenders - 1
            reached, place = total + read(log_probs, symbol), count - 1
            if symbol < symbols and reached > worst:
                while place and reached > best.totals[place - 1]:
                    best.totals[place] = best.totals[place - 1]
                    best.parents[place], best.symbols[place] = (
                        best.parents[place - 1],
                        best.symbols[place - 1],
                    )
                    place -= 1
                best.totals[place], best.parents[place], best.symbols[place] = reached, parent, symbol
                worst = best.totals[count - 1]
                bar = fill(worst - total - _ROUNDING * (1 - worst))


@inlined
def _worst_place(found: Found, sequence: int, nbest: int) -> int:
    worst = sequence * nbest
    for place in range(worst + 1, worst + nbest):
        if found.scores[place] < found.scores[worst]:
            worst = place
    return worst


def search(
    sequences: int,
    scores: Matrix,
    batch: Batch,
    rules: Rules,
    slots: Slots,
    best: Candidates,
    found: Found,
    code: Integers,
    registers: Integers,
    arguments: Integers,
) -> None:
    """Take some steps of the search in `generation/beam.py`. It is over once the register ROWS is 0.

    The code leaves each row's log-probabilities in `scores`. A sequence that ends gives its slot to the next.
    """
    beam = rules.beam
    for _ in range(_STEPS_IN_A_CALL):
        rows = 0
        for slot in range(slots.size):
            if slots.sequences[slot] < 0 and slots.waiting[0] < sequences:
                slots.sequences[slot], slots.positions[slot], slots.beams[slot] = slots.waiting[0], 0, 1
                slots.totals[slot * beam], slots.written[slot * rules.steps * beam] = 0, START
                slots.waiting[0] += 1
            for rank in range(slots.beams[slot]):
                cell = (slot * rules.steps + slots.positions[slot]) * beam + rank
                batch.cells[rows], batch.tokens[rows] = cell, slots.written[cell]
                batch.owners[rows], batch.positions[rows] = slots.sequences[slot], slots.positions[slot]
                rows += 1
        registers[ROWS] = rows
        if not rows:
            return
        _interpret(code, registers, arguments)

        row = 0
        for slot in range(slots.size):
            sequence, position, running = slots.sequences[slot], slots.positions[slot], slots.beams[slot]
            if not running:
                continue
            # Enough that `beam` of them are not END. A greedy search that meets END needs no runner-up.
            count, limit = 1 if beam == 1 else beam + running, rules.limits[sequence]
            for rank in range(count):
                best.totals[rank] = -inf
            for rank in range(running):
                log_probs = row_of(scores, row + rank)
                for symbol in range(UNKNOWN + 1):
                    if symbol != END or position < rules.min_length:
                        write(log_probs, symbol, -inf)
                symbols = END + 1 if position == limit else scores.width
                _offer(best, count, log_probs, symbols, slots.totals[slot * beam + rank], rank)
            row += running

            cells, kept = (slot * rules.steps + position) * beam, 0
            divisor = (position + 1.0) ** rules.length_penalty
            worst = _worst_place(found, sequence, rules.nbest)
            for rank in range(count):
                total, symbol, cell = best.totals[rank], best.symbols[rank], cells + best.parents[rank]
                if total == -inf or kept == beam:
                    break
                if symbol != END:
                    symbol = rules.lists[sequence * scores.width + symbol] if rules.has_lists else symbol
                    slots.written[cells + beam + kept], batch.earlier[cells + beam + kept] = symbol, cell
                    slots.totals[slot * beam + kept] = total
                    kept += 1
                elif rank < beam:
                    found.ended[sequence] += 1
                    if total / divisor > found.scores[worst]:
                        found.scores[worst], found.totals[worst] = total / divisor, total
                        found.lengths[worst] = position
                        for back in range(position):
                            found.tokens[worst * rules.steps + position - 1 - back] = slots.written[cell]
                            cell = batch.earlier[cell]
                        worst = _worst_place(found, sequence, rules.nbest)

            # What the best running hypothesis must beat, as in `beam_search`.
            least = found.scores[worst] * (limit + 1.0) ** rules.length_penalty
            if found.ended[sequence] >= beam:
                least = max(least, found.scores[worst] * divisor)
            if kept and slots.totals[slot * beam] > least:
                slots.positions[slot], slots.beams[slot] = position + 1, kept
            else:
                slots.sequences[slot], slots.beams[slot] = -1, 0
