"""Convolutional sequence to sequence, as in `architectures/convs2s.py`."""

from collections.abc import Callable

from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.program import Value
from seqsmith.runtime.cpu.stacks.layers import (
    Memory,
    activation_norm,
    convolve,
    gated_linear_unit,
    learned_positions,
    normalisation,
    project,
)
from seqsmith.runtime.cpu.stored import Options, Weights

_HALVE_VARIANCE, _EMBEDDING_DEVIATION = 0.5**0.5, 0.1


def _embed(inputs: Value, options: Options, weights: Weights) -> Value:
    positions = learned_positions(inputs, weights["input", "positions"], options.count("learned_positions"))
    return op.add(positions, op.scale(inputs, _EMBEDDING_DEVIATION))


def _layers(
    embedded: Value, options: Options, weights: Weights, attend: Callable[[int, Value], Value] | None = None
) -> Value:
    causal = embedded.program.stepwise
    channels, kernel_widths = options.counts("channels", [embedded.width]), options.counts("kernel_widths")
    norm = normalisation(options, causal)
    hidden = project(embedded, weights["input", "projection"], channels[0], norm)
    for depth in range(options.count("layers", least=max(len(channels), len(kernel_widths)))):
        layer = weights["layers", depth]
        outputs, kernel_width = (sizes[min(depth, len(sizes) - 1)] for sizes in (channels, kernel_widths))
        normed = activation_norm(hidden, layer["norm"], norm)
        update = gated_linear_unit(
            convolve(normed, layer["convolution"], 2 * outputs, kernel_width, 1, causal, norm)
        )
        if attend is not None:
            update = attend(depth, update)
        shortcut = hidden if hidden.width == outputs else project(hidden, layer["shortcut"], outputs, norm)
        hidden = op.add(update, shortcut, _HALVE_VARIANCE)
    return project(hidden, weights["output"], embedded.width, norm)


def encode(inputs: Value, options: Options, weights: Weights) -> Memory:
    embedded = _embed(inputs, options, weights)
    return Memory(_layers(embedded, options, weights), embeddings=embedded)


def decode(inputs: Value, memory: Memory | None, options: Options, weights: Weights) -> Value:
    embedded, width, norm = _embed(inputs, options, weights), inputs.width, normalisation(options, True)
    if memory is None:
        return _layers(embedded, options, weights)

    def bridged(source: Value) -> Value:
        return source if source.width == width else project(source, weights["bridge"], width, norm)

    keys = values = bridged(memory.values)
    if memory.embeddings is not None:
        values = bridged(op.add(memory.values, memory.embeddings, _HALVE_VARIANCE))

    def attend(depth: int, update: Value) -> Value:
        queries = project(update, weights["queries", depth], width, norm, plus=embedded)
        attended = op.attend(queries, keys, values, scale=_HALVE_VARIANCE, by_root_length=True)
        return op.add(update, project(attended, weights["mixes", depth], update.width, norm), _HALVE_VARIANCE)

    return _layers(embedded, options, weights, attend)
