"""The CNN encoder, the TCN, ByteNet and the feed-forward decoder, as in `architectures/`."""

from collections.abc import Callable

import numpy as np

from seqsmith.core.symbols import PAD
from seqsmith.data.batching import Indices
from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.program import BATCH, Value
from seqsmith.runtime.cpu.stacks.layers import (
    Memory,
    activation_norm,
    attend_to_memory,
    convolve,
    gated_linear_unit,
    layer_norm,
    learned_positions,
    normalisation,
    project,
)
from seqsmith.runtime.cpu.stored import Options, Unsupported, Weights

Block = Callable[[int, Value, Weights], Value]  # from its depth, inputs and weights

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": op.relu,
    "gelu": op.gelu,
    "tanh": op.tanh,
    "glu": gated_linear_unit,
}
_DOUBLING = [2**depth for depth in range(10)]


def encode_cnn(inputs: Value, options: Options, weights: Weights) -> Memory:
    """Without padding it shortens its sequences, which the engine cannot."""
    causal, width = options.choice("padding", "centred", "causal") == "causal", inputs.width
    norm, activation = normalisation(options, causal), options.choice("activation", *_ACTIVATIONS)
    kernel_widths = options.counts("kernel_widths")
    dilations = options.counts("dilations")
    residual = options.flag("residual")
    if len(kernel_widths) > width:
        raise Unsupported("it has more kernel widths than channels")
    size = options.count("learned_positions", least=0)
    hidden = op.add(inputs, learned_positions(inputs, weights["positions"], size)) if size else inputs
    for depth in range(options.count("layers")):
        parts, dilation = [], dilations[depth % len(dilations)]
        for index, kernel_width in enumerate(kernel_widths):
            branch = weights["stack", "layers", depth, index]
            outputs = len(range(index, width, len(kernel_widths))) * (2 if activation == "glu" else 1)
            convolved = convolve(hidden, branch["convolution"], outputs, kernel_width, dilation, causal, norm)
            parts.append(_ACTIVATIONS[activation](activation_norm(convolved, branch["norm"], norm)))
        hidden = op.add(op.join(*parts), hidden) if residual else op.join(*parts)
    return Memory(hidden)


def _temporal_block(options: Options, width: int, causal: bool) -> Block:
    norm, outputs = normalisation(options, causal), options.count("hidden", width)
    kernel_width, dilations = options.count("kernel_width"), options.counts("dilations", _DOUBLING)

    def block(depth: int, inputs: Value, weights: Weights) -> Value:
        hidden, dilation = inputs, dilations[depth % len(dilations)]
        for name in ("first", "second"):
            convolved = convolve(hidden, weights[name], outputs, kernel_width, dilation, causal, norm)
            hidden = op.relu(activation_norm(convolved, weights[f"{name}_norm"], norm))
        shortcut = inputs if inputs.width == outputs else project(inputs, weights["shortcut"], outputs)
        return op.relu(op.add(hidden, shortcut))

    return block


def encode_tcn(inputs: Value, options: Options, weights: Weights) -> Memory:
    hidden, block = inputs, _temporal_block(options, inputs.width, options.flag("causal"))
    for depth in range(options.count("layers")):
        hidden = block(depth, hidden, weights["blocks", depth])
    return Memory(hidden)


def _columns(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value | None:
    """The encoder's vector at the step's own position, if that is how the decoder reads it."""
    if options.choice("reading", "attention", "columns") == "attention" or memory is None:
        return None
    source, width = memory.values, inputs.width
    source = source if source.width == width else project(source, weights["bridge"], width)
    return op.neighbour(inputs.program.new(width), source)


def _blocks(hidden: Value, memory: Memory | None, options: Options, weights: Weights, block: Block) -> Value:
    """The blocks of a `ConvolutionalDecoder`, each with its attention."""
    heads, attends = options.count("heads"), options.choice("reading", "attention", "columns") == "attention"
    for depth in range(options.count("layers")):
        hidden = block(depth, hidden, weights["blocks", depth])
        if attends and memory is not None:
            queries = layer_norm(hidden, weights["residuals", depth, "norm"])
            hidden = attend_to_memory(queries, memory.values, weights["attentions", depth], heads, hidden)
    return hidden


def _adding_columns(
    inputs: Value, memory: Memory | None, options: Options, weights: Weights, block: Block
) -> Value:
    columns = _columns(inputs, memory, options, weights)
    hidden = _blocks(inputs if columns is None else op.add(inputs, columns), memory, options, weights, block)
    return project(hidden, weights["readout"], inputs.width)


def decode_tcn(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    return _adding_columns(inputs, memory, options, weights, _temporal_block(options, inputs.width, True))


def decode_feedforward(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    norm = normalisation(options, True)
    outputs = options.count("hidden", inputs.width)
    context = options.count("context")

    def block(depth: int, below: Value, own: Weights) -> Value:
        convolved = convolve(below, own["window"], outputs, 1 if depth else context, 1, True, norm)
        hidden = op.relu(activation_norm(convolved, own["norm"], norm))
        return op.add(hidden, below) if depth else hidden

    return _adding_columns(inputs, memory, options, weights, block)


def _bytenet_block(options: Options, width: int, causal: bool) -> Block:
    norm, dilations = normalisation(options, causal), options.counts("dilations")
    shapes = (width, 1), (width, options.count("kernel_width")), (2 * width, 1)

    def block(depth: int, below: Value, own: Weights) -> Value:
        hidden, dilation = below, dilations[depth % len(dilations)]
        for index, (outputs, kernel_width) in enumerate(shapes):
            hidden = op.relu(activation_norm(hidden, own["norms", index], norm))
            hidden = convolve(
                hidden, own["convolutions", index], outputs, kernel_width, dilation, causal, norm
            )
        return op.add(hidden, below)

    return block


def _bytenet_readout(hidden: Value, weights: Weights, norm: str) -> Value:
    hidden = op.relu(activation_norm(hidden, weights["readout", 0], norm))
    return project(hidden, weights["readout", 2], hidden.width // 2, norm)


def encode_bytenet(inputs: Value, options: Options, weights: Weights) -> Memory:
    """Its caller unfolds the sources with PAD, which reads as the filler."""
    width = inputs.width
    norm = normalisation(options, False)
    block = _bytenet_block(options, inputs.width, False)
    ratio, extra = options.number("unfold_ratio", 1, 64), options.number("unfold_extra", 0, 4096)
    filler, by_token = op.constant(weights.tensor("filler", width)), np.ones((2, width), np.float32)
    by_token[PAD] = 0
    is_real = op.look_up(inputs.program, by_token, BATCH.tokens, otherwise=1)
    hidden = op.add(op.multiply(op.subtract(inputs, filler), is_real), filler)
    hidden = project(hidden, weights["input"], 2 * width, norm)
    for depth in range(options.count("layers")):
        hidden = block(depth, hidden, weights["blocks", depth])

    def unfold(lengths: Indices) -> Indices:
        return (np.ceil(np.round(ratio * lengths, 6)) + extra).astype(np.int64)

    return Memory(_bytenet_readout(hidden, weights, norm), unfold=unfold)


def decode_bytenet(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    joined = op.join(inputs, _columns(inputs, memory, options, weights) or op.zeros(inputs.width))
    hidden = _blocks(joined, memory, options, weights, _bytenet_block(options, inputs.width, True))
    return _bytenet_readout(hidden, weights, normalisation(options, True))
