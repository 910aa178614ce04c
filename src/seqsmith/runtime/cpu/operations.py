"""What builders compute with. Each function adds kernel calls to the program of its first value.

The kernels trust the widths that they are given, so these functions are where widths must agree.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import UNKNOWN
from seqsmith.kernels.cpu import LANES
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, Function, Operator, Pooling, padded
from seqsmith.runtime.cpu.program import (
    ARGUMENTS,
    BATCH,
    EVERY_SEQUENCE,
    REGISTERS,
    ROWS,
    SEQUENCES,
    Constant,
    Part,
    Program,
    Register,
    Space,
    Value,
    aligned,
)
from seqsmith.runtime.cpu.stored import Dense, Unsupported, to_int8

Operand = Value | Constant
Step = Callable[[Value], Sequence[Value]]

_DEEPEST_IN_INTEGERS = 2**17


def constant(array: NDArray[np.float32]) -> Constant:
    """A matrix, or a vector that stands for every row."""
    width = array.shape[-1]
    array = np.ascontiguousarray(array, np.float32)
    roomy = np.concatenate([array.ravel(), np.zeros(LANES, np.float32)]) if width % LANES else array
    return Constant(roomy, FLOAT_BYTES * width * (array.ndim == 2), width)


def zeros(width: int) -> Constant:
    return constant(np.zeros(width, np.float32))


def _agree(*widths: int) -> None:
    if len(set(widths)) > 1:
        raise Unsupported(f"its parts have the widths {widths}, which should be equal")


def _like(value: Value, width: int | None = None) -> Value:
    return value.program.new(width or value.width, value.block.per_sequence)


def _write(kernel: str, out: Value, *arguments: object) -> Value:
    out.program.call(kernel, SEQUENCES if out.block.per_sequence else ROWS, out, *arguments)
    return out


# Products


def _panels(rows: NDArray, group: int = 1) -> NDArray:
    """From `[outputs, inputs]` to `[panels, floats]`: 16 outputs for each `group` of inputs in turn."""
    rows = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)))
    by_input = rows.reshape(len(rows) // LANES, LANES, -1, group).transpose(0, 2, 1, 3)
    return np.ascontiguousarray(by_input).reshape(len(by_input), -1).view(np.float32)


def _packed(parts: Sequence[NDArray], terms: int) -> Constant:
    panels = aligned(len(parts[0]), padded(sum(part.shape[1] for part in parts)))
    np.concatenate(parts, 1, out=panels[:, : sum(part.shape[1] for part in parts)])
    return Constant(panels, panels.strides[0], terms)


def linear(
    inputs: Value, dense: Dense, plus: Value | None = None, relu: bool = False, out: Value | None = None
) -> Value:
    """The linear map of the inputs, `plus` a value, through a ReLU if asked."""
    out, floor = out or _like(inputs, len(dense.bias)), 0.0 if relu else -math.inf
    if inputs.program.integers:
        return linear_in_integers(inputs, dense, out, plus, floor)
    weights = _packed([_panels(dense.bias[:, None]), _panels(dense.weight)], inputs.width)
    return _write("products.multiply", out, inputs, weights, _addend(inputs, dense, out, plus), floor)


def _addend(inputs: Value, dense: Dense, out: Value, plus: Value | None) -> Operand:
    addend = plus or zeros(out.width)
    _agree(inputs.width, dense.weight.shape[1])
    _agree(out.width, len(dense.weight), len(dense.bias), addend.width)
    return addend


def linear_in_integers(
    inputs: Value, dense: Dense, out: Value, plus: Value | None = None, floor: float = -math.inf
) -> Value:
    depth, biases, addend = inputs.width, _panels(dense.bias[:, None]), _addend(inputs, dense, out, plus)
    if depth > _DEEPEST_IN_INTEGERS:
        raise Unsupported(f"it has a layer of {depth:,} inputs, whose sums could overflow")
    integers, scales = to_int8(np.pad(dense.weight, ((0, 0), (0, -depth % 4))))
    sums = integers.sum(1, np.int32, keepdims=True)
    weights = _packed([biases, _panels(scales), _panels(sums), _panels(integers, 4)], integers.shape[1] // 4)
    rounded = _write("products.quantise", _like(inputs, LANES + padded(depth) // 4), inputs)
    return _write("products.multiply_integers", out, rounded, weights, addend, floor)


# Row by row


def activate(function: Function, inputs: Value, factor: float = 1.0) -> Value:
    return _write("elementwise.activate", _like(inputs), inputs, function, float(factor))


def combine(operator: Operator, left: Value, right: Operand, factor: float = 1.0) -> Value:
    _agree(left.width, right.width)
    return _write("elementwise.combine", _like(left), left, right, operator, float(factor))


relu, gelu = partial(activate, Function.RELU), partial(activate, Function.GELU)
tanh, sigmoid = partial(activate, Function.TANH), partial(activate, Function.SIGMOID)
scale = partial(activate, Function.COPY)
add, subtract = partial(combine, Operator.ADD), partial(combine, Operator.SUBTRACT)
multiply, maximum = partial(combine, Operator.MULTIPLY), partial(combine, Operator.MAXIMUM)


def assign(out: Value, inputs: Operand) -> Value:
    """Copy into a value. Up to 15 columns after it are spoiled, so fill a block from the left."""
    _agree(out.width, inputs.width)
    return _write("elementwise.activate", out, inputs, Function.COPY, 1.0)


def join(first: Value, *others: Operand) -> Value:
    """The values side by side."""
    if not others:
        return first
    out, start = _like(first, sum(one.width for one in (first, *others))), 0
    for one in (first, *others):
        assign(out.part(start, one.width), one)
        start += one.width
    return out


def normalise(inputs: Value, gains: NDArray[np.float32], biases: NDArray[np.float32]) -> Value:
    _agree(inputs.width, len(gains), len(biases))
    return _write("elementwise.normalise", _like(inputs), inputs, constant(gains), constant(biases))


def lstm(gates: Value, cell: Value, out: Sequence[Value] = ()) -> list[Value]:
    """An LSTM's next output and cell. `out` may be the earlier ones."""
    output, updated = out or (_like(cell), _like(cell))
    _agree(gates.width, 4 * cell.width, 4 * output.width, 4 * updated.width)
    return [_write("elementwise.lstm", output, updated, gates, cell), updated]


