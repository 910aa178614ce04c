"""The steps of recurrent networks: the cells' gates, and the attention of one query for each sequence."""

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES, Integers, Matrix
from seqsmith.kernels.cpu.lanes import fill, load, multiply_add, read, store, total, write
from seqsmith.kernels.cpu.primitives import row_of, sigmoid, tanh
from seqsmith.kernels.cpu.softmax import softmax_row

__all__ = ["attend", "attend_back", "gru", "lstm", "lstm_backward"]


def lstm(rows: int, out: Matrix, cells: Matrix, shown: Matrix, gates: Matrix, old_cells: Matrix) -> None:
    """The gates admit, forget, hold the candidate, and emit. They are activated in place.

    `shown` keeps the tanh of the new cells.
    """
    width = out.width
    for row in range(rows):
        own = row_of(gates, row)
        for at in range(0, 4 * width, LANES):
            store(own, at, tanh(load(own, at)) if 2 * width <= at < 3 * width else sigmoid(load(own, at)))
        for at in range(0, width, LANES):
            kept = load(own, width + at) * load(row_of(old_cells, row), at)
            cell = multiply_add(load(own, at), load(own, 2 * width + at), kept)
            squashed = tanh(cell)
            store(row_of(cells, row), at, cell)
            store(row_of(shown, row), at, squashed)
            store(row_of(out, row), at, load(own, 3 * width + at) * squashed)


def lstm_backward(
    rows: int,
    gate_grads: Matrix,
    old_cell_grads: Matrix,
    out_grads: Matrix,
    cell_grads: Matrix,
    shown: Matrix,
    gates: Matrix,
    old_cells: Matrix,
) -> None:
    width, one = shown.width, fill(1.0)
    for row in range(rows):
        own, to = row_of(gates, row), row_of(gate_grads, row)
        for at in range(0, width, LANES):
            admit, forget = load(own, at), load(own, width + at)
            candidate, emit = load(own, 2 * width + at), load(own, 3 * width + at)
            squashed, out_grad = load(row_of(shown, row), at), load(row_of(out_grads, row), at)
            grad = load(row_of(cell_grads, row), at) + out_grad * emit * (one - squashed * squashed)
            store(to, at, grad * candidate * admit * (one - admit))
            store(to, width + at, grad * load(row_of(old_cells, row), at) * forget * (one - forget))
            store(to, 2 * width + at, grad * admit * (one - candidate * candidate))
            store(to, 3 * width + at, out_grad * squashed * emit * (one - emit))
            store(row_of(old_cell_grads, row), at, grad * forget)


def gru(
    rows: int,
    out: Matrix,
    gates: Matrix,
    from_state: Matrix,
    old: Matrix,
    gate_grads: Matrix,
    from_state_grads: Matrix,
    old_grads: Matrix,
) -> None:
    """The gates reset, keep and hold the candidate. The input's share of them is activated in place.

    Given somewhere to write gradients, this is the backward pass, where `out` holds its own.
    """
    width, one = out.width, fill(1.0)
    for row in range(rows):
        own, other = row_of(gates, row), row_of(from_state, row)
        for at in range(0, 0 if gate_grads.address else 2 * width, LANES):
            store(own, at, sigmoid(load(own, at) + load(other, at)))
        for at in range(0, width, LANES):
            reset, keep, candidate = load(own, at), load(own, width + at), load(own, 2 * width + at)
            remembered, before = load(other, 2 * width + at), load(row_of(old, row), at)
            if not gate_grads.address:
                candidate = tanh(multiply_add(reset, remembered, candidate))
                store(own, 2 * width + at, candidate)
                store(row_of(out, row), at, multiply_add(keep, before - candidate, candidate))
                continue
            grad = load(row_of(out, row), at)
            of_candidate = grad * (one - keep) * (one - candidate * candidate)
            for to in (row_of(gate_grads, row), row_of(from_state_grads, row)):
                store(to, at, of_candidate * remembered * reset * (one - reset))
                store(to, width + at, grad * (before - candidate) * keep * (one - keep))
            store(row_of(gate_grads, row), 2 * width + at, of_candidate)
            store(row_of(from_state_grads, row), 2 * width + at, of_candidate * reset)
            store(row_of(old_grads, row), at, grad * keep)


def attend(
    rows: int,
    out: Matrix,
    addend: Matrix,
    queries: Matrix,
    keys: Matrix,
    values: Matrix,
    sequences: Integers,
    key_offsets: Integers,
    first_row: int,
    scores: Matrix,
    weights: Matrix,
    scale: float,
) -> None:
    """Each query attends to its sequence's keys, and leaves its weights in `scores` from `first_row` on.

    The backward pass has the same form. It gives the `weights`, with gradients as queries and with keys and
    values exchanged, and gets the gradients of the queries and the scores.
    """
    for row in range(rows):
        start = key_offsets[sequences[row]]
        length, own = key_offsets[sequences[row] + 1] - start, row_of(scores, first_row + row)
        for key in range(length):
            sums = fill(0.0)
            for at in range(0, keys.width, LANES):
                sums = multiply_add(load(row_of(queries, row), at), load(row_of(keys, start + key), at), sums)
            write(own, key, total(sums))
        if weights.address:
            known, mean = row_of(weights, first_row + row), 0.0
            for key in range(length):
                mean += read(own, key) * read(known, key)
            for key in range(length):
                write(own, key, (read(own, key) - mean) * read(known, key) * scale)
        else:
            softmax_row(own, length, scale)
        for at in range(0, out.width, LANES):
            sums = load(row_of(addend, row), at) if addend.address else fill(0.0)
            for key in range(length):
                sums = multiply_add(fill(read(own, key)), load(row_of(values, start + key), at), sums)
            store(row_of(out, row), at, sums)


def attend_back(
    sequences: int,
    out: Matrix,
    addend: Matrix,
    vectors: Matrix,
    weights: Matrix,
    query_rows: Integers,
    query_offsets: Integers,
    key_offsets: Integers,
) -> None:
    """For each key, add up the vectors of all steps of its sequence, times the key's weight at each.

    `query_rows` gives the time-major row of each packed query.
    """
    for sequence in range(sequences):
        for key in range(key_offsets[sequence], key_offsets[sequence + 1]):
            column = FLOAT_BYTES * (key - key_offsets[sequence])
            for at in range(0, out.width, LANES):
                sums = load(row_of(addend, key), at) if addend.address else fill(0.0)
                for query in range(query_offsets[sequence], query_offsets[sequence + 1]):
                    weight = fill(read(row_of(weights, query_rows[query]) + column, 0))
                    sums = multiply_add(weight, load(row_of(vectors, query_rows[query]), at), sums)
                store(row_of(out, key), at, sums)
