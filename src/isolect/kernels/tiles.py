"""Products of 16 x 16 bfloat16 tiles with float32 sums, for processors with AVX-512 BF16.

A tile is 512 bytes. A *plain* tile is 16 rows of 16 values. A *paired* tile interleaves rows
2k and 2k + 1, which is how the dot-product instruction wants the axis that it sums over.
Every argument is an integer: a count, or an address (0 for none).
"""

from llvmlite import ir
from numba.core.cgutils import for_range

from isolect.kernels.vectors import FLOAT, INT16, INT32, INT64, Emitter, vector_routine

SIDE = 16
TILE = 2 * SIDE * SIDE  # bytes
_PAIR = TILE // 8  # bytes in two rows


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


_ROW, _ROW_BITS = ir.VectorType(FLOAT, SIDE), ir.VectorType(INT32, SIDE)
_TWO_ROWS, _TWO_ROWS_BITS = ir.VectorType(_BFloat(), 2 * SIDE), ir.VectorType(INT16, 2 * SIDE)
_INTERLEAVED = [lane // 2 + SIDE * (lane % 2) for lane in range(2 * SIDE)]


def _dot(e: Emitter, total: ir.Value, first: ir.Value, second: ir.Value) -> ir.Value:
    """total[i] + first[2i] second[2i] + first[2i + 1] second[2i + 1]."""
    factors = e.bitcast(first, _TWO_ROWS), e.bitcast(second, _TWO_ROWS)
    return e.invoke_llvm("llvm.x86.avx512bf16.dpbf16ps.512", _ROW, total, *factors)


def _rounded(e: Emitter, first: ir.Value, second: ir.Value) -> ir.Value:
    both = e.invoke_llvm("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _TWO_ROWS, second, first)
    return e.bitcast(both, _TWO_ROWS_BITS)


def _row_addresses(e: Emitter, rows: ir.Value, stride: ir.Value) -> list[ir.Value]:
    return [e.offset(rows, e.mul(stride, INT64(row))) for row in range(SIDE)]


def _sum_products(
    e: Emitter,
    left: ir.Value,
    right: ir.Value,
    links: ir.Value,
    count: ir.Value,
    depth: ir.Value,
    bias: ir.Value,
    left_paired: bool = False,
) -> list[ir.Value]:
    """Sum bias + left @ right over `count` links, into one slot per row of the result.

    A link is two int32 offsets, at each of which `depth` tiles follow one another. Right tiles are
    paired. Left tiles are plain or, if paired, are multiplied transposed.
    """
    start = e.variable(_ROW(None))
    with e.if_then(e.given(bias)):
        e.store(e.read(_ROW, bias), start)
    sums = [e.variable(e.load(start)) for _ in range(SIDE)]
    with for_range(e, count) as link:
        link_at = e.offset(links, e.mul(link.index, INT64(8)))
        left_run = e.offset(left, e.sext(e.read(INT32, link_at), INT64))
        right_run = e.offset(right, e.sext(e.read(INT32, link_at, 4), INT64))
        with for_range(e, depth) as tile:
            skipped = e.mul(tile.index, INT64(TILE))
            left_at, right_at = e.offset(left_run, skipped), e.offset(right_run, skipped)
            for pair in range(SIDE // 2):
                columns = e.read(_ROW_BITS, right_at, _PAIR * pair)
                for row, total in enumerate(sums):
                    place = _PAIR * pair + 4 * row if left_paired else 2 * SIDE * row + 4 * pair
                    factor = e.splat(e.read(INT32, left_at, place), SIDE)
                    e.store(_dot(e, e.load(total), columns, factor), total)
    return sums


@vector_routine
def product_to_tile(e: Emitter, *arguments: ir.Value) -> None:
    """(left, right, links, count, depth, bias, addend, gate, out): a plain tile of the result.

    `addend` is a plain tile to add. Values are kept only where the plain tile `gate` is positive;
    with gate = out, that is a ReLU.
    """
    *product, addend, gate, out = arguments
    sums = _sum_products(e, *product)
    with e.if_then(e.given(addend)):
        for row, total in enumerate(sums):
            narrow = e.read(ir.VectorType(INT16, SIDE), addend, 2 * SIDE * row)
            wide = e.shl(e.zext(narrow, _ROW_BITS), _ROW_BITS([16] * SIDE))
            e.store(e.fadd(e.load(total), e.bitcast(wide, _ROW)), total)
    for pair in range(SIDE // 2):
        e.write(_rounded(e, e.load(sums[2 * pair]), e.load(sums[2 * pair + 1])), out, _PAIR * pair)
    with e.if_then(e.given(gate)):
        zero = _TWO_ROWS_BITS(None)
        for place in range(0, TILE, _PAIR):
            # As unsigned bits, 0x8000 to 0xFF80 are -0 to -inf. NaN passes, so training sees it.
            bits = e.read(_TWO_ROWS_BITS, gate, place)
            positive = e.icmp_signed(">", bits, zero)
            not_a_number = e.icmp_unsigned(">", bits, _TWO_ROWS_BITS([0xFF80] * 2 * SIDE))
            keep = e.or_(positive, not_a_number)
            e.write(e.select(keep, e.read(_TWO_ROWS_BITS, out, place), zero), out, place)


@vector_routine
def product_to_rows(e: Emitter, *arguments: ir.Value) -> None:
    """(left, right, links, count, depth, bias, rows, stride): float32 rows of the result."""
    *product, rows, stride = arguments
    sums = _sum_products(e, *product)
    for total, address in zip(sums, _row_addresses(e, rows, stride), strict=True):
        e.write(e.load(total), address)


@vector_routine
def add_transposed_product(e: Emitter, *arguments: ir.Value) -> None:
    """(left, right, links, count, rows, stride): add left.T @ right, both paired, to the rows."""
    left, right, links, count, rows, stride = arguments
    sums = _sum_products(e, left, right, links, count, INT64(1), INT64(0), left_paired=True)
    for total, address in zip(sums, _row_addresses(e, rows, stride), strict=True):
        e.write(e.fadd(e.read(_ROW, address), e.load(total)), address)


@vector_routine
def rows_to_tile(e: Emitter, rows: ir.Value, stride: ir.Value, out: ir.Value) -> None:
    """Round 16 float32 rows to a plain tile."""
    values = [e.read(_ROW, address) for address in _row_addresses(e, rows, stride)]
    for pair in range(SIDE // 2):
        e.write(_rounded(e, values[2 * pair], values[2 * pair + 1]), out, _PAIR * pair)


@vector_routine
def pair_rows(e: Emitter, tile: ir.Value, out: ir.Value, column_sums: ir.Value) -> None:
    """Copy a plain tile as a paired one, and add its rows to the float32 `column_sums`."""
    plain = [e.read(_TWO_ROWS_BITS, tile, place) for place in range(0, TILE, _PAIR)]
    paired = [e.pick(rows, rows, _INTERLEAVED) for rows in plain]
    for pair, rows in enumerate(paired):
        e.write(rows, out, _PAIR * pair)
    with e.if_then(e.given(column_sums)):
        ones, total = _TWO_ROWS_BITS([0x3F80] * 2 * SIDE), _ROW(None)
        for rows in paired:
            total = _dot(e, total, rows, ones)
        e.write(e.fadd(e.read(_ROW, column_sums), total), column_sums)


@vector_routine
def transpose_paired(e: Emitter, tile: ir.Value, out: ir.Value) -> None:
    """From a plain tile, write its transpose as a paired one."""
    whole = e.read(ir.VectorType(INT32, TILE // 4), tile)
    half = SIDE // 2
    for pair in range(half):
        e.write(e.pick(whole, whole, [half * row + pair for row in range(SIDE)]), out, _PAIR * pair)
