"""What tile products share in either precision. A tile holds 16 x 16 values."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir
from numba.core.cgutils import for_range

from isolect.accelerators.cpu.vectors import FLOAT, INT32, INT64, Emitter

SIDE = 16
ROW = ir.VectorType(FLOAT, SIDE)


def row_addresses(e: Emitter, rows: ir.Value, stride: ir.Value) -> list[ir.Value]:
    return [e.offset(rows, e.mul(stride, INT64(row))) for row in range(SIDE)]


def start_sums(e: Emitter, bias: ir.Value, count: int) -> list[ir.Value]:
    """One slot per row, holding the float32 `bias` or zeros."""
    start = e.variable(ROW(None))
    with e.if_then(e.given(bias)):
        e.store(e.read(ROW, bias), start)
    return [e.variable(e.load(start)) for _ in range(count)]


@contextmanager
def linked_tiles(
    e: Emitter, tile_bytes: int, left: ir.Value, right: ir.Value, *runs: ir.Value
) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Loop over the addresses of the tiles to multiply. `runs` is (links, count, depth).

    A link is two int32 offsets, at each of which `depth` tiles follow one another.
    """
    links, count, depth = runs
    with for_range(e, count) as link:
        link_at = e.offset(links, e.mul(link.index, INT64(8)))
        left_run = e.offset(left, e.sext(e.read(INT32, link_at), INT64))
        right_run = e.offset(right, e.sext(e.read(INT32, link_at, 4), INT64))
        with for_range(e, depth) as tile:
            skipped = e.mul(tile.index, INT64(tile_bytes))
            yield e.offset(left_run, skipped), e.offset(right_run, skipped)
