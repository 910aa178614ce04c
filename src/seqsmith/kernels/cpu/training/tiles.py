"""The innermost loops of products and transposes, which keep a tile of a matrix in registers."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from seqsmith.kernels.cpu import LANES, processor
from seqsmith.kernels.cpu.arguments import FLOAT_BYTES
from seqsmith.kernels.cpu.lanes import FLOATS, call, repeat
from seqsmith.kernels.cpu.primitives import WORD, intrinsic, lane_numbers, row_address

# A tile's rows, and its vectors in each row. The first of each fill the registers; the others finish edges.
_HEIGHTS = (6, 4)
_SPANS = (4, 2, 1) if processor.has("avx512f") else (1,)
TILE_ROWS, TILE_COLUMNS = _HEIGHTS[0], _SPANS[0] * LANES
SQUARE = 8  # the side of what is transposed at once
_VECTOR_BYTES = LANES * FLOAT_BYTES


def _pointer(builder: Any, kind: Any, address: Any, skipped: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, WORD(skipped)), kind.as_pointer())


def _load(builder: Any, kind: Any, address: Any, skipped: int = 0) -> Any:
    return builder.load(_pointer(builder, kind, address, skipped), align=FLOAT_BYTES)


def _rows_from(builder: Any, top: Any, count: int, end: Any) -> list[Any]:
    """`count` row numbers. Those from `end` on repeat the last row."""
    rows, last = [builder.add(top, WORD(index)) for index in range(count)], builder.sub(end, WORD(1))
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]


def _prefetch(builder: Any, address: Any, skipped: int) -> None:
    place, number = _pointer(builder, ir.IntType(8), address, skipped), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [place.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [place, number(0), number(3), number(1)])


def _opaque(builder: Any, value: Any) -> Any:
    """The same number, of which LLVM knows nothing."""
    binding.initialize_native_asmparser()
    return builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [value], side_effect=False)


def _emit_sums(builder: Any, sums: list[Any], lefts: list[Any], right: Any, arguments: Any) -> None:
    """Emit the loop over at least one term.

    If LLVM saw through its addresses, it would unroll it, count each row apart and run out of registers.
    """
    left_step, right_step = builder.extract_value(arguments[1], 2), builder.extract_value(arguments[2], 1)
    lefts, end = [_opaque(builder, address) for address in lefts], builder.mul(left_step, arguments[6])
    counters = [cgutils.alloca_once_value(builder, start) for start in (WORD(0), right)]
    loop, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    along, right = map(builder.load, counters)
    factors = [
        _load(builder, FLOATS, right, index * _VECTOR_BYTES) for index in range(len(sums) // len(lefts))
    ]
    totals = iter(sums)
    for address in lefts:
        value = repeat(builder, _load(builder, ir.FloatType(), builder.add(address, along)))
        for factor, total in zip(factors, totals, strict=False):
            builder.store(call(builder, "fmuladd", FLOATS, value, factor, builder.load(total)), total)
    along = _opaque(builder, builder.add(along, left_step))
    builder.store(along, counters[0])
    builder.store(builder.add(right, right_step), counters[1])
    builder.cbranch(builder.icmp_signed("!=", along, end), loop, after)
    builder.position_at_end(after)


def _emit_tile(builder: Any, height: int, span: int, column: Any, arguments: Any) -> None:
    out, left, right, addend, top, end, _ = arguments
    rows, skips = _rows_from(builder, top, height, end), [index * _VECTOR_BYTES for index in range(span)]
    cells = [(row, skip) for row in rows for skip in skips]

    def start_of(matrix: Any, row: Any) -> Any:
        return builder.add(row_address(builder, matrix, row), builder.mul(column, WORD(FLOAT_BYTES)))

    for row, skip in cells:
        _prefetch(builder, start_of(out, row), skip)
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in cells]
    _emit_sums(
        builder, sums, [row_address(builder, left, row) for row in rows], start_of(right, WORD(0)), arguments
    )
    with builder.if_then(builder.icmp_signed("!=", builder.extract_value(addend, 0), WORD(0))):
        for (row, skip), total in zip(cells, sums, strict=True):
            added = _load(builder, FLOATS, start_of(addend, row), skip)
            builder.store(builder.fadd(builder.load(total), added), total)
    for (row, skip), total in zip(cells, sums, strict=True):
        to = _pointer(builder, FLOATS, start_of(out, row), skip)
        builder.store(builder.load(total), to, align=FLOAT_BYTES)


@intrinsic
def multiply_tiles(
    _: Any, out: Any, left: Any, right: Any, addend: Any, top: Any, end: Any, depth: Any
) -> Any:
    """`out = left @ right + addend`, for `TILE_ROWS` rows from `top` on, or those before `end`.

    `left` is an address, the bytes from one row to the next, and the bytes from one column to the next.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        width, rows = builder.extract_value(arguments[0], 2), builder.sub(arguments[5], arguments[4])
        with builder.if_else(builder.icmp_signed(">", rows, WORD(_HEIGHTS[1]))) as branches:
            for height, branch in zip(_HEIGHTS, branches, strict=True):
                with branch:
                    start = WORD(0)
                    for span in _SPANS:
                        stop = builder.and_(width, WORD(-span * LANES))
                        with cgutils.for_range_slice(builder, start, stop, WORD(span * LANES)) as (column, _):
                            _emit_tile(builder, height, span, column, arguments)
                        start = stop

    return types.void(out, left, right, addend, *[types.int64] * 3), generate


# Three rounds of shuffles transpose a square. Each pairs the vectors that lie some distance apart.
_ROUNDS = (
    (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
    (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
)
_COLUMN_OF_VECTOR = (0, 2, 1, 3, 4, 6, 5, 7)  # after those rounds


@intrinsic
def transpose_square(_: Any, out: Any, inputs: Any, top: Any, end: Any, column: Any) -> Any:
    """Transpose the square of `inputs` at row `top` and `column`. Rows from `end` on repeat the last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, inputs, top, end, column = arguments
        kind, size = ir.VectorType(ir.FloatType(), SQUARE), WORD(FLOAT_BYTES)
        vectors = [
            _load(builder, kind, builder.add(row_address(builder, inputs, row), builder.mul(column, size)))
            for row in _rows_from(builder, top, SQUARE, end)
        ]
        for distance, *patterns in _ROUNDS:
            for low in (index for index in range(SQUARE) if not index & distance):
                pair = vectors[low], vectors[low + distance]
                vectors[low], vectors[low + distance] = (
                    builder.shuffle_vector(*pair, lane_numbers(pattern)) for pattern in patterns
                )
        for index, vector in zip(_COLUMN_OF_VECTOR, vectors, strict=True):
            to = builder.add(
                row_address(builder, out, builder.add(column, WORD(index))), builder.mul(top, size)
            )
            builder.store(vector, _pointer(builder, kind, to), align=FLOAT_BYTES)

    return types.void(out, inputs, *[types.int64] * 3), generate


@intrinsic
def room_on_stack(_: Any, floats: Any) -> Any:
    """The address of room for some floats, until the kernel returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = builder.alloca(ir.FloatType(), arguments[0])
        room.align = _VECTOR_BYTES
        return builder.ptrtoint(room, WORD)

    return types.int64(types.int64), generate
