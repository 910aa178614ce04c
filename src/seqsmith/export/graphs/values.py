"""Expressions over tensors, and the ONNX graph that computes them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from seqsmith.core.errors import InputError
from seqsmith.runtime.onnx.format import OPERATORS, RUNTIME_DOMAIN

_OPSET, _IR_VERSION = 21, 10
_TO_THE_END = 2**62
_MOST_BYTES = 2**31 - 2**24

# How far from zero a result can be, if that is known of the inputs.
_BOUNDS: dict[str, Callable[[Sequence[float]], float]] = {"Add": sum, "Mul": np.prod, "Concat": max}
_REARRANGING = {"Expand", "Gather", "GatherND", "Reshape", "ReverseSequence", "Slice", "Transpose"}


class Type(NamedTuple):
    shape: tuple[int | str, ...]  # a name stands for a size that varies
    dtype: DTypeLike = np.float32


@dataclass(eq=False)
class _Node:
    kind: str
    inputs: list["Value | None"]
    attributes: dict[str, Any]
    outputs: list["Value"] = field(default_factory=list)


@dataclass(eq=False)
class Value:
    """An input, a constant, or a result of an operator."""

    source: tuple[str, Type] | NDArray | _Node
    bound: float | None = None  # of its magnitude
    # For a layer norm's result: the same without its gain and bias, and those two.
    normalised: tuple["Value", NDArray, NDArray] | None = None

    def __add__(self, other: Any) -> "Value":
        return op("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return op("Sub", self, other)

    def __mul__(self, other: Any) -> "Value":
        return op("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        """Whole numbers give a whole number."""
        return op("Div", self, other)

    def __matmul__(self, other: Any) -> "Value":
        return op("MatMul", self, other)

    @property
    def before_relu(self) -> "Value | None":
        return (
            self.source.inputs[0] if isinstance(self.source, _Node) and self.source.kind == "Relu" else None
        )

    def within(self, bound: float | None) -> "Value":
        self.bound = bound
        return self

    def cast(self, dtype: DTypeLike) -> "Value":
        return op("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *sizes: "int | Value") -> "Value":
        """0 keeps the size of that axis."""
        return op("Reshape", self, vector(*sizes))

    def transpose(self, *axes: int) -> "Value":
        return op("Transpose", self, perm=axes)

    def unsqueeze(self, *axes: int) -> "Value":
        return op("Unsqueeze", self, axes)

    def slice(self, axis: int, start: int, end: int | None = None, step: int = 1) -> "Value":
        return op("Slice", self, [start], [_TO_THE_END if end is None else end], [axis], [step])

    def split(self, *widths: int) -> list["Value"]:
        return ops(len(widths), "Split", self, widths, axis=-1)

    def reduce(self, how: str, axis: int, keep: bool = False) -> "Value":
        return op(f"Reduce{how}", self, [axis], keepdims=int(keep))


def named(name: str, *shape: int | str, dtype: DTypeLike = np.float32) -> Value:
    return Value((name, Type(shape, dtype)))


def constant(content: Any) -> Value:
    """From a tensor, an array or numbers. Python's floats become float32, and its integers int64."""
    array = np.asarray(content.detach().cpu() if hasattr(content, "detach") else content)
    if array.dtype.kind == "i" and isinstance(content, int | list | tuple):
        array = array.astype(np.int64)  # NumPy 1 takes int32 on Windows
    if array.dtype.kind != "f":
        return Value(array)
    array = array if isinstance(content, np.float64) else array.astype(np.float32)
    return Value(array, float(np.abs(array).max(initial=0)))


def ops(results: int, kind: str, *inputs: Any, **attributes: Any) -> list[Value]:
    """An input that is None is left out, and one that is no `Value` becomes a constant."""
    values = [one if one is None or isinstance(one, Value) else constant(one) for one in inputs]
    node = _Node(kind, values, attributes)
    bounds = [None if value is None else value.bound for value in values]
    bound = 1.0 if kind in ("Tanh", "Sigmoid") else bounds[0] if kind in _REARRANGING else None
    if kind in _BOUNDS and None not in bounds:
        bound = float(_BOUNDS[kind]([one or 0.0 for one in bounds]))
    node.outputs = [Value(node, bound) for _ in range(results)]
    return node.outputs


def op(kind: str, *inputs: Any, **attributes: Any) -> Value:
    return ops(1, kind, *inputs, **attributes)[0]


def concat(values: Sequence[Value], axis: int = -1) -> Value:
    return values[0] if len(values) == 1 else op("Concat", *values, axis=axis)


def vector(*sizes: int | Value) -> Value:
    """Of numbers, and of values that hold one number."""
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes)
    return concat([size if isinstance(size, Value) else constant([size]) for size in sizes])


@dataclass(frozen=True)
class Graph:
    """It holds only what its outputs need. The body of a loop lists its `inputs`, whose order matters."""

    outputs: Mapping[str, tuple[Value, Type]]
    inputs: Sequence[Value] = ()

    def serialise(self) -> bytes:
        versions = [helper.make_opsetid("", _OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(
            self._build(itertools.count()),
            opset_imports=versions,
            ir_version=_IR_VERSION,
            producer_name="seqsmith",
        )
        return model.SerializeToString()

    def _build(self, numbers: "itertools.count[int]") -> onnx.GraphProto:
        graph, names = onnx.GraphProto(name=f"g{next(numbers)}"), {}
        outputs: dict[Value, str] = {}
        for name, (value, kind) in self.outputs.items():
            is_new = isinstance(value.source, _Node) and value not in outputs
            outputs[value if is_new else op("Identity", value)] = name
            graph.output.append(_declare(name, kind))
        stored = 0
        waiting = [*self.inputs, *outputs][::-1]
        while waiting:  # no recursion, since a deep network is thousands of operators long
            value, source = waiting[-1], waiting[-1].source
            if value in names:
                waiting.pop()
            elif isinstance(source, tuple):
                names[value] = source[0]
                graph.input.append(_declare(*source))
            elif isinstance(source, np.ndarray):
                names[value] = f"c{next(numbers)}"
                if (stored := stored + source.nbytes) > _MOST_BYTES:
                    raise InputError(
                        "this model is too large for ONNX's 2 GB. Try --int8, or run it with PyTorch."
                    )
                graph.initializer.append(numpy_helper.from_array(source, names[value]))
            elif unnamed := [one for one in source.inputs if one is not None and one not in names]:
                waiting += unnamed[::-1]
            else:
                names.update({one: outputs.get(one) or f"v{next(numbers)}" for one in source.outputs})
                attributes = {
                    key: given._build(numbers) if isinstance(given, Graph) else given
                    for key, given in source.attributes.items()
                }
                reads = ["" if one is None else names[one] for one in source.inputs]
                writes, domain = [names[one] for one in source.outputs], OPERATORS[source.kind]
                graph.node.append(helper.make_node(source.kind, reads, writes, domain=domain, **attributes))
        return graph


def _declare(name: str, kind: Type) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(kind.dtype)), kind.shape
    )
