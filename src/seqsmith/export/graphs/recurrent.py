"""Recurrent encoders and decoders."""

from typing import Any

from seqsmith.architectures.recurrent import InitialState
from seqsmith.blocks.recurrence import Cell, ElmanCell, GRUCell, LSTMCell
from seqsmith.decoders import RecurrentDecoder
from seqsmith.encoders import RecurrentEncoder
from seqsmith.export.graphs.attention import single_head
from seqsmith.export.graphs.layers import apply, array, product
from seqsmith.export.graphs.timelines import Memory, Padded, Steps
from seqsmith.export.graphs.values import Graph, Type, Value, concat, named, op, ops

State = list[Value]  # the first part is the output, which lies within 1 of zero


def _driven(cell: Cell, inputs: Value | None, fed: Value | None = None) -> Value:
    """The inputs' share of the gates."""
    (first, given), *rest = [
        (part, one) for part, one in ((cell.input, inputs), (cell.fed, fed)) if part and one
    ]
    total = product(given, array(first.weight), array(cell.input_bias))
    for part, one in rest:
        total = total + apply(part, one)
    return apply(cell.input_norm, total)


def _advance(cell: Any, driven: Value, state: State) -> State:
    width, before = cell.width, state[0].within(1)
    weight, bias = array(cell.recurrent.weight), array(cell.recurrent.bias)
    whole = isinstance(cell, ElmanCell | LSTMCell | GRUCell)
    gates = slice(None if whole else 2 * width)
    recurrent = apply(cell.state_norm, product(before, weight[gates], bias[gates]))
    if isinstance(cell, ElmanCell):
        return [op("Tanh", driven + recurrent)]
    if isinstance(cell, LSTMCell):
        write, forget, candidate, read = (driven + recurrent).split(*[width] * 4)
        kept = op("Sigmoid", forget) * state[1].within(None) + op("Sigmoid", write) * op("Tanh", candidate)
        return [op("Sigmoid", read) * op("Tanh", apply(cell.cell_norm, kept)), kept]
    input_gates, input_candidate = driven.split(2 * width, width)
    if whole:
        recurrent, state_candidate = recurrent.split(2 * width, width)
    reset, keep = op("Sigmoid", input_gates + recurrent).split(width, width)
    if whole:
        state_candidate = reset * state_candidate
    else:
        mapped = product((reset * before).within(1), weight[2 * width :], bias[2 * width :])
        state_candidate = apply(cell.candidate_norm, mapped)
    candidate = op("Tanh", input_candidate + state_candidate)
    return [(candidate + keep * (before - candidate)).within(1)]


def _scan(cell: Cell, inputs: Value, layout: Padded) -> tuple[Value, State]:
    """The outputs, and the state after each sequence's last token."""
    state = [named(f"part.{part}", "batch", cell.width) for part in range(cell.parts)]
    driven = named("driven", "batch", cell.gates * cell.width)
    after, kind = _advance(cell, driven, state), Type(("batch", cell.width))
    body = Graph({f"after.{at}": (part, kind) for at, part in enumerate(after * 2)}, [*state, driven])
    given = [*[layout.zeros(cell.width)] * cell.parts, _driven(cell, inputs)]
    axes = {"scan_input_axes": [1], "scan_output_axes": [1] * cell.parts}
    parts = ops(2 * cell.parts, "Scan", *given, body=body, num_scan_inputs=1, **axes)[cell.parts :]
    return parts[0].within(1), [layout.at(part, layout.last) for part in parts]


def encode(module: RecurrentEncoder, inputs: Value, layout: Padded) -> Memory:
    hidden, finals = layout.reversed(inputs) if module.reverse else inputs, []
    layer: Any
    for depth, layer in enumerate(module.layers):
        outputs, final = _scan(layer.forward_cell, hidden, layout)
        if layer.backward_cell is not None:
            backwards, first = _scan(layer.backward_cell, layout.reversed(hidden), layout)
            outputs = concat([outputs, layout.reversed(backwards)])
            final = [concat(pair) for pair in zip(final, first, strict=True)]
        hidden = outputs + hidden if depth and module.skip else outputs
        finals.append(final)
    return Memory(layout.reversed(hidden) if module.reverse else hidden, layout, finals)


def _first_state(module: InitialState, memory: Memory | None, batch: Padded) -> list[State]:
    layers, parts, width = module.shape
    if memory is None or module.kind == "zero":
        return [[batch.zeros(1, width)] * parts] * layers
    if module.projection is None:
        assert memory.final_state is not None
        return memory.final_state
    if module.kind == "final" and memory.final_state is not None:
        summary = concat(memory.final_state[-1])
    elif module.kind == "first":
        summary = memory.values.slice(1, 0, 1).slice(2, -module.projection.in_features)
    else:
        summary = memory.layout.mean(memory.values)
    flat = op("Tanh", apply(module.projection, summary)).split(*[width] * (layers * parts))
    return [flat[depth * parts : (depth + 1) * parts] for depth in range(layers)]


def decode(module: RecurrentDecoder, inputs: Value, memory: Memory | None, steps: Steps) -> Value:
    width, wiring, hidden_width = module.width, module.wiring, module.state_shape[2]
    first = _first_state(module.initial_state, memory, steps.batch)
    states = [[steps.state(part, 1, hidden_width) for part in layer] for layer in first]

    def run(fed: Value | None) -> Value:
        hidden = inputs
        cell: Any
        for depth, (cell, state) in enumerate(zip(module.cells, states, strict=True)):
            after = _advance(cell, _driven(cell, hidden, hidden if depth else fed), state)
            for old, new in zip(state, after, strict=True):
                steps.update(old, new)
            hidden = after[0] + hidden if depth and module.skip else after[0]
        return hidden

    if memory is None or wiring == "plain":
        return apply(module.readout, run(None))
    memory_width = module.readout.in_features - hidden_width - (wiring == "bahdanau") * width
    attend = single_head(
        module.attention, steps, memory.values, memory.layout.bias, (hidden_width, memory_width)
    )
    if wiring == "bahdanau":
        read = attend(states[-1][0].within(1))
        return op("Max", *apply(module.readout, concat([run(read), read, inputs])).split(width, width))
    previous = steps.state(steps.batch.zeros(1, width), 1, width).within(1) if wiring != "luong" else None
    top = run(previous)
    output = op("Tanh", apply(module.readout, concat([top, attend(top)])))
    if previous is not None:
        steps.update(previous, output)
    return output
