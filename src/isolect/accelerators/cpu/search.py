"""Nearest-code search in float32, with no distance matrix and no one-hot vectors.

Each SIMD lane holds one segment. Distances are sums of squared differences: the usual
|c|² - 2x·c loses the digits that tell neighbouring codes apart.
"""

import numpy as np
from llvmlite import ir
from numba.core.cgutils import for_range

from isolect.accelerators.cpu.vectors import (
    FLOAT,
    INT32,
    INT64,
    Emitter,
    cpu_has,
    kernel,
    vector_routine,
)

# VECTORS x CODES running sums must fit the register file.
LANES, VECTORS = (16, 4) if cpu_has("avx512f") else (8, 2)
CODES = 4
GROUP = LANES * VECTORS  # segments searched together
_FLOATS, _INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


def _emit_search(
    e: Emitter, group: ir.Value, codes: ir.Value, size: ir.Value, dim: ir.Value, found: ir.Value
) -> None:
    """found[:GROUP] = nearest of `size` codes. group is (dim, GROUP); codes (-1, dim, CODES)."""
    least = [e.variable(_FLOATS([float("inf")] * LANES)) for _ in range(VECTORS)]
    nearest = [e.variable(_INTS(None)) for _ in range(VECTORS)]
    with for_range(e, e.udiv(size, INT64(CODES))) as block:
        first_code = e.mul(block.index, INT64(CODES))
        block_at = e.offset(codes, e.mul(e.mul(first_code, dim), INT64(4)))
        sums = [[e.variable(_FLOATS(None)) for _ in range(VECTORS)] for _ in range(CODES)]

        def add_axis(axis: ir.Value) -> None:
            group_at = e.offset(group, e.mul(axis, INT64(4 * GROUP)))
            codes_at = e.offset(block_at, e.mul(axis, INT64(4 * CODES)))
            values = [e.read(_FLOATS, group_at, 4 * LANES * v) for v in range(VECTORS)]
            for c, code_sums in enumerate(sums):
                code = e.splat(e.read(FLOAT, codes_at, 4 * c), LANES)
                for value, total in zip(values, code_sums, strict=True):
                    gap = e.fsub(value, code)
                    fma = f"llvm.fmuladd.v{LANES}f32"
                    e.store(e.invoke_llvm(fma, _FLOATS, gap, gap, e.load(total)), total)

        if isinstance(dim, ir.Constant):
            for axis in range(dim.constant):
                add_axis(INT64(axis))
        else:
            with for_range(e, dim) as loop:
                add_axis(loop.index)
        for c, code_sums in enumerate(sums):
            index = e.splat(e.trunc(e.offset(first_code, c), INT32), LANES)
            for total, low, best in zip(code_sums, least, nearest, strict=True):
                # Floats that are not negative order as their bits do. A tie keeps the first code.
                new, old = e.bitcast(e.load(total), _INTS), e.bitcast(e.load(low), _INTS)
                closer = e.icmp_unsigned("<", new, old)
                e.store(e.bitcast(e.select(closer, new, old), _FLOATS), low)
                e.store(e.select(closer, index, e.load(best)), best)
    for v, best in enumerate(nearest):
        e.write(e.load(best), found, 4 * LANES * v)


@vector_routine
def _search(
    e: Emitter, group: ir.Value, codes: ir.Value, size: ir.Value, dim: ir.Value, found: ir.Value
) -> None:
    with e.if_else(e.icmp_signed("==", dim, INT64(2))) as (pairs, other):
        with pairs:  # the paper's 32 tokens on MNIST, unrolled
            _emit_search(e, group, codes, size, INT64(2), found)
        with other:
            _emit_search(e, group, codes, size, dim, found)


@kernel
def assign(
    segments: np.ndarray,
    codebook: np.ndarray,
    indices: np.ndarray,
    quantized: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `indices` (n,) and `quantized` (n, d); add each segment to `counts` and `sums`."""
    size, dim = codebook.shape
    padded = -(-size // CODES) * CODES
    codes = np.empty((padded // CODES, dim, CODES), np.float32)
    for code in range(padded):
        for axis in range(dim):
            codes[code // CODES, axis, code % CODES] = codebook[min(code, size - 1), axis]
    group = np.zeros((dim, GROUP), np.float32)
    found = np.empty(GROUP, np.uint32)
    for start in range(0, len(segments), GROUP):
        members, chosen = segments[start : start + GROUP], quantized[start : start + GROUP]
        for axis in range(dim):
            for lane in range(len(members)):
                group[axis, lane] = members[lane, axis]
        _search((group.ctypes.data, codes.ctypes.data, padded, dim, found.ctypes.data))
        for lane in range(len(members)):
            code = found[lane]
            indices[np.uint64(start + lane)] = code
            counts[code] += 1
            if dim == 2:  # a loop would cost more to set up than to run
                chosen[lane, 0], chosen[lane, 1] = codebook[code, 0], codebook[code, 1]
                sums[code, 0] += members[lane, 0]
                sums[code, 1] += members[lane, 1]
            else:
                for axis in range(dim):
                    chosen[lane, axis] = codebook[code, axis]
                    sums[code, axis] += members[lane, axis]
