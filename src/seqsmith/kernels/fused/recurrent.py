"""Recurrence over time-major rows: a plain layer, and the layers of a decoder that attends at every step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.fused import operations
from seqsmith.kernels.fused.program import TOKENS, Value
from seqsmith.kernels.fused.tape import Tape, fuse
from seqsmith.kernels.packed import Layout


class CellWeights(NamedTuple):
    """A cell with the equations of one of PyTorch's operators: `lstm`, `gru` or `rnn_tanh`."""

    operator: str
    input: Tensor | None  # for the input that is known beforehand
    fed: Tensor | None
    recurrent: Tensor
    bias: Tensor
    recurrent_bias: Tensor | None  # of a GRU; other cells have it in their `bias`

    @property
    def tensors(self) -> list[Tensor]:
        return [one for one in self if isinstance(one, Tensor)]


def _step(tape: Tape, cell: CellWeights, gates: Value, state: Sequence[Value]) -> Sequence[Value]:
    """Return the next state, from the inputs' share of the gates."""
    updated: Sequence[Value]
    weight = tape.weight(cell.recurrent)
    if cell.recurrent_bias is not None:
        from_state = operations.linear(tape, state[0], weight, tape.weight(cell.recurrent_bias))
        updated = [operations.gru(tape, gates, from_state, state[0])]
    else:
        operations.linear(tape, state[0], weight, into=gates)
        is_lstm = cell.operator == "lstm"
        updated = (
            operations.lstm(tape, gates, state[1]) if is_lstm else [operations.activate(tape, gates, "tanh")]
        )
    for previous, new in zip(state, updated, strict=True):
        operations.carry(tape, previous, new)
    return updated


def fused_scan(
    cell: CellWeights, inputs: Tensor, sizes: list[int], start: Sequence[Tensor]
) -> tuple[Tensor, tuple[Tensor, ...]] | None:
    """Return the outputs and each sequence's final state, or None if the kernels lack the width."""
    assert cell.input is not None
    input_weight = cell.input
    if missing := -inputs.shape[1] % LANES:
        inputs, input_weight = (functional.pad(one, (0, missing)) for one in (inputs, input_weight))

    def record(tape: Tape, known: Value, *initial: Value) -> None:
        gates = operations.linear(tape, known, tape.weight(input_weight), tape.weight(cell.bias))
        state = [operations.state(tape, part) for part in initial]
        with tape.loop():
            results = _step(tape, cell, gates, state)
        for result in results:
            operations.add(tape, result, is_output=True)

    given = [(inputs, TOKENS), *((part, "sequences") for part in start)]
    results = fuse(record, cell.operator, given, cell._replace(input=input_weight).tensors, sizes=sizes)
    if results is None:
        return None
    ranks, running = np.arange(sizes[0]), np.array(sizes)
    last_steps = np.searchsorted(-running, -ranks) - 1  # the last that runs more sequences than the rank
    last_rows = torch.from_numpy((np.cumsum(running) - running)[last_steps] + ranks)
    return results[0], tuple(part.index_select(0, last_rows) for part in results)


class Source(NamedTuple):
    """What a decoder attends to, by the products of its queries with the keys."""

    keys: Tensor  # [source tokens, width]
    values: Tensor  # [source tokens, memory width]
    layout: Layout
    scale: float  # of the products


def input_feeding(
    layers: Sequence[CellWeights],
    readout: tuple[Tensor, Tensor],
    inputs: Tensor,
    layout: Layout,
    start: Sequence[Tensor],
    source: Source,
    rate: float,
    skip: bool,
) -> Tensor | None:
    """Return the outputs of Luong's decoder with input feeding, or None if the kernels lack a width.

    `start` has the parts of each layer's state, and then the first fed vector. `rate` is that of dropout.
    """

    def record(tape: Tape, known: Value, keys: Value, values: Value, *initial: Value) -> None:
        assert layers[0].input is not None
        first_gates = operations.linear(
            tape, known, tape.weight(layers[0].input), tape.weight(layers[0].bias)
        )
        *states, fed = (operations.state(tape, part) for part in initial)
        parts = len(states) // len(layers)
        with tape.loop():
            hidden = fed
            for depth, layer in enumerate(layers):
                assert layer.fed is not None
                addends = (tape.weight(layer.bias), None) if depth else (None, first_gates)
                gates = operations.linear(tape, hidden, tape.weight(layer.fed), *addends)
                output = _step(tape, layer, gates, states[parts * depth : parts * (depth + 1)])[0]
                hidden = operations.drop(tape, output, rate, hidden if depth and skip else None)
            context = operations.attend_once(tape, hidden, keys, values, source.scale)
            weight, bias = map(tape.weight, readout)
            output = operations.linear(tape, hidden, weight.part(0, hidden.width), bias)
            operations.linear(tape, context, weight.part(hidden.width, context.width), into=output)
            output = operations.drop(tape, operations.activate(tape, output, "tanh"), rate)
            operations.carry(tape, fed, output)
        operations.add(tape, output, is_output=True)

    given = [(inputs, TOKENS), (source.keys, "source"), (source.values, "source")]
    given += [(part, "sequences") for part in start]
    weights = [*(one for layer in layers for one in layer.tensors), *readout]
    layouts = {TOKENS: layout, "source": source.layout}
    settings = (rate, skip, source.scale, *(layer.operator for layer in layers))
    results = fuse(record, settings, given, weights, layouts, layout.time_major.sizes)
    return results[0] if results else None
