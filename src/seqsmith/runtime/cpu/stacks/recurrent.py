"""Recurrent stacks, as in `architectures/recurrent.py` and `blocks/recurrence.py`."""

from collections.abc import Callable, Sequence
from functools import partial

from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.arguments import Pooling
from seqsmith.runtime.cpu.program import Program, Value
from seqsmith.runtime.cpu.stacks.layers import Memory, layer_norm
from seqsmith.runtime.cpu.stored import Options, Weights

_GATES = {"rnn": 1, "lstm": 4, "gru": 3, "gru-reset-first": 3}


class _Cells:
    """The cells of one stack. A state is a list of parts, of which the first is the output."""

    def __init__(self, options: Options, input_width: int) -> None:
        self.kind, self.width = options.choice("cell", *_GATES), options.count("hidden", input_width)
        self.parts, self._outputs = 2 if self.kind == "lstm" else 1, _GATES[self.kind] * self.width
        self._has_norms = options.flag("layer_norm")
        self.is_plain_lstm = self.kind == "lstm" and not self._has_norms

    def new_state(self, program: Program) -> list[Value]:
        return [program.new(self.width, per_sequence=True) for _ in range(self.parts)]

    def _norm(self, inputs: Value, weights: Weights) -> Value:
        return layer_norm(inputs, weights) if self._has_norms else inputs

    def input_share(self, weights: Weights, input: Value | None = None, fed: Value | None = None) -> Value:
        """What the cell's `input` and `fed` maps add to its gates."""
        total = None
        for name, given in (("input", input), ("fed", fed)):
            if given is not None:
                dense = weights[name].linear(given.width, self._outputs, bias=False)
                if total is None:
                    dense = dense._replace(bias=weights.tensor("input_bias", self._outputs))
                total = op.linear(given, dense, plus=total)
        assert total is not None
        return self._norm(total, weights["input_norm"])

    def update(self, weights: Weights, state: Sequence[Value], from_input: Value) -> list[Value]:
        """The next state. One that has a row for each sequence is a loop's, and may be overwritten."""
        width, recurrent = self.width, weights["recurrent"].linear(self.width, self._outputs)

        def plus_state(share: Value, previous: Value, outputs: slice, norm: str = "state_norm") -> Value:
            if not self._has_norms:
                return op.linear(previous, recurrent.rows(outputs), plus=share)
            return op.add(share, layer_norm(op.linear(previous, recurrent.rows(outputs)), weights[norm]))

        if self.kind == "rnn":
            return [op.tanh(plus_state(from_input, state[0], slice(None)))]
        if self.is_plain_lstm:
            gates = plus_state(from_input, state[0], slice(None))
            return op.lstm(gates, state[1], state if state[0].block.per_sequence else ())
        if self.kind == "lstm":
            admit, forget, candidate, emit = plus_state(from_input, state[0], slice(None)).split(4)
            admitted = op.multiply(op.sigmoid(admit), op.tanh(candidate))
            cell = op.add(op.multiply(op.sigmoid(forget), state[1]), admitted)
            return [op.multiply(op.sigmoid(emit), op.tanh(layer_norm(cell, weights["cell_norm"]))), cell]
        gates, candidate = from_input.part(0, 2 * width), from_input.part(2 * width, width)
        if self.kind == "gru":
            from_state = self._norm(op.linear(state[0], recurrent), weights["state_norm"])
            reset, keep = op.sigmoid(op.add(gates, from_state.part(0, 2 * width))).split(2)
            candidate = op.add(candidate, op.multiply(reset, from_state.part(2 * width, width)))
        else:
            reset, keep = op.sigmoid(plus_state(gates, state[0], slice(2 * width))).split(2)
            candidate = plus_state(
                candidate, op.multiply(reset, state[0]), slice(2 * width, None), "candidate_norm"
            )
        candidate = op.tanh(candidate)
        return [op.add(candidate, op.multiply(keep, op.subtract(state[0], candidate)))]

    def start(self, weights: Weights, state: Sequence[Value], from_input: Value) -> list[Value]:
        """As `update`, for a loop's state of zeros, which needs no product. It is for a plain LSTM."""
        gates = op.add(from_input, op.constant(weights["recurrent"].tensor("bias", self._outputs)))
        return op.lstm(gates, state[1], state)


def encode(inputs: Value, options: Options, weights: Weights) -> Memory:
    cells, skip, reverse = _Cells(options, inputs.width), options.flag("skip"), options.flag("reverse")
    directions = {"forward_cell": reverse} | (
        {"backward_cell": not reverse} if options.flag("bidirectional") else {}
    )
    hidden, final_state = inputs, []
    for depth in range(options.count("layers")):
        outputs, states = [], []
        for name, backward in directions.items():
            own = weights["layers", depth, name]
            from_input = op.by_word(partial(cells.input_share, own), hidden)
            state = [op.assign(part, op.zeros(cells.width)) for part in cells.new_state(inputs.program)]
            first = partial(cells.start, own, state) if cells.is_plain_lstm else None
            outputs.append(op.scan(from_input, state, partial(cells.update, own, state), backward, first))
            states.append(state)
        hidden = op.add(op.join(*outputs), hidden) if depth and skip else op.join(*outputs)
        final_state.append([op.join(*both) for both in zip(*states, strict=True)])
    return Memory(hidden, final_state, bidirectional=len(directions) == 2)


