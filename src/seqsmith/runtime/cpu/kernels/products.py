"""Products of rows with packed weights, in float32 or in integers.

Weights are packed in panels of 16 outputs. A tile of some rows by some panels keeps its sums in registers.
Each output adds its terms in one fixed order, so the tile that a row falls in changes nothing.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

from llvmlite import ir
from numba import float32, types
from numba.core import cgutils

from seqsmith.kernels.cpu import LANES, processor
from seqsmith.kernels.cpu.lanes import (
    FLOATS,
    INTEGERS,
    call,
    fill,
    load,
    read,
    repeat,
    write,
)
from seqsmith.kernels.cpu.primitives import (
    WORD,
    intrinsic,
    row_address,
    row_of,
)
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, Matrix
from seqsmith.runtime.cpu.kernels.integers import INPUT_OFFSET, add_byte_products, input_scale, store_bytes

__all__ = ["multiply", "multiply_integers", "quantise"]

_VECTOR_BYTES = LANES * FLOAT_BYTES
# The panels in a tile of 1, 2, ... rows: what fills the registers of AVX-512, or else those of AVX2 and NEON.
_PANELS = (4, 4, 4, 4, 4, 4) if processor.has("avx512f") else (4, 2, 2, 1, 1, 1)
_TILE_ROWS, _GROUP_PANELS = len(_PANELS), max(_PANELS)
_BLOCK_ROWS = 16 * _TILE_ROWS  # these stay in the cache while all panels pass


def _place(builder: Any, kind: Any, address: Any, index: Any, skipped: int = 0) -> Any:
    """A pointer to an item of an array that starts `skipped` vectors after the address."""
    start = builder.inttoptr(builder.add(address, WORD(skipped * _VECTOR_BYTES)), kind.as_pointer())
    return builder.gep(start, [index])


def _load(builder: Any, kind: Any, address: Any, index: Any, skipped: int = 0) -> Any:
    return builder.load(_place(builder, kind, address, index, skipped), align=FLOAT_BYTES)


class _FloatTerms:
    """A term is one input. A panel holds 16 biases, then the 16 weights of each term."""

    @staticmethod
    def start(builder: Any, panel: Any) -> Any:
        return _load(builder, FLOATS, panel, WORD(0))

    @staticmethod
    def weights(builder: Any, panel: Any, term: Any) -> Any:
        return _load(builder, FLOATS, panel, term, skipped=1)

    @staticmethod
    def inputs(builder: Any, row: Any, term: Any) -> Any:
        return repeat(builder, _load(builder, ir.FloatType(), row, term))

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
        """What takes the inputs' offset away again."""
        return builder.mul(_load(builder, INTEGERS, panel, WORD(2)), INTEGERS([-INPUT_OFFSET] * LANES))

    @staticmethod
    def weights(builder: Any, panel: Any, term: Any) -> Any:
        return _load(builder, INTEGERS, panel, term, skipped=3)

    @staticmethod
    def inputs(builder: Any, row: Any, term: Any) -> Any:
        return repeat(builder, _load(builder, ir.IntType(32), row, term, skipped=1))

    add = staticmethod(add_byte_products)

    @staticmethod
    def finish(builder: Any, sums: Any, row: Any, panel: Any) -> Any:
        row_scale = repeat(builder, _load(builder, ir.FloatType(), row, WORD(0)))
        biases, scales = (_load(builder, FLOATS, panel, WORD(index)) for index in range(2))
        scaled = builder.fmul(builder.sitofp(sums, FLOATS), row_scale)
        return call(builder, "fmuladd", FLOATS, scaled, scales, biases)


def _emit_sums(builder: Any, terms: Any, rows: list[Any], panels: list[Any], count: Any) -> list[Any]:
    """Emit the inner loop of one tile. Returns its results, row by row and panel by panel."""
    pairs = list(product(rows, panels))
    sums = [cgutils.alloca_once_value(builder, terms.start(builder, panel)) for _, panel in pairs]
    with cgutils.for_range(builder, count) as loop:
        weights = [terms.weights(builder, panel, loop.index) for panel in panels]
        totals = iter(sums)
        for row in rows:
            inputs = terms.inputs(builder, row, loop.index)
            for weight, total in zip(weights, totals, strict=False):
                builder.store(terms.add(builder, inputs, weight, builder.load(total)), total)
    return [terms.finish(builder, builder.load(one), *pair) for one, pair in zip(sums, pairs, strict=True)]


def _emit_tiles(builder: Any, terms: Any, height: int, arguments: Sequence[Any]) -> None:
    """Emit the tiles of `height` rows for a range of panels. A tile that overhangs repeats the last panel."""
    out, inputs, weights, addend, floor, top, _, start, end = arguments
    rows, span = [builder.add(top, WORD(row)) for row in range(height)], _PANELS[height - 1]
    last, floors, address = builder.sub(end, WORD(1)), repeat(builder, floor), partial(row_address, builder)
    with cgutils.for_range_slice(builder, start, end, WORD(span)) as (first_panel, _):
        wanted = [builder.add(first_panel, WORD(index)) for index in range(span)]
        panels = [builder.select(builder.icmp_signed("<", one, last), one, last) for one in wanted]
        factors = [address(inputs, row) for row in rows], [address(weights, panel) for panel in panels]
        results = _emit_sums(builder, terms, *factors, builder.extract_value(weights, 2))
        for (row, panel), result in zip(product(rows, panels), results, strict=True):
            result = builder.fadd(result, _load(builder, FLOATS, address(addend, row), panel))
            result = builder.select(builder.fcmp_ordered(">", floors, result), floors, result)
            builder.store(result, _place(builder, FLOATS, address(out, row), panel), align=FLOAT_BYTES)


def _kernel(terms: Any) -> Any:
    @intrinsic
    def tiles(_, out, inputs, weights, addend, floor, top, height, start, end):  # type: ignore[no-untyped-def]
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            for rows in range(1, _TILE_ROWS + 1):
                with builder.if_then(builder.icmp_signed("==", arguments[6], WORD(rows))):
                    _emit_tiles(builder, terms, rows, arguments)

        return types.void(out, inputs, weights, addend, types.float32, *[types.int64] * 4), generate

    def kernel(rows: int, out: Matrix, inputs: Matrix, weights: Matrix, addend: Matrix, floor: float) -> None:
        """`max(inputs @ weights + biases + addend, floor)`. `weights` holds panels of `width` terms."""
        panels = (out.width + LANES - 1) // LANES
        for block in range(0, rows, _BLOCK_ROWS):
            for start in range(0, panels, _GROUP_PANELS):
                end = min(panels, start + _GROUP_PANELS)
                for top in range(block, min(rows, block + _BLOCK_ROWS), _TILE_ROWS):
                    tiles(out, inputs, weights, addend, floor, top, min(_TILE_ROWS, rows - top), start, end)

    return kernel


multiply, multiply_integers = _kernel(_FloatTerms), _kernel(_IntegerTerms)


def quantise(rows: int, out: Matrix, inputs: Matrix) -> None:
    """Write each row's scale and, 16 floats further on, the row as integers from -127 to 127."""
    for row in range(rows):
        write(row_of(out, row), 0, input_scale(row_of(inputs, row), inputs.width))
    for row in range(rows):  # apart, so that no row waits for its own scale
        origin, to = row_of(inputs, row), row_of(out, row)
        inverse = fill(float32(1) / read(to, 0))
        for at in range(0, inputs.width, LANES):
            store_bytes(to + _VECTOR_BYTES, at, load(origin, at) * inverse)
