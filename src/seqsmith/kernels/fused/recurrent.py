"""LSTMs over time-major rows: a plain layer, and the layers of a decoder that attends at every step."""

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


class LSTMWeights(NamedTuple):
    """The gates are `known @ input.T + fed @ fed.T + previous @ recurrent.T + bias`."""

    input: Tensor | None
    fed: Tensor | None
    recurrent: Tensor
    bias: Tensor


def _step(tape: Tape, gates: Value, recurrent: Tensor, state: Sequence[Value]) -> tuple[Value, Value]:
    updated = operations.lstm(
        tape, operations.linear(tape, state[0], tape.weight(recurrent), into=gates), state[1]
    )
    for previous, new in zip(state, updated, strict=True):
        operations.carry(tape, previous, new)
    return updated


def lstm_layer(
    weights: LSTMWeights, inputs: Tensor, sizes: list[int], start: Sequence[Tensor]
) -> tuple[Tensor, tuple[Tensor, ...]] | None:
    """Return the outputs and each sequence's final state, or None if the kernels lack the width."""
    assert weights.input is not None
    input_weight = weights.input
    if missing := -inputs.shape[1] % LANES:
        inputs, input_weight = (functional.pad(one, (0, missing)) for one in (inputs, input_weight))

    def record(tape: Tape, known: Value, *initial: Value) -> None:
        gates = operations.linear(tape, known, tape.weight(input_weight), tape.weight(weights.bias))
        state = [operations.state(tape, part) for part in initial]
        with tape.loop():
            results = _step(tape, gates, weights.recurrent, state)
        for result in results:
            operations.add(tape, result, is_output=True)

    given = [(inputs, TOKENS), *((part, "sequences") for part in start)]
    results = fuse(record, (), given, [input_weight, weights.recurrent, weights.bias], sizes=sizes)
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


def input_feeding_lstm(
    layers: Sequence[LSTMWeights],
    readout: tuple[Tensor, Tensor],
    inputs: Tensor,
    layout: Layout,
    start: Sequence[Tensor],
    source: Source,
    rate: float,
    skip: bool,
) -> Tensor | None:
    """Return the outputs of Luong's decoder with input feeding, or None if the kernels lack a width.

    `start` has each layer's output and cell, and then the first fed vector. `rate` is that of dropout.
    """

    def record(tape: Tape, known: Value, keys: Value, values: Value, *initial: Value) -> None:
        assert layers[0].input is not None
        first_gates = operations.linear(
            tape, known, tape.weight(layers[0].input), tape.weight(layers[0].bias)
        )
        *states, fed = (operations.state(tape, part) for part in initial)
        with tape.loop():
            hidden = fed
            for depth, layer in enumerate(layers):
                assert layer.fed is not None
                addends = (tape.weight(layer.bias), None) if depth else (None, first_gates)
                gates = operations.linear(tape, hidden, tape.weight(layer.fed), *addends)
                output, _ = _step(tape, gates, layer.recurrent, states[2 * depth : 2 * depth + 2])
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
    weights = [*(one for layer in layers for one in layer if one is not None), *readout]
    layouts = {TOKENS: layout, "source": source.layout}
    results = fuse(record, (rate, skip, source.scale), given, weights, layouts, layout.time_major.sizes)
    return results[0] if results else None
