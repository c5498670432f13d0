"""Between images and their 4 x 4 patches at stride 2, padded by 1.

An image has too few colours to fill a tile, but its patches have 16 values per colour. On patches,
the first and last layer of an agent are 1 x 1 convolutions.
"""

import numpy as np
from llvmlite import ir

from isolect.accelerators.cpu.vectors import FLOAT, Emitter, kernel, vector_routine

_FOUR = ir.VectorType(FLOAT, 4)


@vector_routine
def _copy_four(e: Emitter, source: ir.Value, target: ir.Value) -> None:
    e.write(e.read(_FOUR, source), target)


@kernel
def unfold(images: np.ndarray, patches: np.ndarray) -> None:
    """(n, height, width * colours) -> (n, height / 2, width / 2, 4, 4 * colours)."""
    _, rows, columns, _, run = patches.shape
    colours, height, length = run // 4, images.shape[1], images.shape[2]
    padded = np.zeros((height + 2, length + 2 * colours), np.float32)
    pitch, target = padded.strides[0], np.int64(patches.ctypes.data)
    for image in range(len(images)):
        for y in range(height):
            for x in range(length):
                padded[y + 1, np.uint64(x + colours)] = images[image, y, x]
        for row in range(rows):
            for column in range(columns):
                corner = np.int64(padded.ctypes.data) + 2 * row * pitch + 8 * column * colours
                for four in range(colours):
                    for y in range(4):
                        _copy_four(
                            (corner + y * pitch + 16 * four, target + 4 * y * run + 16 * four)
                        )
                target += 16 * run


@kernel
def fold(patches: np.ndarray, bias: np.ndarray, images: np.ndarray) -> None:
    """Add overlapping patches, and a bias per colour, into images: the adjoint of `unfold`."""
    _, rows, columns, _, run = patches.shape
    colours, height, length = run // 4, images.shape[1], images.shape[2]
    padded = np.empty((height + 2, length + 2 * colours), np.float32)
    biases = np.empty(length, np.float32)
    for x in range(length):
        biases[x] = bias[x % colours]
    pitch = padded.strides[0]
    for image in range(len(images)):
        padded[:] = 0
        first = np.int64(patches[image].ctypes.data)
        # Even columns, then odd ones: a load that straddles two recent stores would stall.
        for parity in range(2):
            for row in range(rows):
                for column in range(parity, columns, 2):
                    corner = np.int64(padded.ctypes.data) + 2 * row * pitch + 8 * column * colours
                    source = first + 16 * run * (row * columns + column)
                    for four in range(colours):
                        for y in range(4):
                            _add_four(
                                (source + 4 * y * run + 16 * four, corner + y * pitch + 16 * four)
                            )
        for y in range(height):
            for x in range(length):
                images[image, y, x] = padded[y + 1, np.uint64(x + colours)] + biases[x]


@kernel
def add_colours(images: np.ndarray, sums: np.ndarray) -> None:
    """Add up each colour of (n, height, width, colours): the gradient of `fold`'s bias."""
    rows = images.reshape(len(images), -1)
    totals = np.zeros(rows.shape[1], np.float32)
    for row in rows:
        for x in range(len(totals)):
            totals[x] += row[x]
    for pixel in totals.reshape(-1, images.shape[3]):
        for colour, total in enumerate(pixel):
            sums[colour] += total


@vector_routine
def _add_four(e: Emitter, source: ir.Value, target: ir.Value) -> None:
    e.write(e.fadd(e.read(_FOUR, source), e.read(_FOUR, target)), target)
