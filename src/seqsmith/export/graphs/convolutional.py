"""Convolutional encoders and decoders."""

from functools import partial
from typing import Any

import numpy as np

from seqsmith.architectures.convs2s import EMBEDDING_DEVIATION, HALVE_VARIANCE, ConvS2SInput
from seqsmith.blocks.convolution import Convolution
from seqsmith.blocks.dilated import ByteNetBlock, TemporalBlock
from seqsmith.decoders import ConvCapDecoder, ConvS2SDecoder
from seqsmith.encoders import ByteNetEncoder, CNNEncoder, ConvS2SEncoder, TCNEncoder
from seqsmith.export.graphs.attention import around, dot_attention, single_head, to_memory
from seqsmith.export.graphs.layers import apply, gated
from seqsmith.export.graphs.timelines import Memory, Padded, Steps, Timeline, padded_by, windows
from seqsmith.export.graphs.values import Value, concat, op

_ACTIVATIONS = {"relu": "Relu", "gelu": "Gelu", "tanh": "Tanh"}
_MILLION = 10**6


def convolve(module: Convolution, inputs: Value, timeline: Timeline) -> Value:
    if len(module.shifts) > 1:
        inputs = windows(inputs, timeline, module.shifts, module.inputs)
    return apply(module.projection, inputs)


def _block(block: Any, inputs: Value, timeline: Timeline) -> Value:
    hidden = inputs
    if isinstance(block, TemporalBlock):
        for convolution, norm in ((block.first, block.first_norm), (block.second, block.second_norm)):
            hidden = op("Relu", apply(norm, convolve(convolution, hidden, timeline)))
        return op("Relu", apply(block.shortcut, inputs) + hidden)
    if isinstance(block, ByteNetBlock):
        part: Any
        for norm, part in zip(block.norms, block.convolutions, strict=True):
            hidden = convolve(part, op("Relu", apply(norm, hidden)), timeline)
        return inputs + hidden
    hidden = op(
        "Relu", apply(block.norm, convolve(block.window, inputs, timeline))
    )  # of a feed-forward stack
    return hidden if block.first else inputs + hidden


def encode_cnn(module: CNNEncoder, hidden: Value, layout: Padded) -> Memory:
    if module.positions is not None:
        hidden = hidden + apply(module.positions, layout.positions)
    stack: Any = module.stack
    for layer in stack.layers:
        parts = []
        for branch in layer:
            part = apply(branch.norm, convolve(branch.convolution, hidden, layout))
            half = len(branch.convolution.projection.bias) // 2
            parts.append(
                gated(part, half) if stack.activation == "glu" else op(_ACTIVATIONS[stack.activation], part)
            )
        hidden = hidden + concat(parts) if stack.residual else concat(parts)
        if not stack.padded:
            shifts = max((branch.convolution.shifts for branch in layer), key=lambda own: own[-1] - own[0])
            left = layout.lengths - (shifts[-1] - shifts[0])
            starts = op("Where", op("Less", 0, left), -shifts[0], (layout.lengths - 1) / 2)
            shorter = Padded(op("Max", left, 1))
            hidden, layout = layout.at(hidden, starts.unsqueeze(1) + shorter.positions), shorter
    return Memory(hidden, layout)


def encode_tcn(module: TCNEncoder, hidden: Value, layout: Padded) -> Memory:
    for block in module.blocks:
        hidden = _block(block, hidden, layout)
    return Memory(hidden, layout)


def encode_bytenet(module: ByteNetEncoder, inputs: Value, layout: Padded) -> Memory:
    millionths = op("Round", layout.lengths.cast(np.float64) * np.float64(module.ratio * _MILLION))
    unfolded = Padded((millionths.cast(np.int64) + (_MILLION - 1)) / _MILLION + module.extra)
    added = (unfolded.longest - layout.longest).unsqueeze(0)
    hidden = apply(
        module.input, padded_by(layout.zeroed(inputs - module.filler), 1, 0, added) + module.filler
    )
    for block in module.blocks:
        hidden = _block(block, hidden, unfolded)
    return Memory(apply(module.readout, hidden), unfolded)


