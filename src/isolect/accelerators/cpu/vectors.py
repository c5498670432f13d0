"""Explicit SIMD for Numba, whose own vectoriser will not keep a block of sums in registers."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

FLOAT, INT16, INT32, INT64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_FOLDER_HASH = hashlib.sha256(
    b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:8]


def cpu_has(feature: str) -> bool:
    """Whether the processor that Numba compiles for has an LLVM feature, such as avx512f."""
    chosen = vars(config)["CPU_FEATURES"]  # set by NUMBA_CPU_FEATURES
    features = get_host_cpu_features() if chosen is None else chosen
    return f"+{feature}" in features.split(",")


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function` without the GIL, and cache it on disk.

    Numba's cache watches only the function's own file, so its name there covers this whole folder.
    """
    function.__qualname__ += _FOLDER_HASH
    return njit(cache=True, nogil=True)(function)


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
