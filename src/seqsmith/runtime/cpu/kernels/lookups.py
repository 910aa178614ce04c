"""Kernels that fetch other rows: embeddings, neighbours, a decoder's past, and summaries of sequences."""

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import fill, larger, load, multiply_add, read, store, write
from seqsmith.kernels.cpu.primitives import copy_row, row_of
from seqsmith.runtime.cpu.arguments import Batch, Floats, Integers, Matrix, Pooling

__all__ = ["add_rows", "follow", "keep", "look_up", "neighbour", "pool", "recall", "spell"]

_MEAN, _MAX, _FIRST, _LAST = map(int, (Pooling.MEAN, Pooling.MAX, Pooling.FIRST, Pooling.LAST))


def look_up(
    rows: int, out: Matrix, table: Matrix, indices: Integers, size: int, otherwise: int, factor: float
) -> None:
    """`table[indices] * factor`. An index outside the table's `size` rows reads the row `otherwise`."""
    factors = fill(factor)
    for row in range(rows):
        origin, to = row_of(table, indices[row] if 0 <= indices[row] < size else otherwise), row_of(out, row)
        for at in range(0, out.width, LANES):
            store(to, at, load(origin, at) * factors)


def add_rows(
    rows: int, out: Matrix, table: Matrix, offsets: Integers, indices: Integers, weights: Floats
) -> None:
    """The weighted sum of the table's rows at the `indices` from each offset to the next."""
    for row in range(rows):
        to = row_of(out, row)
        for at in range(0, out.width, LANES):
            store(to, at, fill(0.0))
        for term in range(offsets[row], offsets[row + 1]):
            origin, weight = row_of(table, indices[term]), fill(weights[term])
            for at in range(0, out.width, LANES):
                store(to, at, multiply_add(weight, load(origin, at), load(to, at)))


def spell(words: int, out: Matrix, table: Matrix, ids: Integers, lengths: Integers) -> None:
    """For each word, a convolution over four characters, from the one before on, and its maximum with 0.

    Row `4 * id + tap` of the table is what a character adds at that tap. Id 0 is none, and adds zeros.
    """
    start = 0
    for word in range(words):
        to, end = row_of(out, word), start + lengths[word]
        for at in range(0, out.width, LANES):
            store(to, at, fill(0.0))
        for own in range(start, end):
            a, b = row_of(table, 4 * (ids[own - 1] if own > start else 0)), row_of(table, 4 * ids[own] + 1)
            c = row_of(table, 4 * (ids[own + 1] if own + 1 < end else 0) + 2)
            d = row_of(table, 4 * (ids[own + 2] if own + 2 < end else 0) + 3)
            for at in range(0, out.width, LANES):
                store(to, at, larger(load(to, at), (load(a, at) + load(b, at)) + (load(c, at) + load(d, at))))
        start = end


def neighbour(rows: int, out: Matrix, source: Matrix, shift: int, outside: Matrix, batch: Batch) -> None:
    """The source's row at each row's position plus `shift`; beyond its ends, `outside`."""
    for row in range(rows):
        owner, position = batch.owners[row], batch.positions[row] + shift
        inside = 0 <= position < batch.lengths[owner]
        origin = row_of(source, batch.starts[owner] + position) if inside else outside.address
        copy_row(row_of(out, row), origin, out.width)


def keep(rows: int, state: Matrix, inputs: Matrix, cells: Integers) -> None:
    """Write each row to its cell."""
    for row in range(rows):
        copy_row(row_of(state, cells[row]), row_of(inputs, row), state.width)


def recall(rows: int, out: Matrix, state: Matrix, steps: int, initial: Matrix, batch: Batch) -> None:
    """What each hypothesis kept some steps ago; before its start, its sequence's row of `initial`."""
    for row in range(rows):
        origin = row_of(initial, batch.owners[row])
        if steps <= batch.positions[row]:
            cell = batch.cells[row]
            for _ in range(steps):
                cell = batch.earlier[cell]
            origin = row_of(state, cell)
        copy_row(row_of(out, row), origin, out.width)


def follow(
    rows: int,
    out: Matrix,
    source: Matrix,
    places: Matrix,
    lowest: int,
    highest: int,
    outside: Matrix,
    batch: Batch,
) -> None:
    """The source's row at a cursor, which each token from `lowest` to `highest` moves on; then `outside`.

    `places` keeps the cursor of each cell.
    """
    for row in range(rows):
        cell, owner = batch.cells[row], batch.owners[row]
        place = int(read(row_of(places, batch.earlier[cell]), 0)) if batch.positions[row] else 0
        place += lowest <= batch.tokens[row] <= highest
        write(row_of(places, cell), 0, place)
        origin = (
            row_of(source, batch.starts[owner] + place) if place < batch.lengths[owner] else outside.address
        )
        copy_row(row_of(out, row), origin, out.width)


def pool(sequences: int, out: Matrix, source: Matrix, kind: int, starts: Integers, lengths: Integers) -> None:
    """One row for each sequence."""
    for sequence in range(sequences):
        start, length = starts[sequence], lengths[sequence]
        if kind == _FIRST or kind == _LAST:  # noqa: SIM109 - quicker to compile
            start, length = start + (length - 1 if kind == _LAST else 0), 1
        divisor = fill(length if kind == _MEAN else 1)
        for at in range(0, out.width, LANES):
            pooled = load(row_of(source, start), at)
            for token in range(start + 1, start + length):
                values = load(row_of(source, token), at)
                pooled = larger(pooled, values) if kind == _MAX else pooled + values
            store(row_of(out, sequence), at, pooled / divisor)
