"""Transformer encoders and decoders."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from seqsmith.blocks.feed_forward import FeedForward
from seqsmith.blocks.positions import SinusoidalPositions
from seqsmith.blocks.residual import Residual
from seqsmith.decoders import TransformerDecoder
from seqsmith.encoders import TransformerEncoder
from seqsmith.export.graphs.attention import to_itself, to_memory
from seqsmith.export.graphs.layers import apply
from seqsmith.export.graphs.timelines import Memory, Padded, Steps, Timeline
from seqsmith.export.graphs.values import Value, concat, op


def around(residual: Residual, inputs: Value, sublayer: Callable[[Value], Value]) -> Value:
    if residual.norm_first:
        return inputs + sublayer(apply(residual.norm, inputs))
    return apply(residual.norm, inputs + sublayer(inputs))


def _feed_forward(module: FeedForward, inputs: Value) -> Value:
    hidden = apply(module.expand, inputs)
    if module.gate is None:
        return apply(module.contract, op("Relu" if module.activation == "relu" else "Gelu", hidden))
    gates = apply(module.gate, inputs)
    return apply(module.contract, hidden * gates * op("Sigmoid", gates))


def _stack(module: Any, hidden: Value, positions: Value, timeline: Timeline, memory: Memory | None) -> Value:
    added, rotary, rotation = module.input.added, module.input.rotary, None
    places = positions.cast(np.float32).unsqueeze(1)
    if isinstance(added, SinusoidalPositions):
        waves = [op(wave, places * added.frequencies).unsqueeze(2) for wave in ("Sin", "Cos")]
        hidden = hidden + concat(waves).reshape(0, -1).slice(1, 0, added.width)
    elif added is not None:
        hidden = hidden + apply(added, positions)
    if rotary is not None:
        angles = places * rotary.frequencies
        rotation = op("Cos", angles), op("Sin", angles)
    for layer in module.layers:
        attend = partial(to_itself, layer.self_attention, timeline=timeline, rotation=rotation)
        hidden = around(layer.self_residual, hidden, attend)
        if memory is not None and isinstance(timeline, Steps):
            read = partial(to_memory, layer.memory_attention, memory=memory, steps=timeline)
            hidden = around(layer.memory_residual, hidden, read)
        hidden = around(layer.feed_forward_residual, hidden, partial(_feed_forward, layer.feed_forward))
    return apply(module.norm, hidden)


def encode(module: TransformerEncoder, inputs: Value, layout: Padded) -> Memory:
    return Memory(_stack(module, inputs, layout.positions, layout, None), layout)


def decode(module: TransformerDecoder, inputs: Value, memory: Memory | None, steps: Steps) -> Value:
    return _stack(module, inputs, steps.position, steps, memory)
