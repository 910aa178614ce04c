"""The steps that a tape can record. Each adds its calls to the forward pass, and says how to reverse them.

A step that works in place may be given only a value that no other step has read.
"""

from typing import Any

import numpy as np

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES, padded
from seqsmith.kernels.fused.program import NOTHING, TOKENS, Section, Step, Value, Word
from seqsmith.kernels.fused.tape import Layouts, Tape, Unsupported


def _require(condition: object) -> None:
    if not condition:
        raise Unsupported


def add(
    tape: Tape, values: Value, addend: Value | None = None, rate: float = 0.0, is_output: bool = False
) -> Value:
    """Return `dropout(values, rate) + addend`, as a new matrix."""
    _require(0 <= rate < 1 and (addend is None or (addend.rows, addend.width) == (values.rows, values.width)))
    out = tape.new(values.rows, values.width, is_output)
    mask = (Word(tape.seed(), 0, Step.START, values.width) if rate else 0, float(rate))
    tape.forward.call("rows.add", out.count, out, values, addend or NOTHING, mask)

    def backward() -> None:
        for value, own_mask in ((values, mask), (addend, (0, 0.0))):
            if value is not None:
                to, so_far = tape.grad_to_add_to(value)
                tape.backward.call("rows.add", out.count, to, tape.grad(out), so_far, own_mask)

    tape.reverse(backward)
    return out


def drop(tape: Tape, values: Value, rate: float, addend: Value | None = None) -> Value:
    """As `add`, but without a copy where nothing changes."""
    return add(tape, values, addend, rate) if rate or addend else values


def linear(
    tape: Tape, inputs: Value, weight: Value, bias: Value | None = None, into: Value | None = None
) -> Value:
    """Return `inputs @ weight.T + bias`, or add that product to `into` in place."""
    assert isinstance(weight.rows, int) and not (bias and into)
    _require(weight.rows % LANES == 0 and inputs.width == weight.width)
    _require(all(one is None or one.width == weight.rows for one in (bias, into)))
    out, turned = into or tape.new(inputs.rows, weight.rows), tape.new(weight.width, weight.rows)
    # In a loop, what concerns the weights is done once for all steps.
    in_loop = tape.forward.section == Section.LOOP
    tape.forward.call(
        "products.transpose", weight.rows, turned, weight, section=Section.BEFORE if in_loop else None
    )
    addend: Any = into or (NOTHING if bias is None else (bias.matrix()[0], 0, bias.width))
    tape.forward.call("products.multiply", out.count, out, inputs, turned, addend, inputs.width, False)

    def backward() -> None:
        grad, later = tape.grad(out), Section.AFTER if in_loop else None
        to, so_far = tape.grad_to_add_to(inputs)
        tape.backward.call("products.multiply", out.count, to, grad, weight, so_far, out.width, False)
        to, so_far = tape.grad_to_add_to(weight)
        tape.backward.call(
            "products.multiply", out.width, to, grad, inputs, so_far, out.count, True, section=later
        )
        if bias is not None:
            tape.backward.call("rows.add_up", out.count, tape.grad(bias, later), grad, section=later)

    tape.reverse(backward)
    return out


def activate(tape: Tape, values: Value, function: str) -> Value:
    """Apply `relu` or `tanh` in place."""
    _require(function in ("relu", "tanh"))
    is_tanh = function == "tanh"
    tape.forward.call("rows.activate", values.count, values, NOTHING, is_tanh)
    tape.reverse(
        lambda: tape.backward.call("rows.activate", values.count, values, tape.grad(values), is_tanh)
    )
    return values


def normalise(tape: Tape, inputs: Value, gains: Value, biases: Value, epsilon: float) -> Value:
    """Return the layer norm of each row."""
    _require(inputs.width == gains.width == biases.width)
    out = tape.new(inputs.rows, inputs.width)
    shared = (inputs, gains, biases, tape.new(inputs.rows, 2), float(epsilon))
    tape.forward.call("rows.normalise", out.count, out, shared, NOTHING, NOTHING, NOTHING)

    def backward() -> None:
        grad = tape.grad(out)
        tape.backward.call(
            "rows.normalise", out.count, grad, shared, tape.grad_to_add_to(inputs), tape.grad(gains)
        )
        tape.backward.call("rows.add_up", out.count, tape.grad(biases), grad)

    tape.reverse(backward)
    return out


def rotate(tape: Tape, heads: Value, angles: Value) -> None:
    """Turn heads in place. A row of `angles` has a head's cosines and sines, and gets no gradient."""
    _require(
        angles.width % (2 * LANES) == 0 and heads.width % angles.width == 0 and heads.rows == angles.rows
    )
    tape.forward.call("rows.rotate", heads.count, heads, angles, 1.0)
    tape.reverse(lambda: tape.backward.call("rows.rotate", heads.count, tape.grad(heads), angles, -1.0))


def _offsets(tape: Tape, rows: str) -> str:
    return tape.number(f"offsets of {rows}", lambda layouts: layouts[rows].offsets)


def _sequences(tape: Tape, rows: str) -> str:
    return tape.number(f"sequences of {rows}", lambda layouts: layouts[rows].batch)


