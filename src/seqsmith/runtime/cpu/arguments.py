"""The arguments of the engine's kernels, beside those that all kernels have."""

from enum import IntEnum
from typing import NamedTuple

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES as FLOAT_BYTES
from seqsmith.kernels.cpu.arguments import Doubles as Doubles
from seqsmith.kernels.cpu.arguments import Floats as Floats
from seqsmith.kernels.cpu.arguments import Integers as Integers
from seqsmith.kernels.cpu.arguments import Matrix as Matrix
from seqsmith.kernels.cpu.arguments import padded as padded

SCORES_AT_ONCE = 4 * LANES  # that the search reads, so their rows have that much to spare
HEADS_AT_ONCE = 4


class Function(IntEnum):
    """What is done to each number of one matrix."""

    COPY, RELU, GELU, TANH, SIGMOID = range(5)


class Operator(IntEnum):
    """What is done to each pair of numbers of two matrices."""

    ADD, SUBTRACT, MULTIPLY, MAXIMUM = range(4)


class Pooling(IntEnum):
    SUM, MEAN, MAX, FIRST, LAST = range(5)


class Scores(IntEnum):
    """What a decoder gives the search."""

    LOG_PROBABILITIES = 0
    LOGITS = 1
    RANKING = 2  # logits that need no softmax, since a greedy search is asked only for its tokens


class Advancing(NamedTuple):
    """The register with a matrix's address, which moves on by `stride` for each row that is done."""

    register: int
    stride: int


class Batch(NamedTuple):
    """What the rows of a running program are: the tokens of some sources, or the hypotheses of one step.

    A decoder keeps what later steps need in cells, one for each token of each hypothesis. Cells point to
    their predecessors, so hypotheses share their common past, and reordering a beam copies nothing.
    """

    tokens: Integers  # [rows]
    positions: Integers  # [rows]
    owners: Integers  # [rows]: the sequence of each
    cells: Integers  # [rows]
    earlier: Integers  # [cells]
    starts: Integers  # [sequences]: the row of each source's first token
    lengths: Integers  # [sequences]: of the sources
    source: Integers  # [source tokens]: their ids
    visible: Integers  # room for the rows that one query attends to
    weights: Floats  # room for the attention weights of HEADS_AT_ONCE heads


class Rules(NamedTuple):
    """The settings of a search."""

    beam: int
    nbest: int
    length_penalty: float
    min_length: int
    limits: Integers  # [sequences]: the most tokens of each output
    steps: int  # one more than the largest limit
    lists: Integers  # [sequences, symbols]: with a shortlist, the symbol that each score stands for
    has_lists: int
    scores: int  # their kind, in `Scores`


class Slots(NamedTuple):
    """The sequences that are being searched. A slot has cells for `depth` positions, used in turn."""

    size: int
    depth: int
    waiting: Integers  # [1]: the next sequence to be given a slot
    sequences: Integers  # [slots]: -1 if it is free
    positions: Integers  # [slots]
    beams: Integers  # [slots]: the hypotheses that are running
    totals: Doubles  # [slots, beam]: their log-probabilities
    written: Integers  # [slots, steps, beam]: the token that each hypothesis was fed
    parents: Integers  # [slots, steps, beam]: where in `written` the token before it is


class Candidates(NamedTuple):
    """The best ways to go on in one slot, best first. There is room for twice the beam."""

    totals: Doubles
    parents: Integers
    symbols: Integers


class Found(NamedTuple):
    """The best finished hypotheses, in no order."""

    ended: Integers  # [sequences]: how many have finished, kept or not
    scores: Doubles  # [sequences, nbest]: -inf where there is none
    totals: Doubles  # [sequences, nbest]
    lengths: Integers  # [sequences, nbest]
    tokens: Integers  # [sequences, nbest, steps]


# A program's arguments are offsets from registers. These come first, and `program.py` names the others.
ZERO, ROWS, SEQUENCES = range(3)
MOST_ARGUMENTS = 48
