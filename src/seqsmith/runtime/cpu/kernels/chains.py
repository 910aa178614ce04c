"""The loops over the tokens of a linear-chain CRF, which restate those of `generation/viterbi.py`."""

from math import inf

from numba import float32

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import fill, larger, load, multiply_add, read, store
from seqsmith.kernels.cpu.primitives import copy_row, row_of
from seqsmith.runtime.cpu.arguments import Integers, Matrix

__all__ = ["sweep", "trace"]


def trace(sequences: int, lengths: Integers, tags: Integers, totals: Matrix, links: Matrix) -> None:
    """Viterbi's algorithm. `totals` starts as each token's scores, and `links` is `[from, to]`."""
    first = 0
    for sequence in range(sequences):
        last = first + lengths[sequence] - 1
        for token in range(first, last):
            earlier, here = row_of(totals, token), row_of(totals, token + 1)
            for at in range(0, totals.width, LANES):
                best = fill(-inf)
                for tag in range(totals.width):
                    best = larger(best, fill(read(earlier, tag)) + load(row_of(links, tag), at))
                store(here, at, load(here, at) + best)
        for token in range(last, first - 1, -1):
            tags[token], highest = 0, float32(-inf)
            for tag in range(totals.width):
                reached = read(row_of(totals, token), tag)
                if token < last:
                    reached += read(row_of(links, tag), tags[token + 1])
                if reached > highest:
                    tags[token], highest = tag, reached
        first = last + 1


def sweep(
    sequences: int, lengths: Integers, backwards: int, messages: Matrix, weights: Matrix, links: Matrix
) -> None:
    """The message that reaches each token. The last row of `links` is the first token's."""
    first, width, direction = 0, messages.width, -1 if backwards else 1
    for sequence in range(sequences):
        token = first + lengths[sequence] - 1 if backwards else first
        copy_row(row_of(messages, token), row_of(links, width), width)
        for _ in range(1, lengths[sequence]):
            message, weight, mass = row_of(messages, token), row_of(weights, token), float32(0)
            token += direction
            for tag in range(width):
                mass += read(message, tag) * read(weight, tag)
            for at in range(0, width, LANES):
                sums = fill(0.0)
                for tag in range(width):
                    belief = read(message, tag) * read(weight, tag)
                    sums = multiply_add(fill(belief), load(row_of(links, tag), at), sums)
                store(row_of(messages, token), at, sums / fill(mass))
        first += lengths[sequence]