# Tokens and positions


def look_up(
    program: Program, table: NDArray[np.float32], indices: Register, otherwise: int, factor: float = 1.0
) -> Value:
    """The table's row at each index, or else the row `otherwise`."""
    if not 0 <= otherwise < len(table):
        raise Unsupported(f"it has a table of only {len(table)} rows")
    out = program.new(table.shape[1])
    return _write("lookups.look_up", out, constant(table), indices, len(table), otherwise, float(factor))


def embed(program: Program, table: NDArray[np.float32]) -> Value:
    """The rows' tokens, as in `TokenEmbedding`."""
    return look_up(program, table, BATCH.tokens, UNKNOWN, table.shape[1] ** 0.5)


def spread(program: Program, words: Value) -> Value:
    """Each token's row of a value that another program has computed for each word. Tokens are row numbers."""
    words.block.space = Space.WORDS
    out = _write("lookups.look_up", program.new(words.width), words, BATCH.tokens, 2**62, 0, 1.0)
    program.spread_from[out] = words
    return out


def by_word(function: Callable[[Value], Value], inputs: Value) -> Value:
    """A function that takes each row by itself. On `spread` inputs, it runs once for each word."""
    words = inputs.program.spread_from.get(inputs)
    return function(inputs) if words is None else spread(inputs.program, function(words))


def position_table(program: Program, width: int, fill: Callable[[NDArray[np.float32]], NDArray]) -> Value:
    """A table with a row for every position, which `fill` makes from `[positions, 1]`."""
    table = program.new(width, space=Space.POSITIONS)
    program.by_position[table.block] = fill
    return table


def at_positions(table: Value) -> Value:
    return _write("lookups.look_up", _like(table), table, BATCH.positions, 2**62, 0, 1.0)


def rotate(inputs: Value, angles: Value) -> Value:
    """Rotary positions, for heads as wide as the table of `angles`."""
    _agree(inputs.width % angles.width, angles.width % 2, 0)
    return _write("elementwise.rotate", _like(inputs), inputs, angles, BATCH.positions)


# Across rows


def new_state(program: Program, width: int) -> Value:
    return program.new(width, space=Space.STATE)


