"""Beam search over the code of any decoder."""

from math import inf
from typing import Any

from numba import float32

from seqsmith.core.symbols import END, START, UNKNOWN
from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    FLOATS,
    Lanes,
    fill,
    inlined,
    larger,
    largest,
    load,
    primitive,
    read,
    write,
)
from seqsmith.kernels.cpu.primitives import (
    first_lane,
    lowest_bit,
    row_of,
)
from seqsmith.runtime.cpu.arguments import (
    ROWS,
    SCORES_AT_ONCE,
    Batch,
    Candidates,
    Found,
    Integers,
    Matrix,
    Rules,
    Scores,
    Slots,
)
from seqsmith.runtime.cpu.kernels.control import interpret
from seqsmith.runtime.cpu.kernels.softmax import later_peaks, log_mass, next_contenders

__all__ = ["search"]

_STEPS_IN_A_CALL = 64  # Python can be interrupted between calls
_ROUNDING = 1e-6
_LOG_PROBABILITIES, _LOGITS = map(int, (Scores.LOG_PROBABILITIES, Scores.LOGITS))


@primitive(Lanes, Lanes, Lanes)
def _only_below(builder: Any, values: Any, bars: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", values, bars), values, FLOATS([-inf] * LANES))


@inlined
def _insert(best: Candidates, count: int, total: float, parent: int, symbol: int) -> None:
    """In its place among the `count` best, of which the last drops out."""
    place = count - 1
    while place and total > best.totals[place - 1]:
        best.totals[place] = best.totals[place - 1]
        best.parents[place], best.symbols[place] = best.parents[place - 1], best.symbols[place - 1]
        place -= 1
    best.totals[place], best.parents[place], best.symbols[place] = total, parent, symbol


@inlined
def _offer(
    best: Candidates,
    count: int,
    scores: int,
    width: int,
    total: float,
    parent: int,
    rules: Rules,
    position: int,
    limit: int,
) -> int:
    """Put one hypothesis's continuations among the `count` best, where they beat those already there.

    Returns their new count. An END adds one, so that `beam` others remain, unless the search is greedy.
    """
    peaks = later_peaks(scores, width)
    peak, mass = first_lane(largest(larger(peaks, load(scores, 0)))), float32(0)
    if rules.scores == _LOGITS:
        mass = log_mass(scores, width, fill(peak))
    elif rules.scores == _LOG_PROBABILITIES:
        peak = float32(0)
    for symbol in range(UNKNOWN + 1):
        if symbol != END or position < rules.min_length:
            write(scores, symbol, -inf)

    floor, symbols = -inf, END + 1 if position == limit else width
    if not parent and position < limit:  # nothing is there to beat yet, but `beam` symbols reach this
        for _ in range(rules.beam - 1):
            peaks = _only_below(peaks, largest(peaks))
        floor = first_lane(largest(peaks))
    start = 0
    while start < symbols:
        least = max(floor, best.totals[count - 1] - total + peak + mass)
        bar = fill(least - _ROUNDING * (1 + abs(least) + abs(peak) + mass))
        start, contenders = next_contenders(scores, start, symbols, bar)
        while contenders:
            symbol = start + lowest_bit(contenders)
            contenders &= contenders - 1
            reached = total + (read(scores, symbol) - peak - mass)
            if symbol < symbols and reached > best.totals[count - 1]:
                if symbol == END and rules.beam > 1:
                    count += 1
                _insert(best, count, reached, parent, symbol)
        start += SCORES_AT_ONCE
    return count


@inlined
def _worst_place(found: Found, sequence: int, nbest: int) -> int:
    worst = sequence * nbest
    for place in range(worst + 1, worst + nbest):
        if found.scores[place] < found.scores[worst]:
            worst = place
    return worst


@inlined
def _first_cell(slots: Slots, slot: int, position: int, beam: int) -> int:
    return (slot * slots.depth + position % slots.depth) * beam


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

    The code leaves each row's scores in `scores`. A sequence that ends gives its slot to the next.
    """
    beam = rules.beam
    for _ in range(_STEPS_IN_A_CALL):
        rows = 0
        for slot in range(slots.size):
            if slots.sequences[slot] < 0 and slots.waiting[0] < sequences:
                slots.sequences[slot], slots.positions[slot], slots.beams[slot] = slots.waiting[0], 0, 1
                slots.totals[slot * beam], slots.written[slot * rules.steps * beam] = 0, START
                slots.waiting[0] += 1
            position = slots.positions[slot]
            cells, tokens = _first_cell(slots, slot, position, beam), (slot * rules.steps + position) * beam
            for rank in range(slots.beams[slot]):
                batch.cells[rows], batch.tokens[rows] = cells + rank, slots.written[tokens + rank]
                batch.owners[rows], batch.positions[rows] = slots.sequences[slot], position
                rows += 1
        registers[ROWS] = rows
        if not rows:
            return
        interpret(code, registers, arguments)

        row = 0
        for slot in range(slots.size):
            sequence, position, running = slots.sequences[slot], slots.positions[slot], slots.beams[slot]
            if not running:
                continue
            count, limit = beam, rules.limits[sequence]
            for rank in range(count):
                best.totals[rank] = -inf
            for rank in range(running):
                total = slots.totals[slot * beam + rank]
                if total + _ROUNDING > best.totals[count - 1]:  # or else no continuation can matter
                    own = row_of(scores, row + rank)
                    count = _offer(best, count, own, scores.width, total, rank, rules, position, limit)
            row += running

            tokens, kept = (slot * rules.steps + position) * beam, 0
            cells = _first_cell(slots, slot, position, beam)
            next_cells = _first_cell(slots, slot, position + 1, beam)
            divisor = (position + 1.0) ** rules.length_penalty
            worst = _worst_place(found, sequence, rules.nbest)
            for rank in range(count):
                total, symbol, parent = best.totals[rank], best.symbols[rank], tokens + best.parents[rank]
                if total == -inf or kept == beam:
                    break
                if symbol != END:
                    symbol = rules.lists[sequence * scores.width + symbol] if rules.has_lists else symbol
                    slots.written[tokens + beam + kept], slots.parents[tokens + beam + kept] = symbol, parent
                    batch.earlier[next_cells + kept] = cells + best.parents[rank]
                    slots.totals[slot * beam + kept] = total
                    kept += 1
                elif rank < beam:
                    found.ended[sequence] += 1
                    if total / divisor > found.scores[worst]:
                        found.scores[worst], found.totals[worst] = total / divisor, total
                        found.lengths[worst] = position
                        for back in range(position):
                            found.tokens[worst * rules.steps + position - 1 - back] = slots.written[parent]
                            parent = slots.parents[parent]
                        worst = _worst_place(found, sequence, rules.nbest)

            # What the best running hypothesis must beat, as in `beam_search`.
            least = found.scores[worst] * (limit + 1.0) ** rules.length_penalty
            if found.ended[sequence] >= beam:
                least = max(least, found.scores[worst] * divisor)
            if kept and slots.totals[slot * beam] > least:
                slots.positions[slot], slots.beams[slot] = position + 1, kept
            else:
                slots.sequences[slot], slots.beams[slot] = -1, 0
