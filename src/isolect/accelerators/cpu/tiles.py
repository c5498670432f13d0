"""Routines on 16 x 16 tiles, with sums in float32.

Each takes a tuple. Its first entry is any value of the tiles' type, float32 or (for bfloat16)
uint16, and picks the code at compile time. The rest are counts and addresses, 0 for none.

A *plain* tile is 16 rows of 16 values. A *paired* tile is laid out for summing over its rows: in
bfloat16, rows 2k and 2k + 1 are interleaved, while in float32 it is the same as a plain one.
A `product` is (left, right, links, count, depth, bias): the sum of bias and of left @ right over
the linked tiles, plain on the left and paired on the right.
"""

from typing import Any

from llvmlite import ir

from isolect.accelerators.cpu import bfloat16, float32
from isolect.accelerators.cpu.vectors import FLOAT, Emitter, vector_routine


def _in_either_precision(name: str) -> Any:
    def emit(e: Emitter, like: ir.Value, *arguments: ir.Value) -> None:
        getattr(float32 if like.type == FLOAT else bfloat16, name)(e, *arguments)

    return vector_routine(emit)


# (product, addend, gate, out): a plain tile of product + addend, kept where the tile `gate` is
# positive or NaN. With gate = out that is a ReLU.
product_to_tile = _in_either_precision("product_to_tile")
# (product, rows, stride): the product as float32 rows.
product_to_rows = _in_either_precision("product_to_rows")
# (left, right, links, count, rows, stride): add left.T @ right, both paired, to float32 rows.
add_transposed_product = _in_either_precision("add_transposed_product")
# (rows, stride, out): float32 rows as a plain tile.
rows_to_tile = _in_either_precision("rows_to_tile")
# (tile, out, column_sums): a plain tile as a paired one; its rows are added to `column_sums`.
pair_rows = _in_either_precision("pair_rows")
# (tile, out): a plain tile's transpose as a paired one.
transpose_paired = _in_either_precision("transpose_paired")
