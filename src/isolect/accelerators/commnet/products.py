"""Small float32 matrix products at the processor's full vector width.

BLAS libraries choose kernels from a list of known processors, and on others fall back to half
the width. LLVM asks the processor itself. A product here also adds in place, on one thread.
"""

from functools import partial

from llvmlite import ir
from numba.core import cgutils
from numpy import ndarray

from isolect.accelerators.cpu.vectors import (
    FLOAT,
    INT32,
    INT64,
    Emitter,
    cpu_has,
    kernel,
    vector_routine,
)

# A tile's sums must all fit in vector registers.
LANES, ROWS = (16, 8) if cpu_has("avx512f") else (8, 6)


def _emit_tile(lanes: int, code: Emitter, *given: ir.Value) -> None:
    """ROWS x `lanes` entries of out = a @ b, from (row, column). Strides are in bytes."""
    a, a_down, a_across, b, b_down, out, out_down, height, width, depth, row, column, add = given
    vector = ir.VectorType(FLOAT, lanes)

    def at(start: ir.Value, index: ir.Value, stride: ir.Value) -> ir.Value:
        return code.add(start, code.mul(index, stride))

    def place(start: ir.Value, index: ir.Value, stride: ir.Value) -> ir.Value:
        return code.inttoptr(at(at(start, column, INT64(4)), index, stride), FLOAT.as_pointer())

    def load(pointer: ir.Value, mask: ir.Value) -> ir.Value:
        name = f"llvm.masked.load.v{lanes}f32.p0"
        return code.invoke_llvm(name, vector, pointer, INT32(4), mask, vector(None))

    offsets = ir.VectorType(INT64, lanes)(list(range(lanes)))
    inside = code.icmp_signed("<", offsets, code.splat(code.sub(width, column), lanes))
    kept = code.select(code.given(add), inside, inside.type(None))
    # Rows past the edge repeat the last one, and so store the same values again.
    last = code.offset(height, -1)
    rows = [
        code.invoke_llvm("llvm.smin.i64", INT64, code.offset(row, i), last) for i in range(ROWS)
    ]
    sums = [code.variable(load(place(out, i, out_down), kept)) for i in rows]
    with cgutils.for_range(code, depth) as loop:
        right = load(place(b, loop.index, b_down), inside)
        code.add_outer_product(
            sums, [at(at(a, i, a_down), loop.index, a_across) for i in rows], right
        )
    for i, total in zip(rows, sums, strict=True):
        stored = code.load(total), place(out, i, out_down), INT32(4), inside
        code.invoke_llvm(f"llvm.masked.store.v{lanes}f32.p0", ir.VoidType(), *stored)


_wide_tile = vector_routine(partial(_emit_tile, 2 * LANES))
_narrow_tile = vector_routine(partial(_emit_tile, LANES))


@kernel
def multiply(a: ndarray, b: ndarray, out: ndarray, add: bool) -> None:
    """out = a @ b, or out += a @ b. Only `a` may be transposed or strided."""
    fits = a.shape[1] == b.shape[0] and (a.shape[0], b.shape[1]) == out.shape
    packed = b.flags.c_contiguous and out.flags.c_contiguous
    if not (fits and packed and a.itemsize == b.itemsize == out.itemsize == 4):
        raise ValueError("A product needs matching float32 matrices, the last two contiguous.")
    arrays = (
        a.ctypes.data,
        a.strides,
        b.ctypes.data,
        b.strides[0],
        out.ctypes.data,
        out.strides[0],
    )
    for row in range(0, out.shape[0], ROWS):
        for column in range(0, out.shape[1], 2 * LANES):
            tile = (arrays, out.shape, b.shape[0], row, column, add)
            if out.shape[1] - column > LANES:
                _wide_tile(tile)
            else:
                _narrow_tile(tile)
