"""The output layer after its product: the softmax, copying from the source, and shortlists."""

import math
from math import inf

from seqsmith.core.symbols import START
from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    fill,
    first,
    inlined,
    larger,
    largest,
    load,
    multiply_add,
    read,
    store,
    total,
    write,
)
from seqsmith.kernels.cpu.primitives import first_lane, lowest_bit, row_of
from seqsmith.runtime.cpu.arguments import SCORES_AT_ONCE, Batch, Floats, Integers, Matrix
from seqsmith.runtime.cpu.kernels.integers import input_scale
from seqsmith.runtime.cpu.kernels.softmax import later_peaks, log_mass, next_contenders

__all__ = ["choose_lists", "log_softmax", "mix_copies", "rescore", "score_listed"]

_ROUNDING = 1e-4  # more than float32 adds to a short product, as a share of its terms


@inlined
def _dot(left: int, right: int, width: int) -> float:
    sums, whole = fill(0.0), width - width % LANES
    if whole < width:
        sums = first(width - whole, load(left, whole) * load(right, whole), sums)
    for at in range(0, whole, LANES):
        sums = multiply_add(load(left, at), load(right, at), sums)
    return total(sums)


def log_softmax(rows: int, scores: Matrix) -> None:
    """In place."""
    for row in range(rows):
        logits = row_of(scores, row)
        peaks = later_peaks(logits, scores.width)
        peak = largest(larger(peaks, load(logits, 0)))
        shift = fill(log_mass(logits, scores.width, peak))
        for at in range(0, scores.width, LANES):
            store(logits, at, load(logits, at) - peak - shift)


def rescore(
    rows: int, scores: Matrix, hidden: Matrix, table: Matrix, biases: Matrix, error: float, size: float
) -> None:
    """Of logits from a product in int8, replace those that could be the best with what float32 gives.

    No row of the `table` is longer than `size` once it is rounded, or was moved further than `error`.
    """
    for row in range(rows):
        logits, inputs, depth = row_of(scores, row), row_of(hidden, row), hidden.width
        length, moved = (
            math.sqrt(_dot(inputs, inputs, depth)),
            math.sqrt(depth) * input_scale(inputs, depth) / 2,
        )
        peak = first_lane(largest(later_peaks(logits, scores.width)))
        bound = length * error + moved * size + _ROUNDING * (length * size + abs(peak))
        bar, start = fill(peak - 2 * bound), 0
        while start < scores.width:
            start, contenders = next_contenders(logits, start, scores.width, bar)
            while contenders and start + lowest_bit(contenders) < scores.width:
                symbol = start + lowest_bit(contenders)
                contenders &= contenders - 1
                weights, sums = row_of(table, symbol), fill(read(biases.address, symbol))
                for term in range(depth):  # in the order of `multiply`
                    sums = multiply_add(fill(read(inputs, term)), fill(read(weights, term)), sums)
                write(logits, symbol, first_lane(sums))
            start += SCORES_AT_ONCE


def mix_copies(
    rows: int, scores: Matrix, known: int, queries: Matrix, keys: Matrix, gates: Matrix, batch: Batch
) -> None:
    """Mix the pointer's probabilities into those of the `known` symbols. Later symbols can only be copied."""
    choices = batch.weights
    for row in range(rows):
        start, length = batch.starts[batch.owners[row]], batch.lengths[batch.owners[row]]
        continuing, generating = read(row_of(gates, row), 0), read(row_of(gates, row), 1)
        peak, previous = generating, START
        for at in range(length):
            choices[at] = _dot(row_of(queries, row), row_of(keys, start + at), keys.width)
            if previous == batch.tokens[row]:
                choices[at] += continuing
            peak, previous = max(peak, choices[at]), batch.source[start + at]
        mass = math.exp(generating - peak)
        for at in range(length):
            mass += math.exp(choices[at] - peak)
        log_probs, shift = row_of(scores, row), peak + math.log(mass)
        for at in range(0, known, LANES):
            store(log_probs, at, load(log_probs, at) + fill(generating - shift))
        for at in range(known, scores.width, LANES):
            store(log_probs, at, fill(-inf))
        for at in range(length):
            symbol = batch.source[start + at]
            old, copied = read(log_probs, symbol), choices[at] - shift
            write(log_probs, symbol, max(old, copied) + math.log(1 + math.exp(-abs(old - copied))))


def choose_lists(
    sequences: int,
    lists: Integers,
    width: int,
    common: int,
    per_token: int,
    candidates: Integers,
    votes: Floats,
    choices: int,
    tally: Floats,
    best: Floats,
    batch: Batch,
) -> None:
    """After the `common` symbols of each list, put the `per_token` symbols a token with the most votes.

    `lists` is `[sequences, width]`, and zero there. Each source symbol has `choices` candidates, with their
    votes. `tally`, with a place for each target symbol, is zero before and after.
    `best` is room for a list's votes.
    """
    for sequence in range(sequences):
        start, length = batch.starts[sequence], batch.lengths[sequence]
        own, room, count = sequence * width + common, min(per_token * length, width - common), 0
        for token in range(start, start + length):
            for at in range(batch.source[token] * choices, (batch.source[token] + 1) * choices):
                tally[candidates[at]] += votes[at]
        for token in range(start, start + length):
            for at in range(batch.source[token] * choices, (batch.source[token] + 1) * choices):
                symbol = candidates[at]
                earned, tally[symbol] = tally[symbol], 0
                if room and earned > (best[room - 1] if count == room else 0):
                    count = min(room, count + 1)
                    place = count - 1
                    while place and earned > best[place - 1]:
                        best[place], lists[own + place] = best[place - 1], lists[own + place - 1]
                        place -= 1
                    best[place], lists[own + place] = earned, symbol


def score_listed(
    rows: int, scores: Matrix, common: int, hidden: Matrix, table: Matrix, lists: Integers, owners: Integers
) -> None:
    """The logits of each sequence's own symbols. A row of `table` holds a symbol's weights, then its bias."""
    for row in range(rows):
        for place in range(common, scores.width):
            symbol, logit = lists[owners[row] * scores.width + place], -inf
            if symbol:
                weights = row_of(table, symbol)
                logit = _dot(row_of(hidden, row), weights, hidden.width) + read(weights, hidden.width)
            write(row_of(scores, row), place, logit)
