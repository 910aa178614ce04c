"""The Transformer, as in `architectures/transformer.py`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.program import Value
from seqsmith.runtime.cpu.stacks.layers import Memory, attend_to_memory, layer_norm, learned_positions
from seqsmith.runtime.cpu.stored import Dense, Options, Unsupported, Weights


def encode(inputs: Value, options: Options, weights: Weights) -> Memory:
    return Memory(decode(inputs, None, options, weights))


def decode(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    """The two stacks differ only in the memory, and in whether their program goes a step at a time."""
    heads = options.count("heads")
    bias = options.flag("bias")
    norm_first = options.choice("norm", "pre", "post") == "pre"
    inner = options.count("feed_forward", 4 * inputs.width)
    activation = options.choice("activation", "relu", "gelu", "swiglu")
    if inputs.width % heads:
        raise Unsupported("the heads do not divide the width")
    hidden, angles = _with_positions(inputs, options, weights["input"], heads)
    for depth in range(options.count("layers")):
        layer = weights["layers", depth]
        sublayers = {
            "self": partial(_self_attention, weights=layer["self_attention"], heads=heads, angles=angles)
        }
        if memory is not None:
            own = layer["memory_attention"]
            sublayers["memory"] = partial(attend_to_memory, memory=memory.values, weights=own, heads=heads)
        sublayers["feed_forward"] = partial(
            _feed_forward, weights=layer["feed_forward"], inner=inner, activation=activation
        )
        for name, sublayer in sublayers.items():
            norm = partial(layer_norm, weights=layer[f"{name}_residual", "norm"])
            if norm_first:
                hidden = sublayer(norm(hidden), residual=hidden, bias=bias)
            else:
                hidden = norm(sublayer(hidden, residual=hidden, bias=bias))
    return layer_norm(hidden, weights["norm"]) if norm_first else hidden


def _angles(positions: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    return positions * (10000.0 ** (-np.arange(0, width, 2) / width)).astype(np.float32)


def _sinusoids(positions: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    angles = _angles(positions, width)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(len(positions), -1)[:, :width]


def _rotations(positions: NDArray[np.float32], width: int) -> NDArray[np.float32]:
    angles = _angles(positions, width)
    return np.hstack([np.cos(angles), np.sin(angles)])


def _with_positions(
    inputs: Value, options: Options, weights: Weights, heads: int
) -> tuple[Value, Value | None]:
    """The first layer's inputs, and the table of rotations if positions are rotary."""
    kind = options.choice("positions", "sinusoidal", "learned", "rotary", "none")
    size = options.count("learned_positions")
    program, width = inputs.program, inputs.width
    if kind == "rotary":
        return inputs, op.position_table(program, width // heads, partial(_rotations, width=width // heads))
    if kind == "sinusoidal":
        table = op.position_table(program, width, partial(_sinusoids, width=width))
        return op.add(inputs, op.at_positions(table)), None
    return op.add(
        inputs, learned_positions(inputs, weights["added"], size)
    ) if kind == "learned" else inputs, None


def _self_attention(
    inputs: Value, weights: Weights, heads: int, angles: Value | None, residual: Value, bias: bool
) -> Value:
    width = inputs.width
    maps = weights["query"].linear(width, width, bias), weights["key_value"].linear(width, 2 * width, bias)
    projected = op.linear(inputs, Dense.stack(*maps))
    queries, keys, values = projected.split(3)
    if angles is not None:
        queries, keys = op.rotate(projected.part(0, 2 * width), angles).split(2)
    if inputs.program.stepwise:
        keys, values = op.keep(keys), op.keep(values)
    attended = op.attend(queries, keys, values, heads, (heads / width) ** 0.5)
    return op.linear(attended, weights["output"].linear(width, width, bias), plus=residual)


def _feed_forward(
    inputs: Value, weights: Weights, inner: int, activation: str, residual: Value, bias: bool
) -> Value:
    width = inputs.width
    hidden = op.linear(inputs, weights["expand"].linear(width, inner, bias), relu=activation == "relu")
    if activation == "gelu":
        hidden = op.gelu(hidden)
    elif activation == "swiglu":
        gates = op.linear(inputs, weights["gate"].linear(width, inner, bias))
        hidden = op.multiply(hidden, op.multiply(gates, op.sigmoid(gates)))
    return op.linear(hidden, weights["contract"].linear(inner, width, bias), plus=residual)
