"""Explicit SIMD for Numba, whose own vectoriser will not keep a block of sums in registers."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_name
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

FLOAT, INT16, INT32, INT64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_FEATURES = vars(config)["CPU_FEATURES"]  # set by NUMBA_CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
_CACHE_TAG = hashlib.sha256(
    b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    + f"{vars(config)['CPU_NAME'] or get_host_cpu_name()} {_FEATURES}".encode()
).hexdigest()[:8]


def cpu_has(feature: str) -> bool:
    """Whether the processor that Numba compiles for has an LLVM feature, such as avx512f."""
    return f"+{feature}" in _FEATURES.split(",")


def cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`numba.njit`, with a cache on disk if there is anywhere to write one.

    Numba names a cache's files after the function. The tag in that name keeps apart unlike
    processors that share a disk, and covers this whole folder, of which Numba watches one file.
    """
    function.__qualname__ += _CACHE_TAG
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # the install and the home are both read-only
        return njit(**options)(function)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` to run without the GIL."""
    return cached(function, nogil=True)


class Emitter(ir.IRBuilder):
    """An LLVM builder that reads and writes vectors at integer addresses."""

    def offset(self, address: ir.Value, by: int | ir.Value) -> ir.Value:
        return self.add(address, INT64(by) if isinstance(by, int) else by)

    def _pointer(self, kind: ir.Type, address: ir.Value, by: int) -> ir.Value:
        bytes_from = self.inttoptr(address, ir.IntType(8).as_pointer())
        return self.bitcast(self.gep(bytes_from, [INT64(by)]), kind.as_pointer())

    def read(self, kind: ir.Type, address: ir.Value, by: int = 0) -> ir.Value:
        return self.load(self._pointer(kind, address, by), align=1)

    def write(self, value: ir.Value, address: ir.Value, by: int = 0) -> None:
        self.store(value, self._pointer(value.type, address, by), align=1)

    def pick(self, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
        return self.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))

    def transposed(self, rows: list[ir.Value]) -> list[ir.Value]:
        """Of a square whose side is a power of two: interleave its halves, log2(side) times."""
        half = len(rows) // 2
        low = [lane // 2 + len(rows) * (lane % 2) for lane in range(len(rows))]
        high = [lane + half for lane in low]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [self.pick(*pair, lanes) for pair in pairs for lanes in (low, high)]
        return rows

    def splat(self, value: ir.Value, lanes: int) -> ir.Value:
        single = self.insert_element(ir.VectorType(value.type, 1)(None), value, INT32(0))
        return self.pick(single, single, [0] * lanes)

    def invoke_llvm(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), arguments)

    def variable(self, value: ir.Value) -> ir.Value:
        """A slot holding `value`; LLVM turns it into a register."""
        return cgutils.alloca_once_value(self, value)

    def add_outer_product(
        self, sums: Sequence[ir.Value], factors: Sequence[ir.Value], row: ir.Value
    ) -> None:
        """sums[i] += (the float32 at address factors[i]) * row, where `sums` are variables."""
        lanes = row.type.count
        for total, address in zip(sums, factors, strict=True):
            terms = self.splat(self.read(FLOAT, address), lanes), row, self.load(total)
            self.store(self.invoke_llvm(f"llvm.fmuladd.v{lanes}f32", row.type, *terms), total)

    def given(self, value: ir.Value) -> ir.Value:
        return self.icmp_unsigned("!=", value, INT64(0))


def _flatten(context: Any, builder: Any, value: Any, kind: Any) -> list[ir.Value]:
    if isinstance(kind, types.Float):
        return [value]
    if not isinstance(kind, types.Tuple | types.UniTuple):
        return [context.cast(builder, value, kind, types.int64)]
    parts = zip(cgutils.unpack_tuple(builder, value), kind.types, strict=True)
    return [number for part in parts for number in _flatten(context, builder, *part)]


def vector_routine(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *numbers)` callable from compiled code, with a (nested) tuple.

    Integers arrive as int64.
    """

    @intrinsic
    def routine(typing_context: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            numbers = _flatten(context, builder, values[0], arguments)
            emitter = Emitter(builder.block)
            emit(emitter, *numbers)
            builder.position_at_end(emitter.block)
            return context.get_dummy_value()

        return types.void(arguments), generate

    return routine
