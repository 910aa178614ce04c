"""Linear maps, embeddings and norms, in float32 or with 8-bit weights."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from seqsmith.blocks.layers import BatchNorm, Projection
from seqsmith.blocks.positions import LearnedPositions
from seqsmith.core.symbols import UNKNOWN
from seqsmith.export.graphs.values import Value, constant, op
from seqsmith.networks.tokens import TokenEmbedding

_WEIGHT_LEVELS = 63  # without VNNI, x86 adds two products in 16 bits, which larger weights could overflow
_WIDEST_BOUNDED_NORM = 256  # beyond it, a normalised vector's bound is too far above its usual values
_TINY = 1e-20
_LEAST_WORK_BY_ROW = 96  # multiplications for each input and output, below which float32 is as fast


class _Integers(NamedTuple):
    """They stand for `(values - zero) * step * by_row`."""

    values: Value
    step: float
    zero: int
    by_row: Value | None


_int8: ContextVar[dict[Value, _Integers] | None] = ContextVar("quantised", default=None)


@contextmanager
def precision(int8: bool) -> Iterator[None]:
    """Of the linear maps and embeddings that are made within."""
    token = _int8.set({} if int8 else None)
    try:
        yield
    finally:
        _int8.reset(token)


def array(tensor: Tensor) -> NDArray:
    return tensor.detach().cpu().numpy()


def _rounded(rows: NDArray, levels: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = np.maximum(np.abs(rows).max(1), _TINY) / levels
    return np.rint(rows / scales[:, None]).astype(np.int8), scales


def _quantise(inputs: Value, width: int) -> _Integers:
    if inputs.bound:
        step = inputs.bound / 127
        return _Integers(op("QuantizeLinear", inputs, step, np.uint8(128)), step, 128, None)
    if (unclipped := inputs.before_relu) is not None:  # unsigned integers clip it for nothing
        steps = op("Max", unclipped.reduce("Max", -1, keep=True), _TINY) / 255.0
        return _Integers(op("QuantizeLinear", unclipped, steps, axis=-1, block_size=width), 1.0, 0, steps)
    peaks = op("Abs", inputs).reduce("Max", -1, keep=True)
    # A row of zeros gives whatever integers, and its peak then makes the result zero.
    return _Integers(op("QuantizeLinear", inputs / peaks, 1 / 127, np.uint8(128)), 1 / 127, 128, peaks)


def product(inputs: Value, weight: NDArray, bias: NDArray | None = None) -> Value:
    """`inputs @ weight.T + bias`.

    In int8, inputs are scaled by a bound that always holds, or else row by row. ONNX Runtime's own dynamic
    quantisation has one scale for a batch, which would make each output depend on the other inputs.
    """
    if (quantised := _int8.get()) is not None:
        if inputs.normalised is not None:
            inputs, gain, shift = inputs.normalised
            weight, bias = weight * gain, weight @ shift + (0 if bias is None else bias)
        least_work = _LEAST_WORK_BY_ROW * (0.5 if inputs.before_relu else 1)
        if inputs.bound or weight.size >= least_work * sum(weight.shape):
            if inputs not in quantised:
                quantised[inputs] = _quantise(inputs, weight.shape[1])
            (integers, step, zero, by_row), (levels, scales) = (
                quantised[inputs],
                _rounded(weight, _WEIGHT_LEVELS),
            )
            added = None if by_row else bias
            result = op("MatMulIntegerToFloat", integers, levels.T, step, scales, np.uint8(zero), None, added)
            return _plus(result * by_row, bias) if by_row else result
    if bias is not None and len(weight) >= 3 * weight.shape[1]:  # an input of 1 costs less than a long sum
        return op("Pad", inputs, [0, 1], 1.0, [-1]) @ np.column_stack([weight, bias]).T
    return _plus(inputs @ weight.T, bias)


def _plus(value: Value, bias: NDArray | None) -> Value:
    return value if bias is None else value + bias


def weights_of(module: Any) -> tuple[NDArray, NDArray | None]:
    """Of an `nn.Linear` or a `Projection`."""
    weight = array(module.weight)
    if getattr(module, "gain", None) is not None:
        weight = weight * (array(module.gain) / np.linalg.norm(weight, axis=1))[:, None]
    return weight, None if module.bias is None else array(module.bias)


def lookup(table: NDArray, ids: Value) -> Value:
    if _int8.get() is None:
        return op("Gather", table, ids)
    levels, scales = _rounded(table, 127)
    rows = op("Gather", levels, ids).cast(np.float32) * op("Gather", scales[:, None], ids)
    return rows.within(float(np.abs(table).max()))


def apply(module: Any, inputs: Value) -> Value:
    """A module that treats each token alone."""
    if isinstance(module, nn.Linear | Projection):
        return product(inputs, *weights_of(module))
    if isinstance(module, nn.LayerNorm):
        gain, shift = array(module.weight), array(module.bias)
        plain = op("LayerNormalization", inputs, np.ones_like(gain), epsilon=module.eps)
        plain.bound = math.sqrt(len(gain)) if len(gain) <= _WIDEST_BOUNDED_NORM else None
        result = op("LayerNormalization", inputs, gain, shift, epsilon=module.eps)
        result.normalised = (plain, gain, shift)
        return result
    if isinstance(module, BatchNorm):
        assert module.running_mean is not None and module.running_var is not None
        scale = module.weight / (module.running_var + module.eps).sqrt()
        return inputs * scale + (module.bias - module.running_mean * scale)
    if isinstance(module, TokenEmbedding):
        known = op("Where", op("Less", inputs, module.num_embeddings), inputs, UNKNOWN)
        return lookup(array(module.weight * module.embedding_dim**0.5), known)
    if isinstance(module, LearnedPositions):
        return op("Gather", constant(module.table.weight), op("Min", inputs, module.table.num_embeddings - 1))
    if isinstance(module, nn.Sequential):
        for part in module:
            inputs = apply(part, inputs)
        return inputs
    if isinstance(module, nn.ReLU):
        return op("Relu", inputs)
    assert isinstance(module, nn.Identity), module
    return inputs


def gated(inputs: Value, width: int) -> Value:
    """The gated linear unit, from twice `width` channels."""
    values, gates = inputs.split(width, width)
    return values * op("Sigmoid", gates)