def resume(inputs: Value, options: Options, weights: Weights) -> tuple[Value, list[Value]]:
    """A language model's decoder over whole sequences; and its state, which it reads and updates."""
    cells, skip, hidden, states = _Cells(options, inputs.width), options.flag("skip"), inputs, []
    for depth in range(options.count("layers")):
        own, state = weights["cells", depth], cells.new_state(inputs.program)
        outputs = op.scan(
            cells.input_share(own, input=hidden), state, partial(cells.update, own, state), False
        )
        hidden = op.add(outputs, hidden) if depth and skip else outputs
        states += state
    return op.linear(hidden, weights["readout"].linear(cells.width, inputs.width)), states


def _initial_state(
    kind: str, memory: Memory | None, weights: Weights, layers: int, cells: _Cells
) -> Sequence[Sequence[Value]]:
    """By layer and part, as in `InitialState`. It is empty if it is all zeros."""
    if memory is None or kind == "zero":
        return []
    if kind == "final" and (final := memory.final_state):
        if (len(final), len(final[0]), final[0][0].width) == (layers, cells.parts, cells.width):
            return final
        summary = op.join(*final[-1])
    elif kind == "first":
        summary = op.pool(Pooling.FIRST, memory.values.split(2)[1] if memory.bidirectional else memory.values)
    else:
        summary = op.pool(Pooling.MEAN, memory.values)
    projected = op.linear(
        summary, weights["projection"].linear(summary.width, layers * cells.parts * cells.width)
    )
    return [layer.split(cells.parts) for layer in op.tanh(projected).split(layers)]


def _attention(
    kind: str, memory: Value, weights: Weights, width: int, inner: int
) -> Callable[[Value], Value]:
    """A function from queries of this width to their contexts."""
    if kind == "additive":
        keys = op.linear(memory, weights["key"].linear(memory.width, inner))
        query = weights["query"].linear(width, inner, bias=False)
        direction = weights.tensor("direction", inner)
        return lambda queries: op.attend(op.linear(queries, query), keys, memory, direction=direction)
    keys = memory
    if kind == "multiplicative" or memory.width != width:
        keys = op.linear(memory, weights["key"].linear(memory.width, width, bias=False))
    return lambda queries: op.attend(queries, keys, memory, scale=width**-0.5 if kind == "dot" else 1.0)


def decode(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    program, width = inputs.program, inputs.width
    cells, skip, layers = _Cells(options, width), options.flag("skip"), options.count("layers")
    score = options.choice("attention", "none", *("additive", "multiplicative", "dot") if memory else ())
    wiring = options.choice("wiring", "bahdanau", "luong", "input-feeding")
    inner = options.count("attention_width", cells.width)
    kind = options.choice("initial_state", "final", "first", "mean", *() if score == "none" else ("zero",))
    for depth in range(layers):  # before anything of that size is made
        weights["cells", depth, "recurrent"].tensor("weight", _GATES[cells.kind] * cells.width, cells.width)
    initial = _initial_state(kind, memory, weights["initial_state"], layers, cells)
    kept = [[op.new_state(program, cells.width) for _ in range(cells.parts)] for _ in range(layers)]
    state = [
        [op.recall(part, 1, initial[depth][index] if initial else None) for index, part in enumerate(layer)]
        for depth, layer in enumerate(kept)
    ]

    def run_layers(fed: Value | None = None) -> Value:
        """With a fed input, the upper layers take the one below through their `fed` maps."""
        hidden, below = inputs, "input" if fed is None else "fed"
        for depth in range(layers):
            own, given = weights["cells", depth], {below: hidden} if depth else {"input": inputs, "fed": fed}
            updated = cells.update(own, state[depth], cells.input_share(own, **given))
            for part, place in zip(updated, kept[depth], strict=True):
                op.keep(part, place)
            hidden = op.add(updated[0], hidden) if depth and skip else updated[0]
        return hidden

    def read_out(outputs: int, *parts: Value) -> Value:
        joined = op.join(*parts)
        return op.linear(joined, weights["readout"].linear(joined.width, outputs))

    if memory is None or score == "none":
        return read_out(width, run_layers())
    attend = _attention(score, memory.values, weights["attention"], cells.width, inner)
    if wiring == "bahdanau":
        context = attend(state[-1][0])
        left, right = read_out(2 * width, run_layers(context), context, inputs).split(2)
        return op.maximum(left, right)
    fed_back = op.new_state(program, width) if wiring == "input-feeding" else None
    top = run_layers(fed_back and op.recall(fed_back, 1))
    outputs = op.tanh(read_out(width, top, attend(top)))
    if fed_back is not None:
        op.keep(outputs, fed_back)
    return outputs
