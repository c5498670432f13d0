"""Forward and backward passes of a stack of convolutions, 16 images at a time.

A tile holds 16 images x 16 channels at one position. A convolution is then a sum of tile products
over *links*, each joining an input position and a kernel tap to an output position. Strides,
transposition and padding are only different lists of links, and padding costs nothing.
Offsets are in bytes. The type of `packed`, the weights, sets the precision of all tiles.
Activations are laid out (position, channel tile).
"""

import numpy as np
from llvmlite import ir

from isolect.accelerators.cpu.products import ROW as FLOATS
from isolect.accelerators.cpu.products import SIDE, row_addresses
from isolect.accelerators.cpu.tiles import (
    add_transposed_product,
    pair_rows,
    product_to_rows,
    product_to_tile,
    rows_to_tile,
    transpose_paired,
)
from isolect.accelerators.cpu.vectors import FLOAT, INT64, Emitter, kernel, vector_routine

ROW = 4 * SIDE  # bytes in 16 floats
Address = int | np.int64

STAGE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("positions_in", "positions_out", "tiles_in", "tiles_out", "taps", "relu", "skip"),
            *("weights", "row_stride", "tap_stride", "bias"),  # in the parameters; no bias is -1
            "packed",  # in the packed weights
            *("source", "target"),  # in one block's activations
            *("by_output", "by_input", "by_tap"),  # where its three lists begin in `starts`
        )
    ]
)


@kernel
def exchange(
    placements: np.ndarray, addresses: np.ndarray, floats: np.ndarray, inward: bool
) -> None:
    """Copy the tensors at `addresses` into `floats` if `inward`, and else add `floats` to them.

    An address of 0 is skipped. Each tensor, in torch's layout, is some matrices (outputs, columns),
    whose transposes' rows lie in `floats`.

    A placement is the tensor's start in `floats`; its matrices, outputs, columns and taps; and
    the strides in `floats` of a matrix, of an input and of a tap. A column is an input and a tap.
    """
    rows = np.empty(SIDE, np.int64)
    listed = np.int64(rows.ctypes.data)
    for number, address in enumerate(addresses):
        start, matrices, outputs, columns, taps, per_matrix, per_input, per_tap = placements[number]
        for matrix in range(matrices if address else 0):
            corner, tap = np.int64(floats.ctypes.data) + 4 * (start + matrix * per_matrix), 0
            for column in range(0, columns, SIDE):
                wide = min(SIDE, columns - column)
                for k in range(wide):
                    rows[k], tap = corner + 4 * tap * per_tap, tap + 1
                    if tap == taps:
                        corner, tap = corner + 4 * per_input, 0
                for first in range(0, outputs, SIDE):
                    theirs = address + 4 * ((matrix * outputs + first) * columns + column)
                    if wide == SIDE and first + SIDE <= outputs:
                        _exchange_tile((theirs, 4 * columns, listed, 4 * first, inward))
                        continue
                    for k in range(wide):
                        for o in range(min(SIDE, outputs - first)):
                            pair = theirs + 4 * (o * columns + k), rows[k] + 4 * (first + o)
                            _exchange_float((pair, inward))


@vector_routine
def _exchange_float(e: Emitter, theirs: ir.Value, ours: ir.Value, inward: ir.Value) -> None:
    _exchange_lines(e, FLOAT, [theirs], [ours], inward)


@vector_routine
def _exchange_tile(e: Emitter, *arguments: ir.Value) -> None:
    theirs, stride, listed, skipped, inward = arguments
    ours = [e.offset(e.read(INT64, listed, 8 * k), skipped) for k in range(SIDE)]
    _exchange_lines(e, FLOATS, row_addresses(e, theirs, stride), ours, inward)


def _exchange_lines(
    e: Emitter, kind: ir.Type, theirs: list[ir.Value], ours: list[ir.Value], inward: ir.Value
) -> None:
    with e.if_else(e.given(inward)) as (gathering, scattering):
        with gathering:
            for line, address in zip(
                e.transposed([e.read(kind, at) for at in theirs]), ours, strict=True
            ):
                e.write(line, address)
        with scattering:
            for line, address in zip(
                e.transposed([e.read(kind, at) for at in ours]), theirs, strict=True
            ):
                e.write(e.fadd(e.read(kind, address), line), address)


@kernel
def pack(stages: np.ndarray, parameters: np.ndarray, packed: np.ndarray) -> None:
    """Copy the weights into paired tiles: packed[0] for `forward`, packed[1] for `backward`."""
    like, tile_bytes = packed[0, 0], SIDE * SIDE * packed.itemsize
    ahead, back, spare = packed[0].ctypes.data, packed[1].ctypes.data, packed[2].ctypes.data
    for s in stages:
        for tap in range(s.taps):
            for i in range(s.tiles_in):
                rows = parameters.ctypes.data + s.weights + tap * s.tap_stride
                for o in range(s.tiles_out):
                    rows_to_tile(
                        (like, rows + i * SIDE * s.row_stride + o * ROW, s.row_stride, spare)
                    )
                    place = ((o * s.taps + tap) * s.tiles_in + i) * tile_bytes
                    pair_rows((like, spare, ahead + s.packed + place, 0))
                    place = ((i * s.taps + tap) * s.tiles_out + o) * tile_bytes
                    transpose_paired((like, spare, back + s.packed + place))