def attend(tape: Tape, queries: Value, keys_values: Value, heads: int, causal: bool) -> Value:
    """Return the attention of each sequence's queries to its keys. Both kinds of rows need a layout."""
    _require(queries.width % (heads * LANES) == 0 and keys_values.width == 2 * queries.width)
    asking, asked, width = str(queries.rows), str(keys_values.rows), queries.width // heads

    def pairs(layouts: Layouts) -> int:
        return int(np.dot(-(-layouts[asking].lengths // LANES), layouts[asked].lengths)) * LANES

    def room(layouts: Layouts) -> int:
        return (width + layouts[asked].longest) * padded(layouts[asking].longest)

    out = tape.new(asking, queries.width)
    weights = tape.new(tape.number(f"{asking} by {asked}", pairs), heads)
    scratch = tape.number(f"room for {asking} by {asked} by {width}", room)
    sequences = _sequences(tape, asking)
    shared = (
        queries,
        keys_values,
        _offsets(tape, asking),
        _offsets(tape, asked),
        heads,
        causal,
        weights.name,
    )
    tape.forward.call("products.attend", sequences, out, shared, tape.new(scratch, 1).name, NOTHING, NOTHING)

    def backward() -> None:
        grads = (tape.new_grad(queries), tape.new_grad(keys_values))
        tape.backward.call(
            "products.attend", sequences, tape.grad(out), shared, tape.backward.new(scratch, 1).name, grads
        )

    tape.reverse(backward)
    return out


# Steps of a loop, whose rows are time-major tokens


def state(tape: Tape, initial: Value) -> Value:
    """Before a loop, return a value that starts as `initial`, and later is what `carry` gave it."""
    _require(initial.rows == "sequences")
    previous = tape.new(TOKENS, initial.width)
    tape.forward.call("rows.add", initial.count, previous, initial, NOTHING, 0, 0.0)

    def backward() -> None:
        to, so_far = tape.grad_to_add_to(initial)
        tape.backward.call("rows.add", initial.count, to, tape.grad(previous), so_far, 0, 0.0)

    tape.reverse(backward)
    return previous


def carry(tape: Tape, previous: Value, values: Value) -> None:
    """At the end of a step, make `values` the next step's `state`, for the sequences that go on."""
    _require(previous.width == values.width)
    going_on = Word(step=Step.NEXT_SIZE)
    tape.forward.call("rows.add", going_on, previous.matrix(Step.NEXT_START), values, NOTHING, 0, 0.0)

    def backward() -> None:
        grad, from_next = tape.grad(values), tape.place_of_grad(previous).matrix(Step.NEXT_START)
        tape.backward.call("rows.add", going_on, grad, from_next, grad, 0, 0.0)

    tape.reverse(backward)


def lstm(tape: Tape, gates: Value, old_cells: Value) -> tuple[Value, Value]:
    """Return an LSTM's outputs and cells. It uses up its gates, in the order i, f, g, o."""
    _require(gates.width == 4 * old_cells.width)
    out, cells, shown = (tape.new(gates.rows, old_cells.width) for _ in range(3))
    tape.forward.call("recurrence.lstm", out.count, out, cells, shown, gates, old_cells)

    def backward() -> None:
        grads = (tape.new_grad(gates), tape.new_grad(old_cells), tape.grad(out), tape.grad(cells))
        tape.backward.call("recurrence.lstm_backward", out.count, grads, shown, gates, old_cells)

    tape.reverse(backward)
    return out, cells


def gru(tape: Tape, gates: Value, from_state: Value, old: Value) -> Value:
    """Return a GRU's outputs. It uses up `gates`, the input's share, in the order r, z, n."""
    _require(gates.width == from_state.width == 3 * old.width)
    out, shared = tape.new(gates.rows, old.width), (gates, from_state, old)
    tape.forward.call("recurrence.gru", out.count, out, shared, NOTHING, NOTHING, NOTHING)

    def backward() -> None:
        tape.backward.call(
            "recurrence.gru", out.count, tape.grad(out), shared, list(map(tape.new_grad, shared))
        )

    tape.reverse(backward)
    return out


def attend_once(tape: Tape, queries: Value, keys: Value, values: Value, scale: float) -> Value:
    """Return the context of each running sequence's one query. Keys and values are packed."""
    _require(queries.width == keys.width and keys.rows == values.rows)
    asked = str(keys.rows)
    longest = tape.number(f"longest of {asked}", lambda layouts: padded(layouts[asked].longest))
    stride = tape.number(f"bytes for {longest}", lambda layouts: FLOAT_BYTES * padded(layouts[asked].longest))
    room = tape.number(
        f"tokens by {longest}", lambda layouts: layouts[TOKENS].tokens * padded(layouts[asked].longest)
    )
    ranked = tape.number("ranked sequences", lambda layouts: layouts[TOKENS].time_major.sequences.numpy())
    restore = tape.number("time-major rows", lambda layouts: layouts[TOKENS].time_major.restore.numpy())
    out, weights = tape.new(TOKENS, values.width), (tape.new(room, 1).name, stride, longest)
    rows = (ranked, _offsets(tape, asked), Word(step=Step.START))
    tape.forward.call(
        "recurrence.attend", out.count, out, NOTHING, queries, keys, values, rows, weights, NOTHING, scale
    )
    sequences, offsets = _sequences(tape, TOKENS), (restore, _offsets(tape, TOKENS), _offsets(tape, asked))

    def backward() -> None:
        grad, score_grads = tape.grad(out), (tape.backward.new(room, 1).name, stride, longest)
        to = tape.grad_to_add_to(queries)
        tape.backward.call(
            "recurrence.attend", out.count, to, grad, values, keys, rows, score_grads, weights, scale
        )
        for source, factors in ((keys, (queries, score_grads)), (values, (grad, weights))):
            to = tape.grad_to_add_to(source)
            tape.backward.call(
                "recurrence.attend_back", sequences, to, factors, offsets, section=Section.AFTER
            )

    tape.reverse(backward)
    return out
