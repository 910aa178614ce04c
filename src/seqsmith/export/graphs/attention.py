"""Attention, and the Transformer's encoder and decoder."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from seqsmith.blocks.attention import AdditiveAttention, Attention, DotProductAttention, MultiHeadAttention
from seqsmith.blocks.layers import FeedForward, Residual
from seqsmith.blocks.positions import SinusoidalPositions
from seqsmith.decoders import TransformerDecoder
from seqsmith.encoders import TransformerEncoder
from seqsmith.export.graphs.layers import apply, product, weights_of
from seqsmith.export.graphs.timelines import Memory, Padded, Steps, Timeline
from seqsmith.export.graphs.values import Value, concat, op, ops

Attend = Callable[[Value], Value]  # from queries to what they read


def dot_attention(steps: Steps, keys: Value, values: Value, bias: Value, widths: tuple[int, int]) -> Attend:
    """With one head, and no scaling. The beams are the queries, so they share one memory."""
    keys = steps.context(keys.transpose(0, 2, 1), widths[0], "memory")
    mix = _mixing(steps, values, bias, widths[1])
    return lambda queries: mix(steps.by_sequence(queries, widths[0]) @ keys)


def _mixing(steps: Steps, values: Value, bias: Value, width: int) -> Attend:
    values, bias = steps.context(values, "memory", width), steps.context(bias.unsqueeze(1), 1, "memory")
    return lambda scores: (op("Softmax", scores + bias) @ values).reshape(-1, 1, width).within(values.bound)


def single_head(
    module: Attention, steps: Steps, values: Value, bias: Value, widths: tuple[int, int]
) -> Attend:
    """`widths` are those of the queries and of the memory."""
    keys = apply(module.key, values)
    if not isinstance(module, AdditiveAttention):
        scaled = keys * widths[0] ** -0.5 if isinstance(module, DotProductAttention) else keys
        return dot_attention(steps, scaled, values, bias, widths)
    hidden, mix = len(module.direction), _mixing(steps, values, bias, widths[1])
    keys = steps.context(keys.unsqueeze(1), 1, "memory", hidden)

    def attend(queries: Value) -> Value:
        sums = steps.by_sequence(apply(module.query, queries), 1, hidden) + keys
        return mix((op("Tanh", sums) @ module.direction[:, None]).reshape(0, 0, -1))

    return attend


def _keys_values(module: MultiHeadAttention, inputs: Value) -> list[Value]:
    weight, bias = weights_of(module.key_value)
    halves = zip(np.split(weight, 2), (None, None) if bias is None else np.split(bias, 2), strict=True)
    return [product(inputs, *half) for half in halves]


def to_memory(module: MultiHeadAttention, inputs: Value, memory: Memory, steps: Steps) -> Value:
    heads, width = module.heads, module.query.out_features // module.heads
    keys, values = (part.reshape(0, 0, heads, width) for part in _keys_values(module, memory.values))
    keys = steps.context((keys * width**-0.5).transpose(0, 2, 3, 1), heads, width, "memory")
    values = steps.context(values.transpose(0, 2, 1, 3), heads, "memory", width)
    queries = steps.by_sequence(apply(module.query, inputs), heads, width).transpose(0, 2, 1, 3)
    weights = op("Softmax", queries @ keys + steps.context(memory.layout.head_bias, 1, 1, "memory"))
    return apply(module.output, (weights @ values).transpose(0, 2, 1, 3).reshape(-1, 1, heads * width))


def to_itself(
    module: MultiHeadAttention, inputs: Value, timeline: Timeline, rotation: tuple[Value, Value] | None
) -> Value:
    """`rotation` is the cosines and sines, each `[positions, head width / 2]`."""
    heads, width = module.heads, module.query.out_features // module.heads
    parts = [apply(module.query, inputs), *_keys_values(module, inputs)]
    if rotation is not None:
        parts[:2] = (op("RotaryEmbedding", part, [0], *rotation, num_heads=heads) for part in parts[:2])
    if isinstance(timeline, Padded):
        mask = timeline.mask.cast(np.int32)
        attended = op("MultiHeadAttention", *parts, None, mask, num_heads=heads, mask_filter_value=-1e30)
        return apply(module.output, attended)
    caches = [timeline.cache(heads, width) for _ in range(2)]
    given = (*parts, None, None, *caches, timeline.position32, timeline.beam32, timeline.origins)
    attended, *written = ops(
        3, "DecoderMaskedMultiHeadAttention", *given, num_heads=heads, past_present_share_buffer=1
    )
    for cache, value in zip(caches, written, strict=True):
        timeline.update(cache, value)
    return apply(module.output, attended)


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