@kernel
def _load_block(packed: np.ndarray, rows: np.ndarray, block: int, tiles: Address) -> None:
    like, tile_bytes = packed[0, 0], SIDE * SIDE * packed.itemsize
    stride = rows.strides[0]
    first = np.int64(rows.ctypes.data) + block * SIDE * stride
    for tile in range(stride // ROW):
        rows_to_tile((like, first + tile * ROW, stride, tiles + tile * tile_bytes))


@kernel
def forward(
    stages: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    parameters: np.ndarray,
    packed: np.ndarray,
    inputs: np.ndarray,
    activations: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Map float32 `inputs` to `outputs`, both (images, positions * channels).

    `activations` has a row for each block of images, or one row if no backward pass follows.
    """
    like, tile_bytes = packed[0, 0], SIDE * SIDE * packed.itemsize
    floats, linked = np.int64(parameters.ctypes.data), np.int64(links.ctypes.data)
    weights, stride = np.int64(packed.ctypes.data), outputs.strides[0]
    for block in range(len(inputs) // SIDE):
        held = np.int64(activations[block % len(activations)].ctypes.data)
        rows = np.int64(outputs.ctypes.data) + block * SIDE * stride
        _load_block(packed, inputs, block, held)
        for index in range(len(stages)):
            s = stages[index]
            for position in range(s.positions_out):
                first = starts[s.by_output + position]
                count = starts[s.by_output + position + 1] - first
                for o in range(s.tiles_out):
                    right = weights + s.packed + o * s.taps * s.tiles_in * tile_bytes
                    bias = floats + s.bias + o * ROW if s.bias >= 0 else 0
                    product = (held + s.source, right, linked + 8 * first, count, s.tiles_in, bias)
                    tile = position * s.tiles_out + o
                    if index == len(stages) - 1:
                        product_to_rows((like, product, rows + tile * ROW, stride))
                    else:
                        out = held + s.target + tile * tile_bytes
                        skip = held + stages[index - 1].source + tile * tile_bytes if s.skip else 0
                        product_to_tile((like, product, skip, out if s.relu else 0, out))


@kernel
def _pair_all(
    packed: np.ndarray, plain: Address, paired: Address, positions: int, tiles: int, sums: Address
) -> None:
    """Repack (position, channel tile) as (channel tile, position), with images paired."""
    like, tile_bytes = packed[0, 0], SIDE * SIDE * packed.itemsize
    for position in range(positions):
        for t in range(tiles):
            out = paired + (t * positions + position) * tile_bytes
            pair_rows(
                (
                    like,
                    plain + (position * tiles + t) * tile_bytes,
                    out,
                    sums + t * ROW if sums else 0,
                )
            )


@kernel
def backward(
    stages: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    packed: np.ndarray,
    activations: np.ndarray,
    from_outputs: np.ndarray,
    scratch: np.ndarray,
    to_parameters: np.ndarray,
    to_inputs: np.ndarray,
) -> None:
    """Add to `to_parameters` and fill `to_inputs`, skipping whichever is empty.

    `scratch` has five rows, each as large as one block's largest activation.
    """
    like, tile_bytes = packed[0, 0], SIDE * SIDE * packed.itemsize
    floats, linked = np.int64(to_parameters.ctypes.data), np.int64(links.ctypes.data)
    weights, stride = np.int64(packed[1].ctypes.data), to_inputs.strides[0]
    # Three rows take turns holding gradients, since a skip needs those of two layers above.
    turns, size = np.int64(scratch.ctypes.data), scratch.strides[0]
    paired_inputs, paired_gradient = turns + 3 * size, turns + 4 * size
    last = len(stages) - 1
    for block in range(len(activations)):
        held = np.int64(activations[block].ctypes.data)
        rows = np.int64(to_inputs.ctypes.data) + block * SIDE * stride
        _load_block(packed, from_outputs, block, turns + last % 3 * size)
        for index in range(last, -1, -1):
            s, gradient = stages[index], turns + index % 3 * size
            if len(to_parameters):
                bias = floats + s.bias if s.bias >= 0 else 0
                _pair_all(packed, gradient, paired_gradient, s.positions_out, s.tiles_out, bias)
                _pair_all(packed, held + s.source, paired_inputs, s.positions_in, s.tiles_in, 0)
                for i in range(s.tiles_in):
                    left = paired_inputs + i * s.positions_in * tile_bytes
                    for o in range(s.tiles_out):
                        right = paired_gradient + o * s.positions_out * tile_bytes
                        corner = floats + s.weights + i * SIDE * s.row_stride + o * ROW
                        for tap in range(s.taps):
                            first = starts[s.by_tap + tap]
                            run = (linked + 8 * first, starts[s.by_tap + tap + 1] - first)
                            out = corner + tap * s.tap_stride
                            add_transposed_product((like, left, right, run, out, s.row_stride))
            if index == 0 and len(to_inputs) == 0:
                break
            skipped_over = index < last and stages[index + 1].skip
            for position in range(s.positions_in):
                first = starts[s.by_input + position]
                count = starts[s.by_input + position + 1] - first
                for i in range(s.tiles_in):
                    right = weights + s.packed + i * s.taps * s.tiles_out * tile_bytes
                    product = (gradient, right, linked + 8 * first, count, s.tiles_out, 0)
                    tile = position * s.tiles_in + i
                    if index == 0:
                        product_to_rows((like, product, rows + tile * ROW, stride))
                    else:
                        place = tile * tile_bytes
                        skip = turns + (index + 1) % 3 * size + place if skipped_over else 0
                        gate = held + s.source + place if stages[index - 1].relu else 0
                        out = turns + (index - 1) % 3 * size + place
                        product_to_tile((like, product, skip, gate, out))
