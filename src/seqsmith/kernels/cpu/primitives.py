"""What kernels need beside the vector operations of `lanes.py`."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    FLOATS,
    Lanes,
    call,
    exp,
    fill,
    inlined,
    larger,
    load,
    primitive,
    store,
)

WORD = ir.IntType(64)
intrinsic: Any = extending.intrinsic  # callers omit the first parameter, which its own type does not tell


def lane_numbers(numbers: Any) -> ir.Constant:
    """The last argument of a shuffle."""
    numbers = list(numbers)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), numbers)


def row_address(builder: Any, matrix: Any, row: Any) -> Any:
    address, stride = (builder.extract_value(matrix, field) for field in range(2))
    return builder.add(address, builder.mul(stride, row))


@intrinsic
def row_of(_: Any, matrix: Any, row: Any) -> Any:
    """The address of a row of a `Matrix`."""
    return types.int64(matrix, types.int64), lambda context, builder, _, given: row_address(builder, *given)


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, builder, _, arguments: builder.ptrtoint(arguments[0], WORD)


@primitive(types.void, types.int64, types.int64)
def enter(builder: Any, kernel: Any, words: Any) -> None:
    """Call the kernel at an address with the arguments at another."""
    builder.call(builder.inttoptr(kernel, ir.FunctionType(ir.VoidType(), [WORD]).as_pointer()), [words])


@primitive(types.float32, Lanes)
def first_lane(builder: Any, values: Any) -> Any:
    return builder.extract_element(values, WORD(0))


@primitive(Lanes, Lanes)
def magnitude(builder: Any, values: Any) -> Any:
    return call(builder, "fabs", FLOATS, values)


@primitive(Lanes, Lanes, Lanes)
def with_sign_of(builder: Any, values: Any, signs: Any) -> Any:
    return call(builder, "copysign", FLOATS, values, signs)


@primitive(types.int64, Lanes, Lanes)
def lanes_above(builder: Any, values: Any, bars: Any) -> Any:
    """A bit for each lane in which the value is the larger."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", values, bars), ir.IntType(LANES)), WORD)


@primitive(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.true_bit)


def _fold(builder: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring pairs, those of `left` first."""
    evens, odds = (lane_numbers(range(start, 2 * left.type.count, 2)) for start in range(2))
    return builder.fadd(builder.shuffle_vector(left, right, evens), builder.shuffle_vector(left, right, odds))


def _halved(builder: Any, values: Any) -> Any:
    count = values.type.count
    halves = (lane_numbers(range(start, start + count // 2)) for start in (0, count // 2))
    return builder.fadd(*(builder.shuffle_vector(values, values, half) for half in halves))


@intrinsic
def store_totals(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write the sums of the lanes of four vectors, which costs little more than one sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = (_halved(builder, _halved(builder, values)) for values in arguments[1:])
        totals = _fold(builder, _fold(builder, a, b), _fold(builder, c, d))
        builder.store(totals, builder.inttoptr(arguments[0], totals.type.as_pointer()), align=4)

    return types.void(types.int64, Lanes, Lanes, Lanes, Lanes), generate


@inlined
def sigmoid(x: Any) -> Any:
    return fill(1.0) / (fill(1.0) + exp(fill(0.0) - larger(fill(-60.0), x)))


@inlined
def tanh(x: Any) -> Any:
    falling = exp(magnitude(x) * fill(-2.0))
    return with_sign_of((fill(1.0) - falling) / (fill(1.0) + falling), x)


@inlined
def copy_row(to: int, origin: int, width: int) -> None:
    for at in range(0, width, LANES):
        store(to, at, load(origin, at))
