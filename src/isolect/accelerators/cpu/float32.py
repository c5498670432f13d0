"""Tile routines in float32, for any processor. See `tiles` for their arguments."""

from collections.abc import Iterator

from llvmlite import ir

from isolect.accelerators.cpu.products import ROW, SIDE, linked_tiles, row_addresses, start_sums
from isolect.accelerators.cpu.vectors import INT64, Emitter, cpu_has

_LINE = 4 * SIDE  # bytes in a row
# Rows whose sums fit the registers together. With 16 registers of 8 floats, six rows take 12, which
# leaves two for a row of the right tile and two for factors.
_BANDS = [range(16)] if cpu_has("avx512f") else [range(6), range(6, 11), range(11, 16)]


def _bands(
    e: Emitter, *product: ir.Value, transposed: bool = False
) -> Iterator[dict[int, ir.Value]]:
    """Work out the result band by band, and give a slot for each of a band's rows."""
    *tiles, bias = product
    along, down = (_LINE, 4) if transposed else (4, _LINE)
    for band in _BANDS:
        sums = start_sums(e, bias, len(band))
        with linked_tiles(e, SIDE * _LINE, *tiles) as (left_at, right_at):
            for k in range(SIDE):
                factors = [e.offset(left_at, down * row + along * k) for row in band]
                e.add_outer_product(sums, factors, e.read(ROW, right_at, _LINE * k))
        yield dict(zip(band, sums, strict=True))


def product_to_tile(e: Emitter, *arguments: ir.Value) -> None:
    *product, addend, gate, out = arguments
    for sums in _bands(e, *product):
        with e.if_then(e.given(addend)):
            for row, total in sums.items():
                e.store(e.fadd(e.load(total), e.read(ROW, addend, _LINE * row)), total)
        for row, total in sums.items():
            e.write(e.load(total), out, _LINE * row)
        with e.if_then(e.given(gate)):
            for row, total in sums.items():
                keep = e.fcmp_unordered(">", e.read(ROW, gate, _LINE * row), ROW(None))
                e.write(e.select(keep, e.load(total), ROW(None)), out, _LINE * row)


def product_to_rows(e: Emitter, *arguments: ir.Value) -> None:
    *product, rows, stride = arguments
    for sums in _bands(e, *product):
        addresses = row_addresses(e, rows, stride)
        for row, total in sums.items():
            e.write(e.load(total), addresses[row])


def add_transposed_product(e: Emitter, *arguments: ir.Value) -> None:
    *product, rows, stride = arguments
    for sums in _bands(e, *product, INT64(1), INT64(0), transposed=True):
        addresses = row_addresses(e, rows, stride)
        for row, total in sums.items():
            e.write(e.fadd(e.read(ROW, addresses[row]), e.load(total)), addresses[row])


def rows_to_tile(e: Emitter, rows: ir.Value, stride: ir.Value, out: ir.Value) -> None:
    for row, address in enumerate(row_addresses(e, rows, stride)):
        e.write(e.read(ROW, address), out, _LINE * row)


def pair_rows(e: Emitter, tile: ir.Value, out: ir.Value, column_sums: ir.Value) -> None:
    total = ROW(None)
    for row in range(SIDE):
        values = e.read(ROW, tile, _LINE * row)
        e.write(values, out, _LINE * row)
        total = e.fadd(total, values)
    with e.if_then(e.given(column_sums)):
        e.write(e.fadd(e.read(ROW, column_sums), total), column_sums)


def transpose_paired(e: Emitter, tile: ir.Value, out: ir.Value) -> None:
    rows = [e.read(ROW, tile, _LINE * row) for row in range(SIDE)]
    for row, values in enumerate(e.transposed(rows)):
        e.write(values, out, _LINE * row)