def keep(inputs: Value, state: Value | None = None) -> Value:
    """Store a step's value for later steps."""
    state = state or new_state(inputs.program, inputs.width)
    _agree(state.width, inputs.width)
    return _write("lookups.keep", state, inputs, BATCH.cells)


def recall(state: Value, steps: int, initial: Value | None = None, out: Value | None = None) -> Value:
    """What was kept some steps ago. Before the start, that is a value for each sequence, or zeros."""
    out, before = out or _like(state), initial or zeros(state.width)
    _agree(out.width, state.width, before.width)
    state.program.reach = max(state.program.reach, steps)
    return _write("lookups.recall", out, state, steps, before, BATCH)


def neighbour(out: Value, source: Value, shift: int = 0) -> Value:
    """A source's value at each row's own position plus `shift`, or zeros beyond its ends."""
    _agree(out.width, source.width)
    return _write("lookups.neighbour", out, source, shift, zeros(out.width), BATCH)


def follow(program: Program, source: Value, moves: range) -> Value:
    """A source's value at a cursor, which these tokens move on as they are fed; or zeros beyond its end."""
    program.reach = max(program.reach, 1)
    places, outside = new_state(program, 1), zeros(source.width)
    return _write(
        "lookups.follow", program.new(source.width), source, places, moves[0], moves[-1], outside, BATCH
    )


def window(inputs: Value, shifts: Sequence[int]) -> Value:
    """The values at these distances, side by side. A decoder's distances are 0 or negative."""
    if list(shifts) == [0]:
        return inputs
    out, past = _like(inputs, len(shifts) * inputs.width), keep(inputs) if inputs.program.stepwise else None
    for part, shift in zip(out.split(len(shifts)), shifts, strict=True):
        if past is None:
            neighbour(part, inputs, shift)
        else:
            recall(past, -shift, out=part)
    return out


def pool(kind: Pooling, source: Value) -> Value:
    out = source.program.new(source.width, per_sequence=True)
    return _write("lookups.pool", out, source, kind, BATCH.starts, BATCH.lengths)


def attend(
    queries: Value,
    keys: Value,
    values: Value,
    heads: int = 1,
    scale: float = 1.0,
    *,
    direction: NDArray[np.float32] | None = None,
    by_root_length: bool = False,
) -> Value:
    """Attention to the source or, if the keys and values were kept, to all steps so far.

    With a `direction`, the scores are additive.
    """
    additive = zeros(0) if direction is None else constant(direction)
    _agree(queries.width, keys.width, additive.width or keys.width)
    _agree(keys.width % heads, values.width % heads, 0)
    if to_past := keys.block.space == Space.STATE:
        queries.program.reach = math.inf
    how = heads, float(scale), additive, to_past, by_root_length
    batch = BATCH._replace(owners=EVERY_SEQUENCE) if queries.block.per_sequence else BATCH
    return _write("attention.attend", _like(queries, values.width), queries, keys, values, *how, batch)


def scan(
    inputs: Value, state: Sequence[Value], step: Step, backward: bool, first_step: Step | None = None
) -> Value:
    """Run over each sequence, and return the first part of the state at every token.

    A step gives the next state from one position's inputs. `state` has a row for each sequence, and is
    updated in place, so it ends as the final state.
    """
    program = inputs.program
    program.loops = True
    step_inputs = program.new(inputs.width, per_sequence=True)

    def code_of(step: Step) -> Part:
        with program.part(f"loop {len(program.calls)}") as body:
            for old, new in zip(state, step(step_inputs), strict=True):
                if new != old:
                    assign(old, new)
        return body

    later = code_of(step)
    bodies = code_of(first_step) if first_step else later, later
    out, words = program.new(state[0].width), program.spread_from.get(inputs)
    given = words or inputs, words is not None
    program.call(
        "control.scan",
        SEQUENCES,
        out,
        *given,
        step_inputs,
        state[0],
        backward,
        BATCH,
        *bodies,
        REGISTERS,
        ARGUMENTS,
    )
    return out


# The output layer


def logits(hidden: Value, dense: Dense) -> Value:
    """The output layer, whose result is left in the first columns of SCORES."""
    return linear(hidden, dense, out=hidden.program.new(len(dense.bias), space=Space.SCORES))


def log_softmax(scores: Value) -> Value:
    """In place."""
    return _write("output.log_softmax", scores)
