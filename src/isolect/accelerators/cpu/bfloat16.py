"""Tile routines in bfloat16, for processors with AVX-512 BF16. See `tiles` for their arguments."""

from llvmlite import ir

from isolect.accelerators.cpu.products import ROW, SIDE, linked_tiles, row_addresses, start_sums
from isolect.accelerators.cpu.vectors import INT16, INT32, INT64, Emitter

TILE = 2 * SIDE * SIDE  # bytes
_PAIR = TILE // 8  # bytes in two rows


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


_ROW_BITS = ir.VectorType(INT32, SIDE)
_TWO_ROWS, _TWO_ROWS_BITS = ir.VectorType(_BFloat(), 2 * SIDE), ir.VectorType(INT16, 2 * SIDE)
_INTERLEAVED = [lane // 2 + SIDE * (lane % 2) for lane in range(2 * SIDE)]


def _dot(e: Emitter, total: ir.Value, first: ir.Value, second: ir.Value) -> ir.Value:
    """total[i] + first[2i] second[2i] + first[2i + 1] second[2i + 1]."""
    factors = e.bitcast(first, _TWO_ROWS), e.bitcast(second, _TWO_ROWS)
    return e.invoke_llvm("llvm.x86.avx512bf16.dpbf16ps.512", ROW, total, *factors)


def _rounded(e: Emitter, first: ir.Value, second: ir.Value) -> ir.Value:
    both = e.invoke_llvm("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _TWO_ROWS, second, first)
    return e.bitcast(both, _TWO_ROWS_BITS)


def _sum_products(e: Emitter, *product: ir.Value, transposed: bool = False) -> list[ir.Value]:
    """One slot per row of the result."""
    *factors, bias = product
    sums = start_sums(e, bias, SIDE)
    with linked_tiles(e, TILE, *factors) as (left_at, right_at):
        for pair in range(SIDE // 2):
            columns = e.read(_ROW_BITS, right_at, _PAIR * pair)
            for row, total in enumerate(sums):
                place = _PAIR * pair + 4 * row if transposed else 2 * SIDE * row + 4 * pair
                factor = e.splat(e.read(INT32, left_at, place), SIDE)
                e.store(_dot(e, e.load(total), columns, factor), total)
    return sums


def product_to_tile(e: Emitter, *arguments: ir.Value) -> None:
    *product, addend, gate, out = arguments
    sums = _sum_products(e, *product)
    with e.if_then(e.given(addend)):
        for row, total in enumerate(sums):
            narrow = e.read(ir.VectorType(INT16, SIDE), addend, 2 * SIDE * row)
            wide = e.shl(e.zext(narrow, _ROW_BITS), _ROW_BITS([16] * SIDE))
            e.store(e.fadd(e.load(total), e.bitcast(wide, ROW)), total)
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


def product_to_rows(e: Emitter, *arguments: ir.Value) -> None:
    *product, rows, stride = arguments
    sums = _sum_products(e, *product)
    for total, address in zip(sums, row_addresses(e, rows, stride), strict=True):
        e.write(e.load(total), address)


def add_transposed_product(e: Emitter, *arguments: ir.Value) -> None:
    left, right, links, count, rows, stride = arguments
    sums = _sum_products(e, left, right, links, count, INT64(1), INT64(0), transposed=True)
    for total, address in zip(sums, row_addresses(e, rows, stride), strict=True):
        e.write(e.fadd(e.read(ROW, address), e.load(total)), address)


def rows_to_tile(e: Emitter, rows: ir.Value, stride: ir.Value, out: ir.Value) -> None:
    values = [e.read(ROW, address) for address in row_addresses(e, rows, stride)]
    for pair in range(SIDE // 2):
        e.write(_rounded(e, values[2 * pair], values[2 * pair + 1]), out, _PAIR * pair)


def pair_rows(e: Emitter, tile: ir.Value, out: ir.Value, column_sums: ir.Value) -> None:
    plain = [e.read(_TWO_ROWS_BITS, tile, place) for place in range(0, TILE, _PAIR)]
    paired = [e.pick(rows, rows, _INTERLEAVED) for rows in plain]
    for pair, rows in enumerate(paired):
        e.write(rows, out, _PAIR * pair)
    with e.if_then(e.given(column_sums)):
        ones, total = _TWO_ROWS_BITS([0x3F80] * 2 * SIDE), ROW(None)
        for rows in paired:
            total = _dot(e, total, rows, ones)
        e.write(e.fadd(e.read(ROW, column_sums), total), column_sums)


def transpose_paired(e: Emitter, tile: ir.Value, out: ir.Value) -> None:
    whole = e.read(ir.VectorType(INT32, TILE // 4), tile)
    half = SIDE // 2
    for pair in range(half):
        e.write(e.pick(whole, whole, [half * row + pair for row in range(SIDE)]), out, _PAIR * pair)
