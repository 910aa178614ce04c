"""Products of rows with packed weights, in float32 or in integers.

Weights are packed in panels of 16 outputs. A tile of some rows by some panels keeps its sums in registers.
Each output adds its terms in one fixed order, so the tile that a row falls in changes nothing.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seqsmith.kernels.cpu import LANES
from seqsmith.kernels.cpu.lanes import (
    FLOATS,
    INTEGERS,
    call,
    fill,
    first,
    larger,
    largest,
    load,
    repeat,
    write,
)
from seqsmith.runtime.cpu import processor
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, Matrix
from seqsmith.runtime.cpu.kernels.integers import INPUT_OFFSET, add_byte_products, store_bytes
from seqsmith.runtime.cpu.kernels.primitives import (
    WORD,
    first_lane,
    magnitude,
    row_of,
)

__all__ = ["multiply", "multiply_integers", "quantise"]

_VECTOR_BYTES = LANES * FLOAT_BYTES
# The panels in a tile of 1, 2, ... rows: what fills the registers of AVX-512, or else those of AVX2 and NEON.
_PANELS = (4, 4, 4, 4, 4, 4) if processor.has("avx512f") else (4, 2, 2, 1, 1, 1)
_TILE_ROWS, _GROUP_PANELS = len(_PANELS), max(_PANELS)
_BLOCK_ROWS = 16 * _TILE_ROWS  # these stay in the cache while all panels pass


def _load(builder: Any, kind: Any, address: Any, offset: Any = 0) -> Any:
    offset = WORD(offset) if isinstance(offset, int) else offset
    return builder.load(builder.inttoptr(builder.add(address, offset), kind.as_pointer()), align=1)


class _FloatTerms:
    """A panel holds 16 biases, then the 16 weights of each input."""

    @staticmethod
    def start(builder: Any, panel: Any) -> Any:
        return _load(builder, FLOATS, panel)

    @staticmethod
    def weights(builder: Any, panel: Any, term: Any) -> Any:
        return _load(builder, FLOATS, panel, builder.mul(builder.add(term, WORD(1)), WORD(_VECTOR_BYTES)))

    @staticmethod
    def inputs(builder: Any, row: Any, term: Any) -> Any:
        return repeat(builder, _load(builder, ir.FloatType(), row, builder.mul(term, WORD(FLOAT_BYTES))))

    @staticmethod
    def add(builder: Any, inputs: Any, weights: Any, sums: Any) -> Any:
        return call(builder, "fmuladd", FLOATS, inputs, weights, sums)

    @staticmethod
    def finish(builder: Any, sums: Any, row: Any, panel: Any) -> Any:
        return sums


class _IntegerTerms:
    """A term is four inputs. A panel holds 16 biases, scales and sums of weights, then its terms."""

    @staticmethod
    def start(builder: Any, panel: Any) -> Any:
        weight_sums = _load(builder, INTEGERS, panel, 2 * _VECTOR_BYTES)
        return builder.mul(weight_sums, ir.Constant(INTEGERS, [-INPUT_OFFSET] * LANES))

    @staticmethod
    def weights(builder: Any, panel: Any, term: Any) -> Any:
        return _load(builder, INTEGERS, panel, builder.mul(builder.add(term, WORD(3)), WORD(_VECTOR_BYTES)))

    @staticmethod
    def inputs(builder: Any, row: Any, term: Any) -> Any:
        return repeat(
            builder, _load(builder, ir.IntType(32), row, builder.mul(builder.add(term, WORD(LANES)), WORD(4)))
        )

    add = staticmethod(add_byte_products)

    @staticmethod
    def finish(builder: Any, sums: Any, row: Any, panel: Any) -> Any:
        scaled = builder.fmul(
            builder.sitofp(sums, FLOATS), repeat(builder, _load(builder, ir.FloatType(), row))
        )
        biases, scales = (_load(builder, FLOATS, panel, offset) for offset in (0, _VECTOR_BYTES))
        return call(builder, "fmuladd", FLOATS, scaled, scales, biases)


def _sums(
    builder: Any, terms: Any, rows: Sequence[Any], panels: Sequence[Any], count: Any
) -> list[list[Any]]:
    """Emit the inner loop of one tile, and return its results by row and panel."""
    sums = [[cgutils.alloca_once_value(builder, terms.start(builder, one)) for one in panels] for _ in rows]
    with cgutils.for_range(builder, count) as loop:
        weights = [terms.weights(builder, panel, loop.index) for panel in panels]
        for row, own in zip(rows, sums, strict=True):
            inputs = terms.inputs(builder, row, loop.index)
            for weight, total in zip(weights, own, strict=True):
                builder.store(terms.add(builder, inputs, weight, builder.load(total)), total)
    return [
        [
            terms.finish(builder, builder.load(total), row, panel)
            for total, panel in zip(own, panels, strict=True)
        ]
        for row, own in zip(rows, sums, strict=True)
    ]


def _emit_tiles(builder: Any, terms: Any, height: int, arguments: Sequence[Any]) -> None:
    """Emit the tiles of `height` rows for a range of panels. A tile that overhangs repeats the last panel."""
    *matrices, floor, top, _, start, end = arguments
    out, inputs, weights, addend = matrices

    def address(matrix: Any, row: Any) -> Any:
        return builder.add(
            builder.extract_value(matrix, 0), builder.mul(builder.extract_value(matrix, 1), row)
        )

    rows, span = [builder.add(top, WORD(row)) for row in range(height)], _PANELS[height - 1]
    last, floors = builder.sub(end, WORD(1)), repeat(builder, floor)
    with cgutils.for_range_slice(builder, start, end, WORD(span)) as (panel, _):
        wanted = [builder.add(panel, WORD(index)) for index in range(span)]
        panels = [builder.select(builder.icmp_signed("<", one, last), one, last) for one in wanted]
        places = [address(inputs, row) for row in rows], [address(weights, one) for one in panels]
        for row, own in zip(
            rows, _sums(builder, terms, *places, builder.extract_value(weights, 2)), strict=True
        ):
            for one, result in zip(panels, own, strict=True):
                offset = builder.mul(one, WORD(_VECTOR_BYTES))
                result = builder.fadd(result, _load(builder, FLOATS, address(addend, row), offset))
                result = builder.select(builder.fcmp_ordered(">", floors, result), floors, result)
                place = builder.inttoptr(builder.add(address(out, row), offset), FLOATS.as_pointer())
                builder.store(result, place, align=FLOAT_BYTES)


def _product(terms: Any) -> Any:
    @intrinsic
    def tiles(_, out, inputs, weights, addend, floor, top, height, start, end):  # type: ignore[no-untyped-def]
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            for rows in range(1, _TILE_ROWS + 1):
                with builder.if_then(builder.icmp_signed("==", arguments[6], WORD(rows))):
                    _emit_tiles(builder, terms, rows, arguments)

        return types.void(out, inputs, weights, addend, types.float32, *[types.int64] * 4), generate

    def product(
        rows: int, out: Matrix, inputs: Matrix, weights: Matrix, addend: Matrix, floor: float
    ) -> None:
        """`max(inputs @ weights + biases + addend, floor)`. `weights` holds panels of `width` terms."""
        panels = (out.width + LANES - 1) // LANES
        for block in range(0, rows, _BLOCK_ROWS):
            for start in range(0, panels, _GROUP_PANELS):
                end = min(panels, start + _GROUP_PANELS)
                for top in range(block, min(rows, block + _BLOCK_ROWS), _TILE_ROWS):
                    tiles(out, inputs, weights, addend, floor, top, min(_TILE_ROWS, rows - top), start, end)

    return product


multiply, multiply_integers = _product(_FloatTerms), _product(_IntegerTerms)


def quantise(rows: int, out: Matrix, inputs: Matrix) -> None:
    """Write each row's scale and, 16 floats further on, the row as integers from -127 to 127."""
    for row in range(rows):
        origin, to, peaks = row_of(inputs, row), row_of(out, row), fill(1e-30)
        for at in range(0, inputs.width, LANES):
            peaks = larger(peaks, first(inputs.width - at, magnitude(load(origin, at)), peaks))
        scale = largest(peaks) / fill(127.0)
        write(to, 0, first_lane(scale))
        inverse = fill(1.0) / scale
        for at in range(0, inputs.width, LANES):
            store_bytes(to + _VECTOR_BYTES, at, load(origin, at) * inverse)
