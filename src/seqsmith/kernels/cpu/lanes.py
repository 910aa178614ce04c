"""A vector of 16 floats for Numba, which LLVM maps to the processor's own SIMD registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from seqsmith.kernels.cpu import LANES

FLOAT_BYTES = 4

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_LANE_NUMBERS = ir.Constant(INTEGERS, list(range(LANES)))


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


Lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM instructions through a builder callable in kernels."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, *arguments)

        typed = (result(*parameters), generate)
        typers: list[Any] = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
        return intrinsic(typers[len(parameters) - 1])

    return define


def repeat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(INTEGERS, None))


def _all(value: int) -> Any:
    return ir.Constant(INTEGERS, [value] * LANES)


def call(builder: Any, name: str, result: Any, *arguments: Any, fast: bool = False) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("reassoc", "nsz") if fast else ())


def _pointer(builder: Any, address: Any, index: Any, pointee: Any) -> Any:
    offset = builder.mul(index, index.type(FLOAT_BYTES))
    return builder.inttoptr(builder.add(address, offset), pointee.as_pointer())


@primitive(types.float32, types.int64, types.int64)
def read(builder: Any, address: Any, index: Any) -> Any:
    """The float at `index`."""
    return builder.load(_pointer(builder, address, index, ir.FloatType()))


@primitive(types.void, types.int64, types.int64, types.float32)
def write(builder: Any, address: Any, index: Any, value: Any) -> None:
    builder.store(value, _pointer(builder, address, index, ir.FloatType()))


@primitive(Lanes, types.int64, types.int64)
def load(builder: Any, address: Any, index: Any) -> Any:
    """The 16 floats from `index` on."""
    return builder.load(_pointer(builder, address, index, FLOATS), align=FLOAT_BYTES)


@primitive(types.void, types.int64, types.int64, Lanes)
def store(builder: Any, address: Any, index: Any, values: Any) -> None:
    builder.store(values, _pointer(builder, address, index, FLOATS), align=FLOAT_BYTES)


@primitive(Lanes, types.float32)
def fill(builder: Any, value: Any) -> Any:
    return repeat(builder, value)


@primitive(Lanes, Lanes, Lanes, Lanes)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return call(builder, "fmuladd", FLOATS, left, right, addend)


@primitive(Lanes, Lanes, Lanes)
def larger(builder: Any, left: Any, right: Any) -> Any:
    """The larger of each pair; a NaN in `right` comes through."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@primitive(Lanes, types.int32, Lanes, Lanes)
def first(builder: Any, count: Any, values: Any, others: Any) -> Any:
    """The first `count` lanes of `values`, and the rest from `others`."""
    return builder.select(builder.icmp_signed("<", _LANE_NUMBERS, repeat(builder, count)), values, others)


@primitive(types.float32, Lanes)
def total(builder: Any, values: Any) -> Any:
    return call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), values, fast=True)


@primitive(Lanes, Lanes)
def largest(builder: Any, values: Any) -> Any:
    """The largest lane, in every lane."""
    for distance in (8, 4, 2, 1):
        partners = ir.Constant(INTEGERS, [lane ^ distance for lane in range(LANES)])
        swapped = builder.shuffle_vector(values, values, partners)
        values = builder.select(builder.fcmp_ordered(">", values, swapped), values, swapped)
    return values


@primitive(Lanes, Lanes)
def exponent_from_low_bits(builder: Any, values: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(values, INTEGERS), _all(23)), FLOATS)


@primitive(Lanes, types.int32, types.int32, Lanes)
def keep_at_random(builder: Any, counter: Any, threshold: Any, values: Any) -> Any:
    """Zero the lanes whose hash of `counter + lane`, as a signed integer, is below `threshold`."""
    bits = builder.add(repeat(builder, counter), _LANE_NUMBERS)
    for shift, factor in ((16, 0x85EBCA6B - 2**32), (13, 0xC2B2AE35 - 2**32)):  # MurmurHash3's finaliser
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _all(shift))), _all(factor))
    kept = builder.icmp_signed(">=", bits, repeat(builder, threshold))
    return builder.select(kept, values, ir.Constant(FLOATS, None))


def _define_operator(operation: Any, instruction: str) -> None:
    apply = primitive(Lanes, Lanes, Lanes)(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == Lanes and b == Lanes else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

# For functions that only kernels call.
_INTERNAL: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
called, inlined = njit(**_INTERNAL), njit(forceinline=True, **_INTERNAL)

ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a whole number, biased like an exponent, in the low bits


@inlined
def exp(x: Any) -> Any:
    """e^x for x <= 60, to float32 precision. It stops falling at e^-60, so no product turns denormal."""
    x = larger(fill(-60.0), x)
    rounded = multiply_add(x, fill(1.4426950408889634), fill(ROUNDER))
    twos = rounded - fill(ROUNDER)
    rest = multiply_add(twos, fill(2.12194440e-4), multiply_add(twos, fill(-0.693359375), x))  # x - twos ln 2
    series = multiply_add(rest, fill(1 / 720), fill(1 / 120))
    series = multiply_add(multiply_add(series, rest, fill(1 / 24)), rest, fill(1 / 6))
    series = multiply_add(multiply_add(series, rest, fill(1 / 2)), rest, fill(1.0))
    return multiply_add(series, rest, fill(1.0)) * exponent_from_low_bits(rounded)