def decode_dilated(
    module: Any, hidden: Value, memory: Memory | None, steps: Steps, concatenate: bool = False
) -> Value:
    """The TCN, ByteNet and feed-forward decoders. A source column is added to the input, or concatenated."""
    column = None
    if memory is not None and module.reading == "columns":
        columns = padded_by(memory.layout.zeroed(apply(module.bridge, memory.values)), 1, 0, 1)
        columns = steps.context(columns, "columns", module.width)
        at = op("Min", steps.position, op("Shape", columns, start=1, end=2) - 1)
        column = steps.for_each_beam(op("Gather", columns, at, axis=1), module.width)
    if concatenate:
        hidden = concat([hidden, column]) if column else padded_by(hidden, 2, 0, module.width)
    elif column:
        hidden = hidden + column
    for depth, block in enumerate(module.blocks):
        hidden = _block(block, hidden, steps)
        if memory is not None and module.reading == "attention":
            attend = partial(to_memory, module.attentions[depth], memory=memory, steps=steps)
            hidden = around(module.residuals[depth], hidden, attend)
    return apply(module.readout, hidden)


def _embedded(module: ConvS2SInput, inputs: Value, positions: Value) -> Value:
    return apply(module.positions, positions) + inputs * EMBEDDING_DEVIATION


def _gated_layers(module: Any, hidden: Value, timeline: Timeline, read: Any = None) -> Value:
    """`read` goes from a layer's depth and its queries to what they attend to."""
    for depth, layer in enumerate(module.layers):
        convolved = convolve(layer.convolution, apply(layer.norm, hidden), timeline)
        update = gated(convolved, len(layer.convolution.projection.bias) // 2)
        if read is not None:
            attended = read(depth, apply(module.queries[depth], update))
            update = (update + apply(module.mixes[depth], attended)) * HALVE_VARIANCE
        hidden = (update + apply(layer.shortcut, hidden)) * HALVE_VARIANCE
    return apply(module.output, hidden)


def encode_convs2s(module: ConvS2SEncoder, inputs: Value, layout: Padded) -> Memory:
    embedded = _embedded(module.input, inputs, layout.positions)
    values = _gated_layers(module, apply(module.input.projection, embedded), layout)
    return Memory(values, layout, embeddings=embedded)


def decode_convs2s(module: ConvS2SDecoder, inputs: Value, memory: Memory | None, steps: Steps) -> Value:
    embedded = _embedded(module.input, inputs, steps.position)
    hidden = apply(module.input.projection, embedded)
    if memory is None:
        return _gated_layers(module, hidden, steps)
    keys = values = apply(module.bridge, memory.values)
    if memory.embeddings is not None:
        values = apply(module.bridge, (memory.values + memory.embeddings) * HALVE_VARIANCE)
    values = values * op("Sqrt", memory.layout.float_lengths)
    attend = dot_attention(steps, keys * HALVE_VARIANCE, values, memory.layout.bias, (module.width,) * 2)
    return _gated_layers(module, hidden, steps, lambda _, queries: attend(queries + embedded))


def decode_convcap(module: ConvCapDecoder, words: Value, memory: Memory | None, steps: Steps) -> Value:
    if memory is None or module.whole is None:
        return _gated_layers(module, apply(module.input, words), steps)
    width, layout = module.width, memory.layout
    whole = steps.context(op("Relu", apply(module.whole, memory.values.slice(1, 0, 1))), 1, width)
    bias = op("Where", op("Less", layout.positions, op("Min", layout.last, 1)), -np.inf, layout.bias)
    widths = (width, module.whole.weight.shape[1])
    attentions: Any = module.attentions
    attend = [single_head(attention, steps, memory.values, bias, widths) for attention in attentions]
    hidden = apply(module.input, concat([words, steps.for_each_beam(whole, width)]))
    return _gated_layers(
        module, hidden, steps, lambda depth, queries: attend[depth]((queries + words) * HALVE_VARIANCE)
    )
