"""Products of bytes, in the best instructions that the processor has.

Inputs lie within ±127 and weights within ±63. Without VNNI, x86 adds pairs of products in 16 bits, which
those limits keep from saturating. So every processor gives the same sums.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import float32, types
from numba.core import cgutils

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    FLOATS,
    INTEGERS,
    Lanes,
    fill,
    first,
    inlined,
    larger,
    largest,
    load,
    primitive,
)
from seqsmith.kernels.cpu.primitives import first_lane, lane_numbers, magnitude
from seqsmith.kernels.cpu.processor import has


def _vector(bits: int, like: Any) -> ir.VectorType:
    """Integers of so many bits that fill the same register as some of 32 bits."""
    return ir.VectorType(ir.IntType(bits), like.type.count * 32 // bits)


def _instruction(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _with_vnni(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    words = (builder.bitcast(one, sums.type) for one in (inputs, weights))
    return _instruction(builder, f"x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, *words)


def _in_pairs(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    is_wide, shorts = sums.type.count == 16, _vector(16, sums)
    names = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if is_wide else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs, ones = _instruction(builder, f"x86.{names[0]}", shorts, inputs, weights), [1] * shorts.count
    return builder.add(sums, _instruction(builder, f"x86.{names[1]}", sums.type, pairs, shorts(ones)))


def _with_sdot(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    return _instruction(builder, "aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, inputs, weights)


def _plainly(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    """Each product fits in 16 bits, and so does the sum of four."""
    shorts = ir.VectorType(ir.IntType(16), inputs.type.count)
    products = builder.mul(builder.sext(inputs, shorts), builder.sext(weights, shorts))
    for _ in range(2):
        halves = (lane_numbers(range(start, products.type.count, 2)) for start in range(2))
        products = builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))
    return builder.add(sums, builder.sext(products, sums.type))


# By the feature that it needs: a way to multiply, and the sums that it takes at once.
_WAYS: dict[str, tuple[Callable[..., Any], int]] = {
    "avx512vnni": (_with_vnni, 16),
    "avx512bw": (_in_pairs, 16),
    "avxvnni": (_with_vnni, 8),
    "avx2": (_in_pairs, 8),
    "dotprod": (_with_sdot, 4),
}
_multiply, _AT_ONCE = next((way for feature, way in _WAYS.items() if has(feature)), (_plainly, 4))
INPUT_OFFSET = 128 if _multiply in (_with_vnni, _in_pairs) else 0  # x86 takes its inputs unsigned


def add_byte_products(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
    """Add to each of 16 sums the products of its four bytes of inputs and of weights."""
    parts = []
    for start in range(0, LANES, _AT_ONCE):
        lanes = lane_numbers(range(start, start + _AT_ONCE))
        *factors, part = (builder.shuffle_vector(one, one, lanes) for one in (inputs, weights, sums))
        left, right = (builder.bitcast(one, _vector(8, part)) for one in factors)
        parts.append(_multiply(builder, left, right, part))
    while len(parts) > 1:
        both = lane_numbers(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
    return parts[0]


@inlined
def input_scale(row: int, width: int) -> float:
    """What a row is divided by before it is rounded."""
    peaks, rest = fill(1e-30), width % LANES
    for at in range(0, width - rest, LANES):
        peaks = larger(peaks, magnitude(load(row, at)))
    if rest:
        peaks = larger(peaks, first(rest, magnitude(load(row, width - rest)), peaks))
    return first_lane(largest(peaks)) / float32(127)


@primitive(types.void, types.int64, types.int64, Lanes)
def store_bytes(builder: Any, address: Any, index: Any, values: Any) -> None:
    """Round inputs, and write them from `index` on."""
    kind = ir.VectorType(ir.IntType(8), LANES)
    rounded = builder.fadd(values, FLOATS([1.5 * 2**23 + INPUT_OFFSET] * LANES))  # whole, in the low bits
    place = builder.inttoptr(builder.add(address, index), kind.as_pointer())
    builder.store(builder.trunc(builder.bitcast(rounded, INTEGERS), kind), place, align=1)
