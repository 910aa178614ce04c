"""The layers of `blocks/` that several families share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from seqsmith.data.batching import Indices
from seqsmith.runtime.cpu import operations as op
from seqsmith.runtime.cpu.program import BATCH, Value
from seqsmith.runtime.cpu.stored import Options, Unsupported, Weights

_WIDEST_SPAN = 2**17


class Memory(NamedTuple):
    """An encoder's output."""

    values: Value
    final_state: Sequence[Sequence[Value]] = ()  # a recurrent encoder's, by layer and part
    embeddings: Value | None = None
    bidirectional: bool = False
    unfold: Callable[[Indices], Indices] | None = None  # the lengths to which sources must be padded first


def layer_norm(inputs: Value, weights: Weights) -> Value:
    return op.normalise(inputs, weights.tensor("weight", inputs.width), weights.tensor("bias", inputs.width))


def normalisation(options: Options, causal: bool) -> str:
    """The setting `norm` of a convolutional stack."""
    return options.choice("norm", "weight", "layer", "none", *() if causal else ("batch",))


def activation_norm(inputs: Value, weights: Weights, norm: str) -> Value:
    if norm != "batch":
        return layer_norm(inputs, weights) if norm == "layer" else inputs
    weights.stored("num_batches_tracked", np.int64)
    names = ("weight", "bias", "running_mean", "running_var")
    gains, biases, means, variances = (weights.tensor(name, inputs.width) for name in names)
    with np.errstate(all="ignore"):
        gains = gains / np.sqrt(variances + np.float32(1e-5))
    return op.add(op.multiply(inputs, op.constant(gains)), op.constant(biases - means * gains))


def learned_positions(inputs: Value, weights: Weights, size: int) -> Value:
    table = weights["table"].tensor("weight", size, inputs.width)
    return op.look_up(inputs.program, table, BATCH.positions, size - 1)


def project(
    inputs: Value, weights: Weights, outputs: int, norm: str = "none", plus: Value | None = None
) -> Value:
    return op.linear(inputs, weights.projection(inputs.width, outputs, norm == "weight"), plus)


def convolve(
    inputs: Value, weights: Weights, outputs: int, kernel_width: int, dilation: int, causal: bool, norm: str
) -> Value:
    dense = weights["projection"].projection(kernel_width * inputs.width, outputs, norm == "weight")
    if (kernel_width - 1) * dilation > _WIDEST_SPAN:
        raise Unsupported("a convolution is too wide")
    earlier = kernel_width - 1 if causal else (kernel_width - 1) // 2
    return op.linear(op.window(inputs, [(tap - earlier) * dilation for tap in range(kernel_width)]), dense)


def gated_linear_unit(inputs: Value) -> Value:
    values, gates = inputs.split(2)
    return op.multiply(values, op.sigmoid(gates))


def attend_to_memory(
    queries: Value, memory: Value, weights: Weights, heads: int, residual: Value, bias: bool = True
) -> Value:
    """Multi-head attention, added to `residual`. The memory's keys and values are made in its own program."""
    width = queries.width
    keys, values = op.linear(memory, weights["key_value"].linear(memory.width, 2 * width, bias)).split(2)
    queries = op.linear(queries, weights["query"].linear(width, width, bias))
    attended = op.attend(queries, keys, values, heads, (heads / width) ** 0.5)
    return op.linear(attended, weights["output"].linear(width, width, bias), plus=residual)
