"""Tile routines in float32, for any processor. See `tiles` for their arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba.core.cgutils import for_range

from isolect.accelerators.cpu.products import ROW, SIDE, linked_tiles, row_addresses, start_sums
from isolect.accelerators.cpu.vectors import INT64, Emitter, cpu_has

_LINE = 4 * SIDE  # bytes in a row
_BAND = 16 if cpu_has("avx512f") else 4  # rows whose sums fit the registers together


@contextmanager
def _bands(
    e: Emitter, *product: ir.Value, transposed: bool = False
) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
    """Loop over bands of the result's rows: the first row's number, and a slot for each row."""
    left, right, links, count, depth, bias = product
    along, down = (_LINE, 4) if transposed else (4, _LINE)
    with for_range(e, INT64(SIDE // _BAND)) as band:
        first = e.mul(band.index, INT64(_BAND))
        sums = start_sums(e, bias, _BAND)
        left = e.offset(left, e.mul(first, INT64(down)))
        with linked_tiles(e, SIDE * _LINE, left, right, links, count, depth) as (left_at, right_at):
            for k in range(SIDE):
                factors = [e.offset(left_at, down * row + along * k) for row in range(_BAND)]
                e.add_outer_product(sums, factors, e.read(ROW, right_at, _LINE * k))
        yield first, sums


def product_to_tile(e: Emitter, *arguments: ir.Value) -> None:
    *product, addend, gate, out = arguments
    with _bands(e, *product) as (first, sums):
        skipped = e.mul(first, INT64(_LINE))
        addend_at, gate_at, out_at = (e.offset(tile, skipped) for tile in (addend, gate, out))
        with e.if_then(e.given(addend)):
            for row, total in enumerate(sums):
                e.store(e.fadd(e.load(total), e.read(ROW, addend_at, _LINE * row)), total)
        for row, total in enumerate(sums):
            e.write(e.load(total), out_at, _LINE * row)
        with e.if_then(e.given(gate)):
            for row, total in enumerate(sums):
                keep = e.fcmp_unordered(">", e.read(ROW, gate_at, _LINE * row), ROW(None))
                e.write(e.select(keep, e.load(total), ROW(None)), out_at, _LINE * row)


def product_to_rows(e: Emitter, *arguments: ir.Value) -> None:
    *product, rows, stride = arguments
    with _bands(e, *product) as (first, sums):
        addresses = row_addresses(e, e.offset(rows, e.mul(first, stride)), stride, _BAND)
        for total, address in zip(sums, addresses, strict=True):
            e.write(e.load(total), address)


def add_transposed_product(e: Emitter, *arguments: ir.Value) -> None:
    *product, rows, stride = arguments
    with _bands(e, *product, INT64(1), INT64(0), transposed=True) as (first, sums):
        addresses = row_addresses(e, e.offset(rows, e.mul(first, stride)), stride, _BAND)
        for total, address in zip(sums, addresses, strict=True):
            e.write(e.fadd(e.read(ROW, address), e.load(total)), address)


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
